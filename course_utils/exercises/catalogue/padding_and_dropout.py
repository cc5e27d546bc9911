"""Exercises for the lesson "Padding and dropout"."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from course_utils.exercises._checker.declare import Case, Mistake, Wrong, draw, exercise, floats
from course_utils.exercises._checker.gradients import backpropagate
from course_utils.exercises.catalogue._cases import (
    attention_cases,
    attention_edges,
    large_scores_case,
    level_case,
    two_token_case,
)
from course_utils.exercises.catalogue._faults import (
    attention_mistakes,
    faulty_causal,
    faulty_weights,
)


@exercise(
    "A mask for the padding",
    hints=[
        "A token is real if its position is less than the length of its sentence.",
        "The positions are a row, torch.arange(seq_len). Make `lengths` a column, (batch_size, 1).",
        "torch.arange(seq_len) < lengths[:, None]",
    ],
    cases=lambda: [
        {"lengths": torch.tensor([3, 1]), "seq_len": 3},
        {"lengths": torch.tensor([2, 4, 1]), "seq_len": 5},
    ],
    edges=lambda: [{"lengths": torch.tensor([2]), "seq_len": 2}],
    mistakes=[
        Mistake(
            "one_pad_kept",
            "One pad counts as real. A sentence of length 3 has the positions 0, 1 and 2.",
            lambda lengths, seq_len: torch.arange(seq_len) <= lengths[:, None],
        ),
        Mistake(
            "pads_marked",
            "You marked the pads. In our masks, True stands for a real token.",
            lambda lengths, seq_len: torch.arange(seq_len) >= lengths[:, None],
        ),
        Mistake(
            "sentences_in_columns",
            "Your mask has a column for each sentence, and should have a row.",
            lambda lengths, seq_len: torch.arange(seq_len)[:, None] < lengths,
        ),
    ],
)
def real_tokens(lengths: Tensor, seq_len: int) -> Tensor:
    return torch.arange(seq_len) < lengths[:, None]


def _padded_cases() -> list[Case]:
    pads = [[[1]], [[0]], [[2], [0]]]  # on the left of each sentence
    return [
        case | {"real": torch.arange(case["keys"].shape[1]) >= torch.tensor(count)}
        for case, count in zip(attention_cases(), pads)
    ]


def _padded_edges() -> list[Case]:
    """Padding on the right, on both sides, in the middle, and everywhere; then none."""
    rows = ([1, 1, 0], [0, 1, 0], [1, 0, 1], [0, 0, 0])
    padded = [level_case() | {"real": torch.tensor([row]).bool()} for row in rows]
    full = [
        case | {"real": torch.ones(case["keys"].shape[:2]).bool()} for case in attention_edges()
    ]
    return padded + full


def _as_if_on_the_left(real: Tensor) -> Tensor:
    return real.int().sort(dim=-1).values.bool()


@exercise(
    "The empty row",
    hints=[
        "Start from causal attention. A key is allowed if it is in the past and also real.",
        "real is (batch, keys); real[:, None, :] broadcasts against (batch, queries, keys).",
        "After the softmax, set the weights to 0 wherever they are not allowed, with masked_fill.",
    ],
    cases=_padded_cases,
    edges=_padded_edges,
    mistakes=[
        *attention_mistakes(
            faulty_causal,
            *("empty", "padding", "scale", "mask", "softmax", "scores"),
            other_dims=["value"],
        ),
        Mistake(
            "left_padding_assumed",
            "This works only for padding on the left, and it may be on either side. Do not count "
            "the pads: let `real` say which keys to hide.",
            lambda q, k, v, real: faulty_causal((), q, k, v, _as_if_on_the_left(real)),
        ),
        Mistake(
            "left_padding_assumed",
            "You take every pad's row to be empty, which holds only for padding on the left. A pad "
            "on the right sees the real tokens before it. Zero only a row with no key allowed.",
            lambda q, k, v, real: faulty_causal((), q, k, v, real) * real[..., None],
        ),
    ],
    forbids=("attend",),
)
def padded_attention(queries: Tensor, keys: Tensor, values: Tensor, real: Tensor) -> Tensor:
    seq_len = queries.shape[-2]
    allowed = torch.ones(seq_len, seq_len, dtype=torch.bool).tril() & real[:, None, :]
    scores = queries @ keys.mT / keys.shape[-1] ** 0.5
    weights = torch.softmax(scores.masked_fill(~allowed, -torch.inf), dim=-1)
    return weights.masked_fill(~allowed, 0.0) @ values


def _gives_whole_numbers(answer: Any) -> None:
    if torch.as_tensor(answer(torch.tensor([[False, True]]))).is_floating_point():
        raise Wrong(
            "The numbers are right, but they are floats, which cannot look up a position "
            "embedding. End with .long().",
            "float_for_int",
        )


@exercise(
    "Padding shifts the positions",
    hints=[
        "True counts as 1. What are the running totals (the cumulative sum) of a row of `real`?",
        "They count the real tokens from 1, and positions start at 0.",
        "Multiplying by `real` sets the padding to 0.",
    ],
    cases=lambda: [
        {"real": torch.tensor([[False, True, True]])},
        {"real": torch.tensor([[0, 0, 1, 1, 1], [1, 1, 1, 0, 0], [1, 1, 1, 1, 1]]).bool()},
    ],
    edges=lambda: [{"real": torch.tensor([[0, 1, 1, 0], [0, 0, 0, 0]]).bool()}],
    verify=_gives_whole_numbers,
    mistakes=[
        Mistake(
            "positions_not_shifted",
            "You number the columns, so the padding in front still counts. Count only real tokens.",
            lambda real: torch.arange(real.shape[-1]) * real,
        ),
        *(
            Mistake("counted_from_one", "The first real token should be at 0, not 1.", imitate)
            for imitate in (lambda real: real.cumsum(-1), lambda real: real.cumsum(-1) * real)
        ),
        *(
            Mistake(
                "padding_not_at_zero",
                "The real tokens are right. Now set all the padding to 0, on either side.",
                lambda real, least=least: (real.cumsum(-1) - 1).clamp(min=least),
            )
            for least in (-1, 0)
        ),
    ],
)
def real_positions(real: Tensor) -> Tensor:
    return (real.cumsum(dim=-1) - 1) * real


def _drops_only_in_training(answer: Any) -> None:
    """With equal scores and the identity for values, the context vectors are the weights."""
    zeros, values = torch.zeros(1, 40, 4), torch.eye(40)[None]
    weights = answer(0.25).train()(zeros, zeros, values) * 40
    dropped = weights == 0
    if not dropped.any():
        raise Wrong(
            "No weight is dropped in training mode. Drop the weights, after the softmax, "
            "when self.training is True.",
            "dropout_missing",
        )
    if dropped.all(dim=-2).any():
        raise Wrong(
            "Whole columns are dropped, so a key is lost to every query at once. Apply dropout to "
            "the attention weights, and not to the values.",
            "dropout_on_values",
        )
    if not 0.18 < dropped.float().mean() < 0.32:
        raise Wrong(f"With p = 0.25, {dropped.float().mean():.0%} were dropped.", "dropout_rate")
    if not torch.allclose(weights[~dropped], floats(1 / 0.75), atol=1e-4):
        raise Wrong(
            "The weights that survive should be divided by 1 - p, and nothing more: "
            "rows are not meant to sum to 1 after dropout.",
            "dropout_rescaling",
        )
    if not answer(0.25).train()(zeros, zeros, torch.ones(1, 40, 8)).all():
        raise Wrong("You drop parts of the context vectors. Drop weights.", "dropout_on_context")
    if answer(0.0).train()(zeros, zeros, values).count_nonzero() < values.numel():
        raise Wrong("With p = 0, weights are still dropped. Use the module's p.", "dropout_rate")
    if (context := answer(0.25).train()(draw(1, 40, 4).requires_grad_(), zeros, values)).grad_fn:
        backpropagate(context.sum())


def _run_in_eval_mode(answer: Any, *inputs: Tensor) -> Any:
    module = answer(0.5).eval()
    first, *others = (module(*inputs) for _ in range(6))
    if isinstance(first, Tensor) and not all(first.allclose(x, equal_nan=True) for x in others):
        raise Wrong(
            "After .eval(), two calls with the same input gave different results: dropout is "
            "still on. F.dropout needs training=self.training, and an nn.Dropout follows the "
            "module's mode only if it is made in __init__.",
            "dropout_in_eval",
        )
    return first


@exercise(
    "Training mode and eval mode",
    name="dropout_attention",
    hints=[
        "Call the module twice after .eval(). Should the results differ?",
        "F.dropout is a plain function: it does not know which mode the module is in.",
        "Pass it training=self.training, or use an nn.Dropout layer.",
    ],
    cases=lambda: [
        two_token_case(),
        {"queries": draw(2, 4, 6), "keys": draw(2, 5, 6), "values": draw(2, 5, 3)},
    ],
    edges=lambda: [large_scores_case()],
    call=_run_in_eval_mode,
    verify=_drops_only_in_training,
    trains=True,
    mistakes=attention_mistakes(
        lambda f, q, k, v: faulty_weights(f, q, k, v) @ v,
        "scale",
        "softmax",
        other_dims=["value"],
    ),
)
class DropoutAttention(nn.Module):
    def __init__(self, p: float) -> None:
        super().__init__()
        self.p = p

    def forward(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        weights = torch.softmax(queries @ keys.mT / keys.shape[-1] ** 0.5, dim=-1)
        return F.dropout(weights, self.p, training=self.training) @ values
