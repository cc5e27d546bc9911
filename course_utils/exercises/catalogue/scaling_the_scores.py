"""Exercises for the lesson "Scaling the scores"."""

import torch
from torch import Tensor

from course_utils.exercises._checker.declare import draw, exercise, floats
from course_utils.exercises.catalogue._cases import head_cases, head_edges, large_scores_case
from course_utils.exercises.catalogue._faults import attention_mistakes, faulty_head, faulty_weights


@exercise(
    "The cure",
    hints=[
        "Scale by the root of head_dim (the paper's d_k): the number of products in one score.",
        "That is keys.shape[-1], and its root is keys.shape[-1] ** 0.5.",
        "Divide queries @ keys.mT by that root, then take the softmax of each row.",
    ],
    cases=lambda: [
        {"queries": floats([[1] * 4, [0] * 4]), "keys": floats([[1] * 4, [0] * 4])},
        {"queries": draw(2, 3, 6), "keys": draw(2, 5, 6)},
    ],
    edges=lambda: [
        {"queries": draw(1, 2), "keys": draw(3, 2)},
        {name: large_scores_case()[name] for name in ("queries", "keys")},
    ],
    mistakes=attention_mistakes(faulty_weights, "scale", "softmax", "scores"),
)
def scaled_weights(queries: Tensor, keys: Tensor) -> Tensor:
    scores = queries @ keys.mT / keys.shape[-1] ** 0.5
    return torch.softmax(scores, dim=-1)


@exercise(
    "The cure",
    hints=[
        "There are three dimensions here: d_model for x, head_dim for the keys, d_v for "
        "the values.",
        "How many products does one score add up? Scale by the root of that.",
    ],
    cases=head_cases,
    edges=head_edges,
    mistakes=attention_mistakes(
        faulty_head, "scale", "softmax", "scores", "values", other_dims=["model", "value"]
    ),
)
def scaled_head(x: Tensor, w_query: Tensor, w_key: Tensor, w_value: Tensor) -> Tensor:
    queries, keys, values = x @ w_query, x @ w_key, x @ w_value
    scores = queries @ keys.mT / keys.shape[-1] ** 0.5
    return torch.softmax(scores, dim=-1) @ values
