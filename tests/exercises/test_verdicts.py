"""A tick is true and a cross is deserved, for answers that a degenerate case would misjudge."""

import pytest

from course_utils import check, solution
from tests.exercises.learner import answer, edited

# fmt: off
CELLS = {
    "attention_module": """
class Attention(nn.Module):
    def __init__(self, d_model, num_heads, causal=False, dropout=0.0):
        super().__init__()
        self.h, self.causal, self.drop = num_heads, causal, nn.Dropout(dropout)
        self.W_query, self.W_key, self.W_value, self.out_proj = (
            nn.Linear(d_model, d_model) for _ in range(4)
        )

    def forward(self, x, memory=None, real=None, return_weights=False):
        if memory is not None and self.causal:
            raise ValueError("no")
        kv = x if memory is None else memory
        q, k, v = (
            t.unflatten(2, (self.h, -1)).transpose(1, 2)
            for t in (self.W_query(x), self.W_key(kv), self.W_value(kv))
        )
        s = q @ k.mT / math.sqrt(q.size(3))
        keep = torch.ones(s.shape[-2:], dtype=torch.bool, device=x.device)
        if self.causal:
            keep = keep.tril()
        if real is not None:
            keep = keep & real[:, None, None]
        w = s.masked_fill(~keep, torch.finfo(s.dtype).min).softmax(-1) * keep
        out = self.out_proj((self.drop(w) @ v).transpose(1, 2).flatten(2))
        return (out, w) if return_weights else out""",
    "multi_head_module": """
class MyAttention(nn.Module):
    def __init__(self, d_model, num_heads):
        super().__init__()
        self.h = num_heads
        self.W_query, self.W_key, self.W_value, self.out_proj = (
            nn.Linear(d_model, d_model) for _ in range(4)
        )

    def forward(self, x):
        b, n, d = x.shape
        q, k, v = (
            layer(x).view(b, n, self.h, -1).transpose(1, 2)
            for layer in (self.W_query, self.W_key, self.W_value)
        )
        hide = torch.ones(n, n, device=x.device).triu(1).bool()
        w = (q @ k.mT / k.size(-1) ** 0.5).masked_fill(hide, -math.inf).softmax(-1)
        return self.out_proj((w @ v).transpose(1, 2).reshape(b, n, d))""",
    "sequence_loss": """
def f(model, source, target):
    labels = target[:, 1:]
    logits = model(source, target[:, :-1])
    loss = F.cross_entropy(logits.transpose(1, 2), labels, ignore_index=0)
    return loss""",
    "greedy_decode": """
def f(model, source, start, end, max_len):
    memory, real = model.encode(source)
    ids = source.new_full((len(source), 1), start)
    for _ in range(max_len):
        logits = model.decode(ids, memory, real)[:, -1]
        ids = torch.cat([ids, logits.argmax(-1, keepdim=True)], 1)
    rows = ids[:, 1:].tolist()
    return [row[: row.index(end)] if end in row else row for row in rows]""",
    "edit_distance": """
def f(a, b):
    d = [[i + j for j in range(len(b) + 1)] for i in range(len(a) + 1)]
    for i in range(len(a)):
        for j in range(len(b)):
            d[i + 1][j + 1] = min(d[i][j + 1] + 1, d[i + 1][j] + 1, d[i][j] + (a[i] != b[j]))
    return d[-1][-1]""",
    "training_step": """
def f(optimiser, loss):
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()""",
    "call_torch_layer": """
def f(layer, x, real):
    x = x.transpose(0, 1)
    return layer(x, x, x, key_padding_mask=~real)[0].transpose(0, 1)""",
    "online_attention": """
def f(scores, values):
    top, total, blend = scores[0], 0, 0
    for score, value in zip(scores, values):
        new = torch.max(top, score)
        shrink, share = torch.exp(top - new), torch.exp(score - new)
        top, total, blend = new, total * shrink + share, blend * shrink + share * value
    return blend / total""",
    "width_per_head": """
def f(width, heads):
    if width % heads:
        raise ValueError(f"{width}, {heads}: {[n for n in range(1, width + 1) if width % n == 0]}")
    return width // heads""",
    **{name: solution(name).source for name in
       ("decoder_block", "one_head", "dropout_attention", "head_list")},
}
DROP = "self.drop(w) @ v"
LOSS = "F.cross_entropy(logits.transpose(1, 2), labels, ignore_index=0)"
HIDE = "hide = torch.ones(n, n, device=x.device).triu(1).bool()"
PICK = "logits.argmax(-1, keepdim=True)"
FILL = "s.masked_fill(~keep, torch.finfo(s.dtype).min).softmax(-1) * keep"
ONE_ROW_AT_A_TIME = """
def f(model, source, start, end, max_len):
    memory, real = model.encode(source)
    rows = []
    for i in range(len(source)):
        ids = [start]
        while len(ids) <= max_len:
            given = torch.tensor([ids], device=source.device)
            best = model.decode(given, memory[i : i + 1], real[i : i + 1])[0, -1].argmax().item()
            if best == end:
                break
            ids.append(best)
        rows.append(ids[1:])
    return rows"""
