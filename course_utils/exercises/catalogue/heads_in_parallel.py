"""Exercises for the lesson "Heads in parallel"."""

import re
from typing import Any

import torch
from torch import Tensor, nn

from course_utils._tracing.tape import parts_of
from course_utils.exercises._checker.blank import TODO
from course_utils.exercises._checker.declare import Case, Mistake, Wrong, draw, exercise, floats
from course_utils.exercises.catalogue._cases import LAYERS, head_edges
from course_utils.exercises.catalogue._faults import attention_mistakes, faulty_multi_head, known
from course_utils.exercises.catalogue._fixtures import require_any_length


@exercise(
    "Split and rearrange",
    hints=[
        "Two moves: cut each token's row into pieces, then bring the heads to the front.",
        "First view it as (batch_size, seq_len, num_heads, head_dim). A size of -1 means "
        "'the rest'.",
        "Then swap axes 1 and 2 with .transpose(1, 2).",
    ],
    cases=lambda: [
        {"x": torch.arange(12.0).view(1, 3, 4), "num_heads": 2},
        {"x": draw(2, 5, 12), "num_heads": 3},
    ],
    edges=lambda: [{"x": draw(3, 1, 4), "num_heads": heads} for heads in (1, 4)],
    mistakes=[
        known("split_by_bare_view", lambda x, h: x.view(len(x), h, x.shape[1], -1)),
        Mistake(
            "split_not_transposed",
            "The cut is right. Now swap the sequence axis and the heads axis.",
            lambda x, h: x.unflatten(-1, (h, -1)),
        ),
        Mistake(
            "heads_interleaved",
            "The features were dealt out like cards. Give each head a run of neighbours: "
            "(num_heads, head_dim), in that order.",
            lambda x, h: x.unflatten(-1, (-1, h)).permute(0, 3, 1, 2),
        ),
    ],
)
def split_into_heads(x: Tensor, num_heads: int) -> Tensor:
    batch_size, seq_len, _ = x.shape
    return x.view(batch_size, seq_len, num_heads, -1).transpose(1, 2)


@exercise(
    "Merge and project",
    hints=[
        "Undo the split: the same two moves, in the opposite order.",
        "Swap the heads axis and the sequence axis back first.",
        "Then reshape to (batch_size, seq_len, -1). After a transpose, view would refuse.",
    ],
    cases=lambda: [{"context": torch.arange(8.0).view(1, 2, 2, 2)}, {"context": draw(2, 3, 5, 4)}],
    edges=lambda: [{"context": draw(3, 1, 2, 1)}, {"context": draw(1, 2, 1, 3)}],
    mistakes=[known("merged_without_transpose", lambda c: c.reshape(len(c), c.shape[2], -1))],
)
def merge_the_heads(context: Tensor) -> Tensor:
    batch_size, _, seq_len, _ = context.shape
    return context.transpose(1, 2).reshape(batch_size, seq_len, -1)


def _multi_head_cases() -> list[Case]:
    names = ("w_query", "w_key", "w_value", "w_out")
    x = floats([[[1, 0, 2, 0], [1, 1, 0, 1]]])
    return [
        {"x": x, **dict.fromkeys(names, torch.eye(4)), "num_heads": 2},
        {"x": draw(1, 3, 4), **{name: draw(4, 4) for name in names}, "num_heads": 2},
        {"x": draw(2, 5, 12), **{name: draw(12, 12) / 2 for name in names}, "num_heads": 3},
    ]


def _multi_head_edges() -> list[Case]:
    """One token and one head; large scores; a long sequence in a larger batch."""
    names = ("w_query", "w_key", "w_value", "w_out")
    large = {name: matrix.repeat(1, 3) for name, matrix in head_edges()[1].items() if name != "x"}
    return [
        {"x": draw(1, 1, 2), **{name: draw(2, 2) for name in names}, "num_heads": 1},
        {"x": torch.eye(3)[None], **large, "w_out": torch.eye(3), "num_heads": 3},
        {"x": draw(3, 40, 2), **{name: draw(2, 2) for name in names}, "num_heads": 1},
    ]


MULTI_HEAD_MISTAKES = attention_mistakes(
    faulty_multi_head,
    *("scale", "mask", "softmax", "scores", "split", "merge", "project"),
    other_dims=["model"],
)


