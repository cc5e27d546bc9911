"""Attention whose queries are learned, and so the same for every sentence: attention pooling.

Each token's score then depends on that token alone. The scale is not judged, since it is learned
with the queries, and the mask is left to the padding law.
"""

import torch
from torch import Tensor

from course_utils._tracing.cores import HIDDEN, Core, sides_of
from course_utils._tracing.dataflow import MIXED, NONE, destinations, origins, shared_origin
from course_utils._tracing.tape import Step, Tape
from course_utils.diagnosis.comparing import agree
from course_utils.diagnosis.findings import Findings, NotFollowed


def pooled_tokens(tape: Tape, core: Core, data: list[Step]) -> Step:
    """The last step that both the scores and the values were made from."""
    shared = [s for s in tape.leading_to(core.values()) if core.scores[0].uses(s) and s.uses(*data)]
    for axes in (3, 2):  # (samples, tokens, features), or one sentence alone
        if fitting := [step for step in shared if step.value.ndim == axes]:
            return fitting[-1]
    raise NotFollowed.at(core.sums[0], "whose weights and values come from different tokens")


def examine_pooling(tape: Tape, core: Core, tokens: Step, findings: Findings) -> None:
    [softmax], [total] = core.scores, core.sums
    scores = softmax.parents[0]
    weights, values = sides_of(total, core.scores)

    # Number the tokens, and see which one each score and each value comes from.
    leading = tokens.value.shape[:-1]
    serials = torch.arange(leading.numel()).view(*leading, 1)
    score_tokens, value_cells = origins(tape, [scores, values.step], {tokens: serials}, {})
    value_tokens = shared_origin(values.vectors(value_cells).mT)  # (tables, keys)
    [cells] = destinations(tape, [weights.step], [softmax])
    cells = weights.vectors(cells)  # (tables, queries, keys): which score each weight stands for
    if MIXED in score_tokens or MIXED in value_tokens or NONE in cells:
        raise NotFollowed.at(total, "whose weights and values do not each belong to one token")
    key_tokens = score_tokens.flatten()[cells]  # NONE where a mask has overwritten the score
    known = (key_tokens != NONE) & (value_tokens[:, None] != NONE)
    repeats = (value_tokens.diff() == 0) & (value_tokens[:, 1:] != NONE)
    if repeats.any() or (key_tokens != value_tokens[:, None])[known].any():
        raise NotFollowed.at(total, "which is no weighted sum over the tokens")

    findings.variant("pooling", "It pools the tokens, with queries that are learned.")
    tables_per_sample = int((value_tokens.amax(-1) == value_tokens[0].max()).sum())
    findings.stages["weights"] = weights.vectors(weights.step.value)[None, :tables_per_sample]
    chosen = torch.randn_like(scores.value).where(scores.value > HIDDEN, scores.value)
    [found] = tape.replay([weights.step], {scores: chosen})
    _judge(weights.vectors(found), chosen.flatten()[cells], core, findings)


def _judge(weights: Tensor, scores: Tensor, core: Core, findings: Findings) -> None:
    """Both are (tables, queries, keys)."""
    softmax, hidden = core.scores[0], weights == 0
    sees_nothing = hidden.all(-1)
    if sees_nothing.any() and not sees_nothing.all():
        findings.fault("mask_inverted", softmax.parents[0].line, "One sample may see nothing.")
        return
    if agree(weights, scores.masked_fill(hidden, -torch.inf).softmax(-1), 1e-3):
        return
    later = [step for step in core.middle()[1:] if not step.is_view and step.name != "clone"]
    if not later and softmax.name == "log_softmax":
        findings.fault("log_softmax", softmax.line)
    elif agree(weights, scores.softmax(-1) * ~hidden, 1e-3):
        findings.fault("masked_after_softmax", later[-1].line)
    elif not later:
        findings.fault("pooling_wrong_axis", softmax.line)
    else:
        raise NotFollowed.at(later[-1], "between the softmax and the weighted sum")
