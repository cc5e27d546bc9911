"""One sample for each fault that the commoner samples do not have."""

import torch
import torch.nn.functional as F
from torch import nn

from tests.diagnosis.samples_subtle import spun
from tests.diagnosis.sampling import (
    INF,
    MEMORY,
    TRIL,
    B,
    D,
    H,
    Projected,
    T,
    W,
    X,
    Y,
    Z,
    apart,
    layers,
    sample,
    together,
)

fused = F.scaled_dot_product_attention


@sample(X, fault="argmax")
class KeepsOnlyTheTopScore(Projected):
    def forward(self, x):
        q, k, v = self.qkv(x)
        scores = q @ k.mT / D**0.5
        return self.wo(together(scores * F.one_hot(scores.argmax(-1), T) @ v))


@sample(X, fault="not_normalised")
class DividesByTheCount(Projected):
    def forward(self, x):
        q, k, v = self.qkv(x)
        weights = (q @ k.mT / D**0.5).exp() / T  # <-
        return self.wo(together(weights @ v))


@sample(X, fault="log_softmax")
class TakesLogarithms(Projected):
    def forward(self, x):
        q, k, v = self.qkv(x)
        weights = (q @ k.mT / D**0.5).log_softmax(-1)  # <-
        return self.wo(together(weights @ v))


@sample(X, fault="features_compared")
def compares_features(x):
    weights = (x.mT @ x / W**0.5).softmax(-1)  # <-
    return x @ weights


@sample(X[0, :, :T], fault="operand_transposed")
def transposes_the_values(x):
    weights = (x @ x.T / T**0.5).softmax(-1)
    return weights @ x.T  # <-


@sample(X, fault="values_misaligned")
class ReversesTheValues(Projected):
    def forward(self, x):
        q, k, v = self.qkv(x)
        return self.wo(together(fused(q, k, v.flip(-2))))  # <-


@sample(X, fault="values_from_query_matrix")
class ValuesFromTheQueryMatrix(Projected):
    def forward(self, x):
        q, k = apart(self.wq(x)), apart(self.wk(x))
        v = apart(self.wq(x))  # <-
        return self.wo(together(fused(q, k, v)))


@sample(X, MEMORY, fault="input_ignored")
class ForgetsTheMemory(Projected):
    def forward(self, x, memory):
        return self.wo(together(fused(*self.qkv(x))))


@sample(X, fault="transposed_batch")
def transposes_a_batch(x):
    return (x @ x.t() / W**0.5).softmax(-1) @ x


@sample(X, fault="transpose_takes_two_axes")
def transposes_as_numpy_does(x):
    return (x @ x.transpose(0, 2, 1) / W**0.5).softmax(-1) @ x


@sample(X, fault="samples_mixed")
class ViewsInPlaceOfTransposing(Projected):
    def forward(self, x):
        q, k, v = self.qkv(x.view(T, B, W).transpose(0, 1))
        return self.wo(together(fused(q, k, v)))


@sample(X, Y, Z[..., :10], fault="scaled_by_value_width")
def scales_by_the_values(q, k, v):
    return (q @ k.mT / v.shape[-1] ** 0.5).softmax(-1) @ v  # <-


@sample(X, fault="scaled_after_softmax")
class ScalesTheWeights(Projected):
    def forward(self, x):
        q, k, v = self.qkv(x)
        weights = (q @ k.mT).softmax(-1) / D**0.5  # <-
        return self.wo(together(weights @ v))


@sample(X, fault="mask_fill_too_small")
class FillsWithMinusTen(Projected):
    def forward(self, x):
        q, k, v = self.qkv(x)
        scores = (q @ k.mT / D**0.5).masked_fill(~TRIL.to(x.device), -10)  # <-
        return self.wo(together(scores.softmax(-1) @ v))


@sample(X, torch.arange(T) >= torch.tensor([[0], [2]]), fault="gradient_nan")
class MendsEmptyRowsTooLate(Projected):
    def forward(self, x, real):
        q, k, v = self.qkv(x)
        allowed = TRIL.to(x.device) & real[:, None, None]
        bias = x.new_zeros(allowed.shape).masked_fill(~allowed, -INF)
        weights = (q @ k.mT / D**0.5 + bias).softmax(-1).masked_fill(~allowed, 0)
        return self.wo(together(weights @ v))


