"""Faults that depend on what was meant: by `expect`, by `like`, or by a model's other layers."""

from collections.abc import Collection, Sequence
from typing import Any

from course_utils.diagnosis.blackbox import BlackBox
from course_utils.diagnosis.findings import BROKE, HELD, NOT_TRIED, Findings
from course_utils.diagnosis.laws import first_leak, reads_first_token_only
from course_utils.diagnosis.model import ExaminedLayer
from course_utils.diagnosis.scale import SCALE_FAULTS
from course_utils.diagnosis.tracing import same

KINDS = ("causal", "bidirectional", "cross")
Expectation = Collection[str | float]


def expectations(expect: Any) -> Expectation:
    given = expect if isinstance(expect, tuple | list | set) else [expect] * (expect is not None)
    items = [1.0 if item == "unscaled" else item for item in given]
    words = [x for x in items if isinstance(x, bool) or not (isinstance(x, int | float) and x > 0)]
    if len(words) > 1 or len(items) - len(words) > 1 or any(word not in KINDS for word in words):
        raise ValueError(
            f'expect={expect!r} means nothing to me. Use "causal", "bidirectional" or "cross"; '
            'or, for the scale, "unscaled" or a number; or one of each, as ("causal", "unscaled").'
        )
    return items


def judge_scale(findings: Findings, expect: Expectation) -> None:
    for scale in (item for item in expect if not isinstance(item, str)):
        if (found := findings.facts.get("scale")) is not None:
            line = next((fault.line for fault in findings.faults if fault.id in SCALE_FAULTS), "")
            findings.faults = [fault for fault in findings.faults if fault.id not in SCALE_FAULTS]
            readings = [found]
            if "cosine" in findings.facts["variants"]:  # RMSNorm leaves a length of √d, and not 1
                readings.append(found / findings.facts["head_width"])
            if all(abs(reading - scale) > 5e-3 * abs(scale) for reading in readings):
                findings.fault(
                    "wrong_scale", line, f"You expect {scale:.4g}, and it is {found:.4g}."
                )


def judge_masks(layers: Sequence[ExaminedLayer], expect: Expectation) -> None:
    several = len(layers) > 1
    cross = [x for x in layers if x.findings.is_cross and x.reads_others]
    own = [x for x in layers if x not in cross] if several else layers
    encoders = [x for x in own if several and any(x.key_data <= c.key_data for c in cross)]
    for layer in layers:
        meant = next((kind for kind in KINDS if kind in expect), "")
        if several and layer in cross:
            meant = "cross"
        elif layer in encoders or (several and meant == "cross"):
            meant = ""
        _judge_mask(layer.findings, meant)
        if layer in own:
            _compare_with_peers(layer, [x for x in own if x.key_data == layer.key_data])
    first = layers[0].findings
    followed = "heads" in first.facts and not first.has("input_ignored")
    if "cross" in expect and followed and not any(x.findings.is_cross for x in layers):
        first.fault("not_cross")


def _judge_mask(findings: Findings, meant: str) -> None:
    (kind, line), causal = findings.mask, findings.facts.get("causal")
    triangular = kind in ("causal", "mask_top_left")
    masks_blamed = any(
        "mask" in fault.id or fault.id == "future_leaks" for fault in findings.faults
    )
    if meant == "cross" and triangular and findings.is_cross:
        findings.fault("causal_in_cross", line)
    elif meant == "bidirectional" and (triangular or causal):
        findings.fault("unexpected_causal", line)
    elif meant == "causal" and kind == "mask_top_left":
        findings.fault(kind, line)
    elif meant == "causal" and causal is False and not masks_blamed:
        findings.fault("mask_missing" if kind == "full" else "future_leaks", line)
    elif not meant and findings.is_cross and triangular:
        choice = (
            "the keys come from another input than the queries, under a causal mask. If they are "
            'the past of the same sequence, say expect="causal"; if they are another sequence, '
            'say expect="cross".'
        )
        if kind == "mask_top_left" and not findings.facts["keys"]:
            findings.fault(kind, line, "If the keys are another sequence, drop the mask instead.")
        elif findings.facts["keys"] and not findings.facts["masks"]:
            findings.unexplained = findings.unexplained or f"{choice}\n{line}"