@exercise(
    "Split and rearrange",
    hints=[
        "Project x three times, split each result into heads, run scaled, causal attention in "
        "each head, join the heads side by side, and multiply by w_out.",
        "Each head gets head_dim = d_model // num_heads columns, and scales by the root of that.",
        "With a loop: .chunk(num_heads, dim=-1) splits, and torch.cat(..., dim=-1) joins. Without "
        "one, as in lesson 11: view and then transpose to split, transpose and then reshape to "
        "join.",
    ],
    cases=_multi_head_cases,
    edges=_multi_head_edges,
    runs_in_models=True,
    mistakes=MULTI_HEAD_MISTAKES,
)
def multi_head_attention(
    x: Tensor, w_query: Tensor, w_key: Tensor, w_value: Tensor, w_out: Tensor, num_heads: int
) -> Tensor:
    batch_size, seq_len, d_model = x.shape
    head_dim = d_model // num_heads
    queries = (x @ w_query).view(batch_size, seq_len, num_heads, head_dim).transpose(1, 2)
    keys = (x @ w_key).view(batch_size, seq_len, num_heads, head_dim).transpose(1, 2)
    values = (x @ w_value).view(batch_size, seq_len, num_heads, head_dim).transpose(1, 2)
    scores = queries @ keys.mT / head_dim**0.5
    allowed = torch.ones(seq_len, seq_len, dtype=torch.bool, device=x.device).tril()
    weights = torch.softmax(scores.masked_fill(~allowed, -torch.inf), dim=-1)
    merged = (weights @ values).transpose(1, 2).reshape(batch_size, seq_len, d_model)
    return merged @ w_out


@exercise(
    "Masks and the heads axis",
    hints=[
        "Broadcasting lines shapes up on the right. Write the two under each other.",
        "(batch, 1, keys) puts the batch under the heads axis of (batch, heads, queries, keys).",
        "The mask needs four axes: (batch, 1, 1, keys).",
    ],
    cases=lambda: [
        {"scores": torch.ones(2, 2, 2, 2), "real": torch.tensor([[True, False], [True, True]])},
        {"scores": draw(2, 3, 4, 5), "real": torch.arange(5) < torch.tensor([[3], [4]])},
    ],
    edges=lambda: [
        {"scores": torch.zeros(2, 1, 1, 3), "real": torch.tensor([[0, 1, 1], [1, 0, 1]]) > 0}
    ],
    call=lambda answer, scores, real: _floored(answer(scores, real)),
    mistakes=[
        Mistake(
            "padding_over_heads",
            "The mask's batch axis lines up with the heads: sentence 0's padding is hidden in head "
            "0 of every sentence. With as many heads as sentences, torch raises no error. "
            "Use real[:, None, None, :].",
            lambda scores, real: scores.masked_fill(~real[:, None, :], -torch.inf),
        ),
        Mistake(
            "padding_on_queries",
            "The mask lies along the queries (rows). It must hide keys: real[:, None, None, :].",
            lambda scores, real: scores.masked_fill(~real[:, None, :, None], -torch.inf),
        ),
        known("mask_inverted", lambda s, real: s.masked_fill(real[:, None, None], -torch.inf)),
        known("mask_missing", lambda scores, real: scores),
    ],
)
def hide_padding(scores: Tensor, real: Tensor) -> Tensor:
    return scores.masked_fill(~real[:, None, None, :], -torch.inf)


def _floored(scores: Any) -> Any:
    """A large negative fill is as good as -inf."""
    return scores.masked_fill(scores <= -1e4, -torch.inf) if isinstance(scores, Tensor) else scores


def _with_matrices(answer: Any, x: Tensor, *arguments: Any) -> Any:
    """The learner's module on `x`, holding these matrices and biases of zero."""
    *matrices, num_heads = arguments
    module = answer(x.shape[-1], num_heads)
    if not isinstance(module, nn.Module):
        raise Wrong("MyAttention should be a class that inherits from nn.Module.", "not_a_module")
    module.to(x.device).eval()
    layers = [getattr(module, name, None) for name in LAYERS]
    if not any(layers) and module(x) is TODO:
        return TODO
    for name, layer, matrix in zip(LAYERS, layers, matrices):
        if not isinstance(layer, nn.Linear) or layer.weight.shape != matrix.shape:
            raise Wrong(f"self.{name} should be an nn.Linear(d_model, d_model).", "layer_missing")
        if layer.bias is None:
            raise Wrong(f"self.{name} has no bias. Leave bias=False out.", "bias_missing")
        layer.weight.data, layer.bias.data = matrix.T.clone(), matrix.new_zeros(len(matrix))
    return module(x)


