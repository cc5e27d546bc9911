"""Lessons 08 and 09: what a token must not see."""

import math

import torch

from course_utils.examples import embed, four_rule_head
from docs.diagrams.kit import Drawing, diagram

TOKENS, X = embed()


@diagram(height=185)
def next_token_leak(d: Drawing) -> None:
    """Each input token has the next one as its target. The output for 'cat' should predict 'sat',
    and could copy it from the input one step to the right."""
    d.note(58, 54, "targets", "end")
    d.note(58, 154, "inputs", "end")
    for i, (token, target) in enumerate(zip(TOKENS, TOKENS[1:])):
        x = 96 + 69 * i
        below = d.box(x, 154, token, width=54, colour="wrong" if i == 3 else "ink")
        above = d.box(x, 54, target, width=54, colour="wrong" if i == 2 else "ink")
        d.chain(below, above)
    d.arrow((291, 139), (246, 70), colour="wrong", width=3)
    d.text(234, 22, "it can be copied!", "wrong", bold=True)


@diagram(height=400)
def causal_mask(d: Drawing) -> None:
    """The scores of four tokens. The mask sets those above the diagonal to minus infinity, and
    after the softmax they have no weight."""
    w_query, w_key, _ = four_rule_head()
    scores = (X[:4] @ w_query) @ (X[:4] @ w_key).T / math.sqrt(2)
    masked = scores.masked_fill(torch.ones(4, 4).triu(1).bool(), -math.inf)
    written = [["−inf" if v == -math.inf else v for v in row] for row in masked.tolist()]
    stages = {"scores": scores, "masked scores": written, "weights": masked.softmax(dim=-1)}
    grids = []
    for i, (title, cells) in enumerate(stages.items()):
        paint = (lambda row, column: "mark" if column > row else "ink") if i else None
        y, columns = 76 + 132 * i, () if i else TOKENS[:4]
        grids.append(
            d.grid(300, y, cells, rows=TOKENS[:4], columns=columns, cell=(52, 23), paint=paint)
        )
        d.text(144, y, title, anchor="end", bold=True)
    d.chain(*grids, labels=["hide the future", "softmax"])


@diagram(height=290)
def padding_mask(d: Drawing) -> None:
    """One sentence's row of real tokens, of shape (1, keys), is repeated for every query, and so
    hides two whole columns."""
    names, row = ["fat", "dog", "slept", "pad", "pad"], [1] * 3 + [-math.inf] * 2
    cell = (40, 24)
    d.heading(20, "real[:, None, :], second sentence")
    one = d.grid(170, 72, [row], "key", columns=names, cell=cell, numbers=False, limit=3)
    every = d.grid(
        170, 214, [row] * 5, "key", rows=names, columns=names, cell=cell, numbers=False, limit=3
    )
    d.note(284, 72, "(2 sentences, 1, 5 keys)", "start")
    d.note(284, 214, "(2 sentences,\n5 queries, 5 keys)", "start")
    d.arrow(one.bottom, every.grown(down=24).top, label="the 1 is broadcast")


@diagram(height=170)
def left_padding(d: Drawing) -> None:
    """Alone, 'fat dog slept' has the positions 0, 1, 2. Behind two pads, counting columns gives it
    2, 3, 4, and counting real tokens gives 0, 1, 2 again."""
    d.grid(
        320,
        104,
        [["", "", "0", "1", "2"], ["0", "1", "2", "3", "4"], ["0", "0", "0", "1", "2"]],
        rows=["alone", "counting columns: shifted", "counting real tokens"],
        columns=["<pad>", "<pad>", "fat", "dog", "slept"],
        title="position ids",
        cell=(56, 34),
        paint=lambda i, j: "quiet" if j < 2 else ["ink", "wrong", "mark"][i],
    )
