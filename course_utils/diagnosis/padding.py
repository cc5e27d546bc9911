"""The padding law: what the pads hold, and whether they are there at all, changes nothing."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import torch
from torch import Tensor

from course_utils._tracing.cores import is_lookup, is_mask
from course_utils._tracing.tape import Step
from course_utils.diagnosis.blackbox import BlackBox, Output, Tokens
from course_utils.diagnosis.comparing import agree, differs
from course_utils.diagnosis.findings import (
    BROKE,
    DOES_NOT_APPLY,
    HELD,
    REPLAY_ERRORS,
    Findings,
    Verdict,
    blocked,
    not_tried,
    worst_of,
)
from course_utils.diagnosis.laws import is_repeatable

A_PADDED_BATCH = "Give me a batch in which one sample is padded, and one sample has no padding."
NAN_WITH_PADS_IN_FRONT = (
    "It is right only for padding at the end. With the pads in front, its result holds NaN. "
    "Give a query that may see no key weights of zero (lesson 09)."
)


@dataclass(eq=False)
class Marker:
    """An input that says which tokens are padding: a mask, the lengths, or the ids themselves."""

    number: int
    kind: str  # "mask", "lengths" or "ids"
    tokens: Tokens
    readings: list[Tensor]  # (samples, tokens), True at the pads; a mask can be read both ways


def padding(box: BlackBox, findings: Findings) -> Verdict:
    trials: dict[int, list[tuple[Verdict, Findings]]] = {}  # by the input that marks the pads
    for marker in _markers(box):
        noted = Findings()
        verdict = _try_marker(box, marker, findings, noted)
        trials.setdefault(marker.number, []).append((verdict, noted))
    verdicts = []
    for results in trials.values():
        # A mask whose owner is unknown has only to suit one of the sequences that it fits.
        verdict, noted = min(results, key=lambda result: result[0].outcome)
        verdicts.append(verdict)
        if not findings.faults:
            findings.faults += noted.faults
        findings.cautions += noted.cautions
    if worst_of(*verdicts) == DOES_NOT_APPLY and box.pad_test is not None:
        return not_tried(f"no sample of the example ends in the id {box.pad_id}")
    return worst_of(*verdicts)


def _markers(box: BlackBox) -> Iterator[Marker]:
    for number in range(len(box.tensors)):
        for tokens in box.sequences:
            if len(tokens.shape) == 2 and (marker := _as_marker(box, number, tokens)):
                yield marker


def _as_marker(box: BlackBox, number: int, tokens: Tokens) -> Marker | None:
    tensor, given, axis = box.tensors[number], box.tape.inputs[number], box.sample_axis or 0
    samples, count = tokens.shape[axis], tokens.shape[1 - axis]
    if number in tokens.inputs and not tensor.is_floating_point() and box.pad_id is not None:
        return Marker(number, "ids", tokens, [(tensor == box.pad_id).movedim(axis, 0)])
    if any(number in other.inputs for other in box.sequences):
        return None
    if not _may_belong_to(box, given, tokens):
        return None
    if tensor.ndim > 1 and is_mask(tensor) and (len(tensor), tensor.shape[-1]) == (samples, count):
        readings = _readings_of_mask(tensor)
        return Marker(number, "mask", tokens, readings) if readings else None
    are_counts = tensor.shape == (samples,) and not tensor.is_floating_point()
    is_read = box.final.step.uses(given)  # or else they may be labels for a loss
    if are_counts and is_read and tensor.max() <= count:
        return Marker(number, "lengths", tokens, [torch.arange(count) >= tensor[:, None]])
    return None


def _may_belong_to(box: BlackBox, given: Step, tokens: Tokens) -> bool:
    """It belongs to the keys of the first layer that it reaches. Segment ids belong to none."""
    recording = box.recording
    for core in recording.cores:
        if any(mask.uses(given) for mask in recording.masks_of(core)):
            sources = [box.tape.inputs[number] for number in tokens.inputs]
            return any(values.uses(*sources) for values in core.values())
    return not any(is_lookup(step) and step.uses(given) for step in recording.data)


def _readings_of_mask(mask: Tensor) -> list[Tensor]:
    marked = (mask != 0).reshape(len(mask), -1, mask.shape[-1])  # (samples, rows, keys)
    readings = [marked.all(1)]
    if not (mask.double() < 0).any():  # only an additive mask says which way round it is meant
        readings.append((~marked).all(1))
    if marked.shape[1] > 1:  # what all samples share may be a causal mask's first column
        return [pads for pads in readings if (pads != pads[:1]).any()]
    is_causal_mask = len(mask) == mask.shape[-1] == len(marked.sum(-1).unique())
    return [] if is_causal_mask else readings


def _at_the_end(pads: Tensor) -> bool:
    return bool((pads.int().diff() >= 0).all())


def _in_front(pads: Tensor) -> bool:
    return _at_the_end(~pads)


def _is_unpadded(marker: Marker) -> bool:
    return any(not pads.any() for pads in marker.readings)


def _try_marker(box: BlackBox, marker: Marker, findings: Findings, noted: Findings) -> Verdict:
    """Faults and cautions go to `noted`."""
    name, given = box.target.input_name(marker.number), box.tape.inputs[marker.number]
    if _is_unpadded(marker):
        if marker.kind == "mask":
            return blocked(f"{name} marks no padding", A_PADDED_BATCH)
        return DOES_NOT_APPLY
    readings = [pads for pads in marker.readings if not pads.all(-1).any()]
    if not _masks_from(box, given):  # then only a run of tokens at one end is sure to be padding
        readings = [pads for pads in readings if _at_the_end(pads) or _in_front(pads)]
    if not readings:
        return DOES_NOT_APPLY

    verdicts = [_try_pads(box, marker, pads, is_repeatable(findings)) for pads in readings]
    held = [pads for pads, verdict in zip(readings, verdicts) if verdict == HELD]
    if not held:
        if BROKE not in verdicts:
            return blocked(verdicts[0].remark, A_PADDED_BATCH)
        pads = next((pads for pads in readings if _at_the_end(pads)), readings[0])
        noted.fault("pads_leak", _line(box, marker, pads), f"I took the padding from {name}.")
        return BROKE
    if len(readings) == 2 and len(held) == 1:
        verdict = _settle_which_way_round(box, marker, held[0], noted)
        if verdict != HELD:
            return verdict
    return HELD if findings.unexplained else _try_pads_in_front(box, marker, held[0], noted)


def _settle_which_way_round(
    box: BlackBox, marker: Marker, ignored: Tensor, noted: Findings
) -> Verdict:
    """Every sample has both values, so the tokens that the code ignores may be the real ones."""
    mask, name = box.tensors[marker.number], box.target.input_name(marker.number)
    if mask.dtype != torch.bool and not mask.is_floating_point():  # from a tokenizer: 0 is a pad
        ignores_the_ones = torch.equal(ignored, marker.readings[0])
        if not ignores_the_ones:
            return HELD
        if _in_front(ignored):
            line = _masking_line(box, box.tape.inputs[marker.number])
            noted.fault("mask_inverted", line, f"It reads only the tokens at which {name} is 0.")
            return BROKE
    elif not _in_front(ignored):
        return HELD
    return blocked(f"I cannot tell which value of {name} marks the padding", A_PADDED_BATCH)


def _try_pads(box: BlackBox, marker: Marker, pads: Tensor, is_repeatable: bool) -> Verdict:
    output, tokens = box.final, marker.tokens
    where = pads.movedim(0, box.sample_axis or 0)  # in the tokens' own layout
    verdicts = []
    if marker.kind != "ids":
        moved = differs(output.of(box.changed({tokens: where})), output.value)
        verdicts.append(BROKE if _reaches_real_tokens(moved, where) else HELD)
    if is_repeatable:
        verdicts.append(_try_without_pads(box, marker, pads))
    if marker.kind == "ids" and worst_of(*verdicts) == DOES_NOT_APPLY:
        moved = _moved_by_embeddings(box, output, box.tensors, tokens, where)
        verdicts.append(BROKE if _reaches_real_tokens(moved, where) else HELD)
    if BROKE in verdicts:
        return BROKE
    if agree(output.of(box.changed({tokens: ~where})), output.value):
        return not_tried("the real tokens do not change its result either")
    return HELD


def _reaches_real_tokens(moved: Tensor, pads: Tensor) -> bool:
    """`moved` has an output's shape, and `pads` that of the tokens. A pad's own row may move."""
    if moved.ndim > 2 and moved.shape[:2] == pads.shape:
        return bool(moved[~pads].any())
    if moved.ndim == 3 and len(moved) == len(pads) and moved.shape[1] > pads.shape[1]:
        rows_moved = moved.any(-1).sum(-1)  # the code added tokens of its own, such as [CLS]
        return bool((rows_moved > pads.sum(-1)).any())
    return bool(moved.any())


def _try_without_pads(box: BlackBox, marker: Marker, pads: Tensor) -> Verdict:
    """Shorten the batch to the length of its shortest sample, and look at that sample."""
    output, tokens = box.final, marker.tokens
    sample = int(pads.sum(-1).argmax())
    length = int((~pads[sample]).sum())
    output_axis = output.axis_for(tokens, box.sample_axis or 0)
    if pads[sample, :length].any() or output_axis is None:
        return DOES_NOT_APPLY
    tensors = list(box.tensors)
    for number in tokens.inputs:
        tensors[number] = tensors[number].narrow(box.token_axis, 0, length)
    if marker.kind == "lengths":
        tensors[marker.number] = tensors[marker.number].clamp(max=length)
    elif marker.kind == "mask":
        tensors[marker.number] = tensors[marker.number][..., :length]
    try:
        short = output.of(tensors).select(output_axis, sample)
    except Exception:  # it takes one length only, or another input has this length too
        return DOES_NOT_APPLY
    whole = output.value.select(output_axis, sample)
    if output.value.ndim > 2 and output.value.shape[:2] == tokens.shape:
        short, whole = short[:length], whole[:length]
    if short.shape != whole.shape:
        return DOES_NOT_APPLY
    return HELD if agree(short, whole) else BROKE


def _moved_by_embeddings(
    box: BlackBox, output: Output, tensors: list[Tensor], tokens: Tokens, where: Tensor
) -> Tensor:
    """Where the output moves if these tokens get other vectors, while their ids stay."""
    sources = [box.tape.inputs[number] for number in tokens.inputs]
    vectors = [s for s in box.recording.data if s.uses(*sources) and tokens.has_row_in(s.value)]
    inputs = dict(zip(box.tape.inputs, tensors))
    *values, before = box.tape.replay([*vectors, output.step], inputs)
    for step, value in zip(vectors, values):
        inputs[step] = value + torch.randn_like(value) * value.std() * where[..., None]
    [after] = box.tape.replay([output.step], inputs)
    return differs(after, before).reshape(output.value.shape)


def _masks_from(box: BlackBox, given: Step) -> list[Step]:
    """What an input has become where it meets the scores."""
    masks = [mask for core in box.recording.cores for mask in box.recording.masks_of(core)]
    return [mask for mask in masks if mask.uses(given)]


def _masking_line(box: BlackBox, given: Step) -> str:
    masks = _masks_from(box, given)
    return next((mask.line for mask in masks if mask.line), "")


def _line(box: BlackBox, marker: Marker, pads: Tensor) -> str:
    """Where the pads first reach a real token; or else where the tokens are pooled."""
    line = box.line_of_leak(marker.tokens, pads.movedim(0, box.sample_axis or 0))
    if line or box.rows is None or box.rows is box.final:
        return line
    return next((s.line for s in box.recording.live if box.rows.step in s.parents), "")


def _try_pads_in_front(box: BlackBox, marker: Marker, pads: Tensor, noted: Findings) -> Verdict:
    """A causal mask hides pads at the end whatever the padding mask does, so move them.

    This is asked only of code whose mask follows the pads. Code that goes by lengths, or that has
    a causal mask alone, makes no promise about pads in front.
    """
    tokens, rows, mask = marker.tokens, box.rows, box.tensors[marker.number]
    if rows is None or not tokens.has_row_in(rows.value) or box.tokens_come_first:
        return HELD
    if marker.kind == "lengths" or mask.numel() != pads.numel() or not _at_the_end(pads):
        return HELD
    tensors = list(box.tensors)
    for number in tokens.inputs:
        tensors[number] = tensors[number].flip(1)
    tensors[marker.number] = mask.flip(-1)
    given, in_front = box.tape.inputs[marker.number], pads.flip(1)
    masks = _masks_from(box, given)
    with suppress(*REPLAY_ERRORS):
        *moved_masks, result = box.tape.replay(
            [*masks, rows.step], dict(zip(box.tape.inputs, tensors))
        )
        if all(torch.equal(new, old.value) for new, old in zip(moved_masks, masks)):
            return HELD
        if result.isnan().any():
            noted.cautions.append(NAN_WITH_PADS_IN_FRONT)
        moved = _moved_by_embeddings(box, rows, tensors, tokens, in_front)
        if _reaches_real_tokens(moved, in_front):
            detail = "With the pads in front, real tokens read them: hide columns, and not rows."
            noted.fault("pads_leak", _masking_line(box, given), detail)
            return BROKE
    return HELD


def padded_examples(box: BlackBox) -> Iterator[list[Tensor]]:
    """The example with its last sample padded, if the call can mark padding and marks none."""
    axis = box.sample_axis
    if axis is None or box.sequences[0].shape[axis] < 2:
        return
    markers = list(_markers(box))
    tensors = list(box.tensors)
    for marker in markers:
        others = [other for other in markers if other.tokens is marker.tokens]
        if all(map(_is_unpadded, others)) and (padded := _with_pads(box, marker)) is not None:
            tensors[marker.number] = padded
    if any(new is not old for new, old in zip(tensors, box.tensors)):
        yield tensors


def _with_pads(box: BlackBox, marker: Marker) -> Tensor | None:
    tensor, count = box.tensors[marker.number].clone(), marker.tokens.shape[box.token_axis]
    length = count - max(count // 3, 1)
    if length < 2:
        return None
    if marker.kind == "lengths":
        tensor[-1] = length
    elif marker.kind == "ids":
        if box.pad_id is None or not _masks_from(box, box.tape.inputs[marker.number]):
            return None  # the id that it tests for may have some other meaning
        tensor.movedim(box.sample_axis or 0, 0)[-1, length:] = box.pad_id
    elif tensor.all():
        tensor[-1, ..., length:] = 0
    elif tensor.is_floating_point():
        tensor[-1, ..., length:] = -torch.inf
    else:
        tensor[-1, ..., length:] = 1
    return tensor