def _is_a_complete_layer(answer: Any) -> None:
    theirs, right, x = answer(6, 2).eval(), MyAttention(6, 2), draw(2, 4, 6)
    for name in LAYERS:
        getattr(theirs, name).load_state_dict(getattr(right, name).state_dict())
    if not torch.allclose(theirs(x), right(x), atol=1e-4):
        raise Wrong(
            "The matrices are used rightly, but a bias is left out. Call each layer, as in "
            "self.W_query(x), and it adds its own.",
            "bias_unused",
        )
    if not torch.allclose(theirs.train()(x), right(x), atol=1e-4):
        raise Wrong(
            "In training mode the output changes. This module has no dropout: take it out.",
            "unwanted_dropout",
        )
    _outgrows_its_mask(answer(2, 1).eval())
    require_any_length(theirs, right, d_model=6)


def _outgrows_its_mask(module: nn.Module) -> None:
    """If the module keeps a mask, give it one token more than that has rows."""
    module(torch.zeros(1, 3, 2))  # it may make one at its first call
    kept = parts_of([[*module.buffers()], [vars(part) for part in module.modules()]])
    rows = min(max(max(tensor.shape, default=0) for tensor in kept), 4096)  # 64 MB of scores
    try:
        with torch.no_grad():
            module(torch.zeros(1, rows + 1, 2))
    except (RuntimeError, IndexError, ValueError, AssertionError):
        raise Wrong(
            f"This fails on {rows + 1} tokens, because a mask that it keeps has only {rows} rows. "
            "Make the mask in forward, from the sequence length of x.",
            "mask_size_fixed",
        ) from None


@exercise(
    "All ten steps",
    name="multi_head_module",
    hints=[
        "__init__ calls super().__init__(), keeps num_heads, and makes the four layers.",
        "forward projects with self.W_query(x) and so on, splits into heads, does scaled, causal "
        "attention, merges the heads, and ends with self.out_proj.",
        "Take batch_size and seq_len from x.shape, and make the mask with device=x.device, each "
        "time forward runs.",
    ],
    cases=_multi_head_cases,
    edges=_multi_head_edges,
    runs_in_models=True,
    call=_with_matrices,
    verify=_is_a_complete_layer,
    trains=True,
    mistakes=MULTI_HEAD_MISTAKES,
    forbids=("attend",),
)
class MyAttention(nn.Module):
    def __init__(self, width: int, num_heads: int) -> None:
        super().__init__()
        self.num_heads = num_heads
        self.W_query = nn.Linear(width, width)
        self.W_key = nn.Linear(width, width)
        self.W_value = nn.Linear(width, width)
        self.out_proj = nn.Linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        batch_size, seq_len, d_model = x.shape
        queries, keys, values = (
            layer(x).view(batch_size, seq_len, self.num_heads, -1).transpose(1, 2)
            for layer in (self.W_query, self.W_key, self.W_value)
        )
        scores = queries @ keys.mT / keys.shape[-1] ** 0.5
        allowed = torch.ones(seq_len, seq_len, dtype=torch.bool, device=x.device).tril()
        weights = torch.softmax(scores.masked_fill(~allowed, -torch.inf), dim=-1)
        merged = (weights @ values).transpose(1, 2).reshape(batch_size, seq_len, d_model)
        return self.out_proj(merged)


def _refuses_clearly(answer: Any) -> None:
    if torch.as_tensor(answer(6, 2)).is_floating_point():
        raise Wrong(
            "d_model = 6 and 2 heads gave 3.0, a float, and a tensor's size has to be an int. "
            "/ always gives a float: use //.",
            "float_for_int",
        )
    try:
        result = answer(20, 6)
    except NotImplementedError:
        raise
    except Exception as error:
        named = set(re.findall(r"\d+", str(error)))
        if not {"20", "6", "2", "4", "5", "10"} <= named or {"7", "8", "9"} <= named:
            raise Wrong(
                f"For d_model = 20 and 6 heads your error says {str(error)!r}. It should name "
                "both numbers, and the head counts that would fit: 1, 2, 4, 5, 10, 20.",
                "error_without_numbers",
            ) from None
    else:
        raise Wrong(
            f"d_model = 20 does not divide among 6 heads, yet you returned {result}. "
            "Raise a ValueError.",
            "width_not_divisible",
        )


@exercise(
    "Heads that do not fit",
    hints=[
        "width % num_heads is 0 when the heads fit.",
        "The counts that fit are the n from 1 to width for which width % n == 0.",
        "Put width, num_heads and that list into the message with an f-string.",
    ],
    cases=lambda: [{"width": 6, "num_heads": 2}, {"width": 768, "num_heads": 12}],
    edges=lambda: [{"width": 7, "num_heads": 1}, {"width": 7, "num_heads": 7}],
    verify=_refuses_clearly,
)
def width_per_head(width: int, num_heads: int) -> int:
    if width % num_heads:
        fits = [n for n in range(1, width + 1) if width % n == 0]
        raise ValueError(f"d_model {width} is not divisible by {num_heads} heads; try {fits}.")
    return width // num_heads
