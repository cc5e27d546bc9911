"""Right code of the less usual kinds, each of which is a variant and no fault."""

import torch
import torch.nn.functional as F
from torch import nn

from tests.diagnosis.sampling import INF, TRIL, D, H, Projected, T, W, X, apart, sample, together

fused = F.scaled_dot_product_attention
PLACE = torch.arange(T)


@sample(X, causal=True, variant="sink")
class HasASink(Projected):
    def __init__(self):
        super().__init__()
        self.sinks = nn.Parameter(torch.randn(H))

    def forward(self, x):
        q, k, v = self.qkv(x)
        scores = (q @ k.mT / D**0.5).masked_fill(~TRIL.to(x.device), -INF)
        sinks = self.sinks.view(1, H, 1, 1).expand(len(x), H, T, 1)
        weights = torch.cat([scores, sinks], -1).softmax(-1)[..., :-1]
        return self.wo(together(weights @ v))


@sample(X, variant="learned scale")
class LearnsItsTemperature(Projected):
    def __init__(self):
        super().__init__()
        self.temperature = nn.Parameter(torch.tensor(2.0))

    def forward(self, x):
        q, k, v = self.qkv(x)
        return self.wo(together((q @ k.mT / self.temperature).softmax(-1) @ v))


@sample(X, variant="normalised")
class NormalisesQueriesAndKeys(Projected):
    def __init__(self):
        super().__init__()
        self.q_norm, self.k_norm = nn.LayerNorm(D), nn.LayerNorm(D)

    def forward(self, x):
        q, k, v = self.qkv(x)
        return self.wo(together(fused(self.q_norm(q), self.k_norm(k), v)))


@sample(X, variant="normalised")
class NormalisesWithGains(NormalisesQueriesAndKeys):
    def __init__(self):
        super().__init__()
        self.q_norm, self.k_norm = nn.RMSNorm(D), nn.RMSNorm(D)
        nn.init.constant_(self.q_norm.weight, 1.5)


@sample(X, variant="shared matrix")
class SharesQueriesAndKeys(nn.Module):
    def __init__(self):
        super().__init__()
        self.wqk, self.wv, self.wo = (nn.Linear(W, W) for _ in range(3))

    def forward(self, x):
        qk = apart(self.wqk(x))
        return self.wo(together(fused(qk, qk, apart(self.wv(x)))))


@sample(X, variant="positions")
class AddsPositionsToQueriesAndKeys(Projected):
    def __init__(self):
        super().__init__()
        self.positions = nn.Parameter(torch.randn(T, W))

    def forward(self, x):
        placed = x + self.positions
        q, k, v = map(apart, (self.wq(placed), self.wk(placed), self.wv(x)))
        return self.wo(together(fused(q, k, v)))


@sample(X, causal=False, variant="pattern")
class ReadsItsPrefixBothWays(Projected):
    def forward(self, x):
        allowed = TRIL | (PLACE < 3)
        return self.wo(together(fused(*self.qkv(x), allowed.to(x.device))))


@sample(X, causal=True, variant="pattern")
class SeesEverySecondToken(Projected):
    def forward(self, x):
        allowed = TRIL & ((PLACE[:, None] - PLACE) % 2 == 0)
        return self.wo(together(fused(*self.qkv(x), allowed.to(x.device))))


@sample(X, (PLACE[:, None] * 3 + PLACE) % 4 != 1, variant="pattern")
class AppliesTheCallersPattern(Projected):
    def forward(self, x, allowed):
        return self.wo(together(fused(*self.qkv(x), allowed)))