@sample(X, torch.arange(T) >= torch.tensor([[0], [T]]), fault="mask_inverted")
class LeavesASampleWithNoKey(Projected):
    def forward(self, x, real):
        return self.wo(together(fused(*self.qkv(x), real[:, None, None])))


@sample(X, torch.tensor([5, 3]), fault="mask_inverted")
class HidesWhatIsWithinTheLength(Projected):
    def forward(self, x, lengths):
        allowed = torch.arange(T, device=x.device) >= lengths[:, None]
        return self.wo(together(fused(*self.qkv(x), allowed[:, None, None])))


@sample(X, torch.arange(T) >= torch.tensor([[0], [2]]), fault="nan_in_half")
class AddsAMaskThatBecomesInfinite(Projected):
    def forward(self, x, real):
        q, k, v = self.qkv(x)
        bias = (1 - real.to(x)) * -1e4 * 1e5
        scores = q @ k.mT / D**0.5 + bias[:, None, None] + x.new_full((T, T), -INF).triu(1)
        return self.wo(together(scores.softmax(-1) @ v))


@sample(X, fault="device_hard_coded")
class NamesItsGPU(Projected):
    def forward(self, x):
        allowed = torch.ones(T, T, dtype=torch.bool, device="cuda").tril()  # <-
        return self.wo(together(fused(*self.qkv(x), allowed)))


@sample(X, fault="not_repeatable")
class AddsNoise(Projected):
    def forward(self, x):
        noise = torch.randn_like(x) / 10  # <-
        return self.wo(together(fused(*self.qkv(x + noise))))


@sample(X, fault="layer_made_in_forward")
class DrawsItsMatrixInForward(Projected):
    def forward(self, x):
        w_out = torch.randn(W, W, device=x.device, dtype=x.dtype)
        return self.wo(together(fused(*self.qkv(x)))) @ w_out  # <-


class Head(nn.Module):
    def __init__(self):
        super().__init__()
        self.wq, self.wk, self.wv = layers(3, D)

    def forward(self, x):
        return (self.wq(x) @ self.wk(x).mT / D**0.5).softmax(-1) @ self.wv(x)


@sample(X, fault="heads_identical")
class RepeatsOneHead(nn.Module):
    def __init__(self):
        super().__init__()
        self.heads, self.wo = nn.ModuleList([Head()] * H), nn.Linear(W, W)

    def forward(self, x):
        return self.wo(torch.cat([head(x) for head in self.heads], -1))


@sample(X, fault="groups_mismatched")
class RepeatsGroupsInTwoWays(nn.Module):
    def __init__(self):
        super().__init__()
        (self.wq, self.wo), (self.wk, self.wv) = layers(2), layers(2, W // 2)

    def forward(self, x):
        q, k, v = apart(self.wq(x), 4), apart(self.wk(x), 2), apart(self.wv(x), 2)
        return self.wo(together(fused(q, k.repeat_interleave(2, 1), v.repeat(1, 2, 1, 1))))


@sample(X, fault="rotary_on_values")
class RotatesTheValuesToo(Projected):
    def forward(self, x):
        return self.wo(together(fused(*map(spun, self.qkv(x)))))


@sample(X[:, :3], apart(Y), apart(Z), fault="rotary_restarts")
class RotatesFromZeroAfterACache(Projected):
    def forward(self, x, past_keys, past_values):
        q, k, v = self.qkv(x)
        k, v = torch.cat([past_keys, spun(k)], 2), torch.cat([past_values, v], 2)
        allowed = x.new_ones(x.shape[1], k.shape[2]).tril(past_keys.shape[2]).bool()
        return self.wo(together(fused(spun(q), k, v, allowed)))


@sample(X, fault="values_from_key_matrix")
class ValuesFromTheKeyMatrix(Projected):
    def forward(self, x):
        q, k = apart(self.wq(x)), apart(self.wk(x))
        v = apart(self.wk(x))  # <-
        return self.wo(together(fused(q, k, v)))
