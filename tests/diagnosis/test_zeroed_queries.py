"""Code that opens a row with no key, to avoid NaN, and zeroes that query's context afterwards."""

import pytest
import torch
import torch.nn.functional as F

from course_utils import MultiHeadAttention, diagnose
from tests.diagnosis.sampling import REAL, TRIL, H, Projected, W, X, together

LEFT = REAL.flip(1)


class OpensEmptyRows(Projected):
    def __init__(self, zero):
        super().__init__()
        self.zero = zero

    def forward(self, x, real):
        allowed = TRIL.to(x.device) & real[:, None, None]
        empty = ~allowed.any(-1, keepdim=True)  # (batch, 1, queries, 1)
        context = F.scaled_dot_product_attention(*self.qkv(x), allowed | empty)
        return self.wo(together(self.zero(context, empty)))


@pytest.mark.parametrize("real", [REAL, LEFT], ids=["right", "left"])
def test_the_courses_own_module_passes_with_padding_on_either_side(real):
    result = diagnose(MultiHeadAttention(W, W, H), X, allowed=real[:, None], expect="causal")
    assert result.passed and "not causal" not in result.message


@pytest.mark.parametrize(
    "zero",
    [
        lambda context, empty: context.masked_fill(empty, 0),
        lambda context, empty: torch.where(empty, 0, context),
        lambda context, empty: context * ~empty,
        lambda context, empty: (context.transpose(1, 2) * ~empty.transpose(1, 2)).transpose(1, 2),
    ],
)
def test_each_way_to_zero_the_empty_rows_passes(zero):
    assert diagnose(OpensEmptyRows(zero), X, LEFT, expect="causal").passed


@pytest.mark.parametrize(
    "zero",
    [
        lambda context, empty: context * empty,
        lambda context, empty: context.masked_fill(empty | empty.roll(1, 2), 0),
        lambda context, empty: context.masked_fill(empty | empty.flip(2), 0),
        lambda context, empty: context.masked_fill(empty.any(2, keepdim=True), 0),
        lambda context, empty: context.masked_fill(empty.any(0, keepdim=True), 0),
        lambda context, empty: context * ~empty * 2,
        lambda context, empty: context * (2 * ~empty),
    ],
)
def test_zeroing_or_scaling_a_real_tokens_context_does_not_pass(zero):
    assert not diagnose(OpensEmptyRows(zero), X, LEFT, expect="causal").passed


def test_zeroing_a_real_tokens_weights_does_not_pass_either():
    def attention(x, real, spared):
        allowed = TRIL.to(x.device) & real[:, None]
        empty = ~allowed.any(-1, keepdim=True)  # (batch, queries, 1)
        weights = (x @ x.mT / W**0.5).masked_fill(~(allowed | empty), -torch.inf).softmax(-1)
        return weights.masked_fill(empty if spared else empty | empty.roll(1, 1), 0) @ x

    assert diagnose(lambda x, real: attention(x, real, True), X, LEFT).passed
    assert not diagnose(lambda x, real: attention(x, real, False), X, LEFT).passed


class ReadsEmptyRows(Projected):
    def __init__(self, zeroes_them):
        super().__init__()
        self.zeroes_them = zeroes_them

    def forward(self, x, real):
        q, k, v = self.qkv(x)
        hidden = ~(TRIL.to(x.device) & real[:, None, None])
        weights = (q @ k.mT / k.shape[-1] ** 0.5).masked_fill(hidden, -torch.inf).softmax(-1)
        if self.zeroes_them:
            weights = weights.masked_fill(hidden, 0)
        return self.wo(together(weights @ v))


class Stack(torch.nn.ModuleList):
    def forward(self, x, real):
        for layer in self:
            x = x + layer(x, real)
        return x


@pytest.mark.parametrize("num_layers", [1, 2])
@pytest.mark.parametrize("zeroes_them", [False, True])
def test_nan_that_only_pads_in_front_would_show_is_noted(num_layers, zeroes_them):
    model = Stack(ReadsEmptyRows(zeroes_them) for _ in range(num_layers))
    result = diagnose(model, X, REAL, expect="causal")
    assert result.passed
    assert ("Note: It is right only for padding at the end" in result.message) != zeroes_them