INTO_A_TENSOR_OF_PADS = """
def f(model, source, start, end, max_len):
    memory, real = model.encode(source)
    ids = source.new_zeros(len(source), max_len + 1)
    ids[:, 0] = start
    for t in range(max_len):
        ids[:, t + 1] = model.decode(ids, memory, real)[:, t].argmax(-1)
    return [row[1 : (row + [end]).index(end)] for row in ids.tolist()]"""
SDPA = "F.scaled_dot_product_attention"

# An exercise, and then either a whole answer or pairs of old and new text for its cell above.
WRONG = [
    ("attention_module", "causal=False", "causal=True"),
    ("attention_module", "dropout=0.0", "dropout=0.1"),
    ("attention_module", "else memory", "else memory.detach()"),
    ("attention_module", "nn.Dropout(dropout)", "nn.Dropout(0.5)"),
    ("attention_module", "nn.Dropout(dropout)", "nn.Dropout(1 - dropout)"),
    ("attention_module", "nn.Dropout(dropout)", "nn.Dropout2d(dropout)"),
    ("attention_module", DROP, "(self.drop(w) if memory is None else w) @ v"),
    ("attention_module", DROP, "(self.drop(w) if self.causal else w) @ v"),
    ("attention_module", "self.W_query(x)", "self.W_query(x.detach())"),
    ("attention_module", ".flatten(2))", ".flatten(2)).squeeze(1)"),
    ("attention_module", "(out, w) if", "(out, w.squeeze(1)) if"),
    ("attention_module", "memory=None, real=None", "real=None, memory=None"),
    ("attention_module", "d_model, num_heads, causal=", "d_model, heads, causal=",
     "= num_heads,", "= heads,"),
    ("attention_module", "keep = keep.tril()",
     "keep = vars(self).setdefault('mask', keep.tril())"),
    ("attention_module", "and self.causal:", "and self.causal and real is None:"),
    ("attention_module", DROP, "(self.drop(w) if real is None else w) @ v"),
    ("attention_module", DROP, "(w if return_weights else self.drop(w)) @ v"),
    ("attention_module", DROP, "(w * (torch.rand_like(w) < self.drop.p) / (1 - self.drop.p) "
     "if self.training else w) @ v"),
    ("attention_module", FILL, "s.exp() * keep / (s.exp() * keep).sum(-1, True).clamp(min=1e-4)"),
    ("attention_module", FILL, "(s + keep.to(s).log()).softmax(-1).nan_to_num()"),
    ("attention_module", "torch.finfo(s.dtype).min", "-30.0"),
    ("attention_module", "kv = x if", "real = vars(self).setdefault('real', real); kv = x if"),
    ("multi_head_module", HIDE, "hide = x.new_ones(64, 64).triu(1).bool()[:n, :n]"),
    ("multi_head_module", "self.h = num_heads", "self.h, self.drop = num_heads, nn.Dropout(0.1)",
     "(w @ v)", "(self.drop(w) @ v)"),
    ("multi_head_module", "layer(x)", "layer(x.detach())"),
    ("multi_head_module", "layer(x)", "(x @ layer.weight.T + layer.bias.data)"),
    ("multi_head_module", HIDE,
     f"{HIDE}\n        if n > len(getattr(self, 'm', [])): self.m = hide\n        hide = self.m"),
    ("one_head", "self.W_value(x)", "self.W_value(x).detach()"),
    ("one_head", "self.W_key(x).T", "self.W_key(x.data).T"),
    ("dropout_attention", "(weights, self.p", "(weights.detach(), self.p"),
    ("dropout_attention", "self.training)", "self.training, inplace=True)"),
    ("dropout_attention", "(weights, self.p", "(weights, 0.5"),
    ("head_list", "head(x) for", "head(x).detach() for"),
    ("head_list", "nn.ModuleList(heads)",
     "heads; self.p = nn.ParameterList(h.weight.clone() for h in heads)"),
    ("decoder_block", "memory=memory", "memory=memory.detach()"),
    ("decoder_block", "self.norm3(y)", "self.norm2(y)"),
    ("decoder_block", "y + self.mlp", "y.detach() + self.mlp"),
    ("decoder_block", "memory=memory", "memory=self.norm2(memory)"),
    ("sequence_loss", "return loss", "return loss.item()"),
    ("sequence_loss", "return loss", "return loss.detach()"),
    ("sequence_loss", "return loss", "return torch.tensor(loss.item(), requires_grad=True)"),
    ("sequence_loss", "def f", "@torch.no_grad()\ndef f"),
    ("sequence_loss", "logits.transpose(1, 2), labels", "logits.reshape(-1, 10), labels.flatten()"),
    ("sequence_loss", "ignore_index=0",
     "weight=torch.tensor([0.0] + [1.0] * (logits.size(-1) - 1))"),
    ("sequence_loss", "ignore_index=0)", "ignore_index=0, reduction='none').mean()"),
    ("sequence_loss", "logits.transpose", "logits.softmax(-1).transpose"),
    ("sequence_loss", "labels = target", "model.eval(); labels = target"),
    ("greedy_decode", "range(max_len)", "range(min(max_len, 10))"),
    ("greedy_decode", "range(max_len)", "range(max_len + 1)"),
    ("greedy_decode", "for _ in range(max_len)", "while not (ids == end).any(1).all()"),
    ("greedy_decode", "range(max_len)", "range(source.shape[1])"),
    ("greedy_decode", "ids, memory, real", "ids, memory, None"),
    ("greedy_decode", "ids, memory, real", "ids, memory, ~real"),
    ("greedy_decode", "ids, memory, real", "ids, source, real"),
    ("greedy_decode", "ids, memory, real", "ids, *model.encode(source)"),
    ("greedy_decode", "1), start)", "1), 1)"),
    ("greedy_decode", "index(end)] if end in", "index(2)] if 2 in"),
    ("greedy_decode", PICK, "(logits * 20).softmax(-1).multinomial(1)"),
    ("greedy_decode", PICK, "logits.abs().argmax(-1, keepdim=True)"),
    ("greedy_decode", "range(max_len)", "range(max_len - 1)"),
    ("edit_distance", "    d = [", "    a, b = ''.join(a), ''.join(b)\n    d = ["),
    ("edit_distance", "a[i] != b[j]", "a[i][0] != b[j][0]"),
    ("edit_distance", "a[i] != b[j]", "a[i] not in b[j]"),
    ("edit_distance", "a[i] != b[j]", "a[i] is not b[j]"),
    ("edit_distance", "+ (a[i] != b[j])", "+ 2 * (a[i] != b[j])"),
    ("training_step", "optimiser.step()", "optimiser.step"),
    ("training_step", "optimiser.zero_grad()", "optimiser.zero_grad"),
    ("call_torch_layer", f"f = lambda layer, x, real: {SDPA}(x, x, x, real[:, None])"),
    ("call_torch_layer", "key_padding_mask=~real",
     "attn_mask=~real[:, None].expand(-1, len(x), -1)"),
    ("online_attention", "new = torch.max(top, score)", "new = top = scores.max()"),
    ("online_attention", "f = lambda s, v: (s - s.logsumexp(0)).exp() @ v"),
    ("online_attention", "= scores[0], 0", "= max(scores), 0"),
    ("width_per_head", "raise ValueError(", "return ("),
    ("linear_attention", "f = lambda q, k, v: (q @ k.T).tril() @ v"),
    ("fused_attention", f"f = lambda q, k, v, b: {SDPA}(q, k, v, (~b).tril())"),
    ("fused_attention", f"f = lambda q, k, v, b: {SDPA}(q, k, v, b * -100.0)"),
    ("fused_attention", f"f = lambda q, k, v, b: {SDPA}(q, k, v, ~b.expand(len(q), -1, -1)[0])"),
    ("einsum_scores", "f = lambda q, k: q.movedim(1, 2) @ k.movedim(1, 3)"),
    ("look_up", "f = lambda e, ids: e[ids.unique()]"),
    ("embed_with_positions", "f = lambda e, p, ids: e[ids] + p[-len(ids):]"),
    ("dot_by_loop", "f = lambda a, b: sum(a[i] * b[i] for i in range(2))"),
    ("score_tokens", "f = lambda q, x: torch.cosine_similarity(q, x, dim=-1)"),
    ("stable_softmax", "f = lambda s: s.clamp(-80, 80).softmax(0)"),
    ("attend_one", "f = lambda q, x: ((x @ q).exp() @ x) / (x @ q).exp().sum()"),
    ("simple_attention", "f = lambda x: (x @ x.T).softmax(-1).T @ x"),
    ("matrix_of", "f = lambda m, w: torch.stack([m(r) for r in torch.eye(w)])[:, :w]"),
    ("one_map", "f = lambda maps: maps[0] @ maps[-1]"),
    ("batch_scores", "f = lambda q, k: q @ k.reshape(len(k), k.shape[2], -1)"),
    ("fine_for", "f = lambda z, i: -z.softmax(0)[i].log2()"),
    ("scaled_weights", "f = lambda q, k: (q @ k.mT / k.shape[1] ** 0.5).softmax(-1)"),
    ("past_mask", "f = lambda n: torch.ones(1, n, n).tril().bool()"),
    ("masked_weights", "f = lambda s: s.masked_fill(s.tril() == 0, -math.inf).softmax(-1)"),
    ("real_positions", "f = lambda r: (torch.arange(r.shape[1]) - (~r).sum(1, True)).clamp(min=0)"),
    ("look_back", "f = lambda n, steps: torch.ones(n - 1).diag(-1)"),
    ("split_into_heads", "f = lambda x, h: torch.stack(x.chunk(h, -1))"),
    ("normalise_rows", "f = lambda x: F.layer_norm(x, x.shape[1:])"),
    ("key_weight", "f = lambda w: w[:, 1::3].T"),
    ("previous_token_score", "f = lambda w: w.diagonal(-1, -2, -1).sum(-1) / w.shape[-1]"),
    ("extend_cache", "f = lambda old, new: torch.cat([old, new[:, -1:]], 1)"),
    ("cached_attention", f"f = lambda q, k, v: {SDPA}(q, k, v, is_causal=q.size(1) > 1)"),
    ("share_key_heads", "f = lambda k, h: k.repeat_interleave(h // len(k), 1)"),
    ("masked_attention", "f = lambda q, k, v, a: "
     "(q @ k.mT / v.size(-1) ** 0.5).where(a, -math.inf).softmax(-1) @ v"),
    ("cross_mask", "f = lambda real, n: real.repeat(n, 1).view(len(real), n, -1)"),
    ("tokens_kept", "f = lambda n, w, t: n // 6 * t + n // 6 * 5 * min(w, t)"),
    ("weights_with_sink", "f = lambda s, z: F.pad(s, (0, 1), value=z[0]).softmax(-1)[..., :-1]"),
    ("delta_write", "f = lambda m, k, v, s: (1 - s) * m + s * k.outer(v)"),
    ("cross_attention", "f = lambda d, e: (d @ e.T / len(e) ** 0.5).softmax(-1) @ e"),
]
RIGHT = [
    *((name,) for name in CELLS),
    ("attention_module", DROP, "F.dropout(w, self.drop.p, self.training) @ v"),
    ("attention_module", DROP, "(w * self.drop(torch.ones_like(w))) @ v"),
    ("attention_module", "(out, w) if", "(out, w.detach()) if"),
    ("attention_module", "raise ValueError", "raise ValueError from None; print"),
    ("multi_head_module", "(w @ v)", f"{SDPA}(q, k, v, is_causal=True)"),
    ("multi_head_module", "layer(x)", "F.linear(x, layer.weight, layer.bias)"),
    ("multi_head_module", "self.h = num_heads", "self.h, self.drop = num_heads, nn.Dropout(0.0)",
     "(w @ v)", "(self.drop(w) @ v)"),
    ("attention_module", DROP, f"{SDPA}(q, k, v, keep, self.drop.p * self.training)"),
    ("attention_module", "d_model, num_heads, causal=", "width, num_heads, causal=",
     "(d_model, d_model)", "(width, width)"),
    ("head_list", "nn.ModuleList(heads)", "nn.Sequential(*heads)"),
    ("head_list", "nn.ModuleList(heads)", "nn.ModuleList(copy.deepcopy(heads))",
     "class ", "import copy\nclass "),
    ("head_list", "nn.ModuleList(heads)",
     "heads\n        for i, head in enumerate(heads): self.add_module(str(i), head)"),
    ("greedy_decode", ONE_ROW_AT_A_TIME),
    ("greedy_decode", INTO_A_TENSOR_OF_PADS),
    ("greedy_decode", "1), start)", "1), start, dtype=torch.int32)"),
    ("decoder_block", "memory=memory, real=real", "memory, real"),
    ("sequence_loss", "model(source, target[:, :-1])", "model(source, target)[:, :-1]"),
    ("sequence_loss", "model(source, target[:, :-1])",
     "model.decode(target[:, :-1], *model.encode(source))"),
    ("sequence_loss", "model(source, target[:, :-1])", "model(source=source, ids=target[:, :-1])"),
    ("sequence_loss", "logits.transpose(1, 2), labels",
     "logits.view(-1, model.readout.out_features), labels.flatten()"),
    ("sequence_loss", LOSS, "nn.CrossEntropyLoss()(logits[labels > 0], labels[labels > 0])"),
    ("greedy_decode", "def f", "@torch.inference_mode()\ndef f"),
    ("greedy_decode", "source.new_full((len(source), 1), start)",
     "torch.full((len(source), 1), start, device=next(model.parameters()).device)"),
    ("greedy_decode", "source.new_full((len(source), 1), start)",
     "torch.full_like(memory[:, :1, 0], start).long()"),
    ("greedy_decode", PICK, "logits.softmax(-1).topk(1).indices"),
    ("greedy_decode", PICK, f"{PICK}.masked_fill((ids == end).any(1, True), 0)"),
    ("edit_distance", "    d = [", "    a, b = tuple(a), tuple(b)\n    d = ["),
    ("training_step", "optimiser.zero_grad()",
     "for p in optimiser.param_groups[0]['params']: p.grad = None"),
    ("training_step", "optimiser.step()", "optimiser.step(lambda: loss)"),
    ("call_torch_layer", "key_padding_mask=~real",
     "attn_mask=~real[:, None].expand(-1, len(x), -1).repeat_interleave(layer.num_heads, 0)"),
    ("online_attention", "torch.max(top, score)", "max(top, score)"),
    ("online_attention", "torch.exp(top - new), torch.exp(score - new)",
     "math.exp(top - new), math.exp(score - new)"),
    ("fused_attention", f"f = lambda q, k, v, b: {SDPA}(q, k, v, torch.where(b, -math.inf, 0))"),
    ("linear_attention",
     "f = lambda q, k, v: (q[:, None] @ (k[:, :, None] * v[:, None]).cumsum(0))[:, 0]"),
    ("look_up", "f = lambda e, ids: F.one_hot(ids, len(e)).float() @ e"),
    ("matmul_by_loops", "f = lambda a, b: torch.tensor([[r.dot(c) for c in b.T] for r in a])"),
    ("fine_for", "f = lambda z, i: F.cross_entropy(z, torch.tensor(i))"),
    ("past_mask", "f = lambda n: torch.tensor([[j <= i for j in range(n)] for i in range(n)])"),
    ("look_back", "f = lambda n, steps: F.pad(torch.eye(n), (0, 0, steps, 0))[:n]"),
    ("merge_the_heads", "f = lambda c: torch.cat(c.unbind(1), -1)"),
    ("previous_token_score", "f = lambda w: w.tril(-1).triu(-1).sum((2, 3)) / (w.size(2) - 1)"),
    ("cut_into_patches", "f = lambda image, s: F.unfold(image[None, None], s, stride=s)[0].T"),
    ("cross_mask", "f = lambda real, n: real[:, None].expand(-1, n, -1)"),
    ("weights_with_sink",
     "f = lambda s, z: (s - s.logsumexp(-1, True).logaddexp(z[:, None, None])).exp()"),
]
# fmt: on


def verdict(name, *texts):
    if len(texts) == 1:
        return check(name, answer(texts[0]))
    return check(name, answer(edited(CELLS[name], *zip(texts[::2], texts[1::2]))))


def label(row):
    return f"{row[0]}: {row[-1][-40:]}"


@pytest.mark.parametrize("row", WRONG, ids=label)
def test_a_wrong_answer_gets_a_cross(row):
    assert verdict(*row).status in ("failed", "error")


@pytest.mark.parametrize("row", RIGHT, ids=label)
def test_a_right_answer_gets_a_tick(row):
    result = verdict(*row)
    assert result.passed, result.message


def test_a_step_that_forgets_data_is_told_so():
    def step(loss, parameters, lr):
        loss.backward()
        for parameter in parameters:
            parameter -= lr * parameter.grad

    assert "Change the parameter's .data." in check("step_downhill", step).message
