"""The exercise of the lesson "Why did it say that?"."""

import torch
from torch import Tensor

from course_utils.exercises._checker.declare import Mistake, draw, exercise, floats


def _by_head(context: Tensor, w_out: Tensor) -> Tensor:
    """(heads, head_dim, d_model): each head's own rows."""
    return w_out.unflatten(0, context.shape)


@exercise(
    "Direct logit attribution",
    hints=[
        "Take one head at a time: what does it write, and what is that, dotted with `direction`?",
        "Head h owns the rows h * head_dim up to (h + 1) * head_dim of w_out. "
        "w_out.chunk(num_heads) cuts them out for you.",
        "For each head, (its context @ its rows) @ direction is one number. torch.stack the list.",
    ],
    cases=lambda: [
        {
            "context": floats([[2, 1], [0, 3]]),
            "w_out": floats([[1, 0, 1], [0, 2, 0], [1, 1, 0], [0, 0, -1]]),
            "direction": floats([1, 1, 2]),
        },
        {"context": draw(2, 3), "w_out": draw(6, 6), "direction": draw(6)},
        {"context": draw(3, 4), "w_out": draw(12, 5), "direction": draw(5)},
    ],
    edges=lambda: [{"context": draw(1, 4), "w_out": draw(4, 3), "direction": draw(3)}],
    mistakes=[
        Mistake(
            "heads_added_up",
            "That is what all the heads write together. Keep one number for each head.",
            lambda context, w_out, direction: context.flatten() @ w_out @ direction,
        ),
        Mistake(
            "not_dotted",
            "Those are the vectors that the heads write. Dot each one with `direction`.",
            lambda context, w_out, direction: (context[:, None] @ _by_head(context, w_out))[:, 0],
        ),
        Mistake(
            "same_rows_for_every_head",
            "Every head went through the first head's rows. Head h has its own rows of w_out, "
            "from h * head_dim on.",
            lambda context, w_out, direction: context @ _by_head(context, w_out)[0] @ direction,
        ),
        Mistake(
            "rows_dealt_in_turn",
            "You dealt the rows out to the heads in turn. A head's rows lie together: the first "
            "head_dim of them are head 0's.",
            lambda context, w_out, direction: (
                context * (w_out @ direction).view(-1, len(context)).T
            ).sum(dim=-1),
        ),
    ],
)
def head_attributions(context: Tensor, w_out: Tensor, direction: Tensor) -> Tensor:
    rows_of_heads = w_out.chunk(len(context))  # each (head_dim, d_model)
    written = torch.stack([vector @ rows for vector, rows in zip(context, rows_of_heads)])
    return written @ direction