def _compare_with_peers(layer: ExaminedLayer, peers: Sequence[ExaminedLayer]) -> None:
    """The layers of one stack should agree on what is hidden."""
    findings, others = layer.findings, [peer.findings for peer in peers if peer is not layer]
    causal = [peer.findings.facts.get("causal") for peer in peers]
    most_are = causal.count(True) >= causal.count(False)
    others_hide_pads = any("real" in o.stages and not o.stages["real"].all() for o in others)
    if findings.faults or "real" not in findings.stages:
        return
    if findings.facts["causal"] is False and most_are:
        findings.fault("mask_missing", findings.mask[1], "The other layers are causal.")
    elif findings.facts["causal"] and not most_are:
        findings.fault("unexpected_causal", findings.mask[1], "Most of the other layers are not.")
    elif not findings.facts["causal"] and findings.stages["real"].all() and others_hide_pads:
        findings.fault("pads_leak", findings.mask[1], "The other layers hide it.")


def causality(
    box: BlackBox, findings: Findings, layers: Sequence[ExaminedLayer], expect: Expectation
) -> tuple[str, str]:
    """The future does not change the past, judged on the final output."""
    own = [
        x.findings
        for x in layers
        if not (len(layers) > 1 and x.reads_others and x.findings.is_cross)
    ]
    if "cross" in expect and len(layers) < 2:
        return NOT_TRIED, "it is not asked of cross-attention"
    if len(own) == 1 and own[0].is_cross:
        queries, keys = own[0].stages["queries"], own[0].stages["keys"]
        if queries.shape[2] != keys.shape[2]:
            return NOT_TRIED, "its keys are other tokens than its queries"
    leak = first_leak(box, own[-1].stages.get("empty") if own else None)
    masked = bool(own and own[-1].facts.get("causal"))
    if leak is None:
        if masked and not findings.faults and reads_first_token_only(box):
            findings.fault("reads_first_token", own[-1].mask[1])
        return NOT_TRIED, "its result has no row for each token"
    if not leak:
        findings.say("It is causal: no token changes the output for an earlier one.", causal=True)
        if "bidirectional" in expect and not findings.faults:
            findings.fault("unexpected_causal")
        return HELD, ""
    findings.facts["causal"] = False
    if not masked and "causal" not in expect:
        unsaid = 'it is not causal; if it is meant to be, say expect="causal"'
        return NOT_TRIED, "it is not meant to be" if set(KINDS) & set(expect) else unsaid
    if not findings.faults:
        findings.fault("future_leaks", detail=f"Changing the tokens from {leak} on shows it.")
    return BROKE, ""


def compare(
    findings: Findings, ours: Sequence[ExaminedLayer], theirs: Sequence[ExaminedLayer]
) -> None:
    """Note that the outputs differ from a reference's, and the first stage at which they do."""
    for layer, other in zip(ours, theirs if len(ours) == len(theirs) else ()):
        a, b = layer.findings, other.findings
        for stage in ("queries", "keys", "values", "scale", "mask", "weights", "output"):
            yours, right = (
                f.facts.get(stage) if stage == "scale" else f.stages.get(stage) for f in (a, b)
            )
            if yours is None or right is None:
                continue
            if stage == "scale":
                equal = abs(yours - right) < 5e-3 * abs(right)
            else:  # the scale may be applied to queries and keys, so only their directions count
                lengths = [t.norm() if stage in ("queries", "keys") else 1 for t in (yours, right)]
                equal = same(yours / lengths[0], right / lengths[1], 1e-3)
            if not equal:
                where = f" of {layer.name}" * bool(layer.name)
                ask = " Do the two hold the same parameters?" * (
                    stage in ("queries", "keys", "values", "output")
                )
                line = a.mask[1] if stage == "mask" else ""
                return findings.fault(
                    "differs_from_reference", line, f"They first part at the {stage}{where}.{ask}"
                )
    findings.fault("differs_from_reference")
