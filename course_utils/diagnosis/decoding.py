"""The law of the cache: decoding in chunks, of one token or of several, equals one pass."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import torch
from torch import Tensor

from course_utils.diagnosis.blackbox import BlackBox
from course_utils.diagnosis.findings import BROKE, HELD, NOT_TRIED, Findings
from course_utils.diagnosis.tape import parts_of
from course_utils.diagnosis.tracing import differs, same


class Protocol(NamedTuple):
    """A way in which the code may keep its cache: by itself, or by handing it back."""

    stream: list[int]  # the inputs that are fed in chunks
    feed: dict[int | str, int]  # which part of the result goes back in as which argument
    counter: int | str | None  # the argument that counts tokens


def cache(box: BlackBox, findings: Findings) -> tuple[str, str]:
    axis = box.axes[1]
    streams = [s for s in box.streams if box.shape(s)[axis:] and box.output_axis(s, axis) == axis]
    if not streams:
        return NOT_TRIED, "its result has no row for each token"
    count, verdict = box.output.shape[axis], (NOT_TRIED, "I found no cache that I could feed")
    tokens = [i for other in box.streams for i in other]
    others = [t for i, t in enumerate(box.tensors) if i not in tokens and count in t.shape]
    if others or count < 3:
        return NOT_TRIED, "it needs three tokens or more, and no mask or positions to cut up"
    protocols = (protocol for stream in streams for protocol in _protocols(box, stream))
    for protocol in filter(lambda protocol: _remembers(box, protocol), protocols):
        remark, wrong = "", []
        for how, sizes in [("one", [1] * min(count, 5)), ("several", [1, count - 2, 1])]:
            try:
                output = _decode(box, protocol, box.tensors, sizes)
                wrong += [how] * (not same(output, box.output.narrow(axis, 0, sum(sizes)), 1e-3))
            except Exception:
                remark = f"but a chunk of {how} after the first raises an error"
        if not wrong:
            return HELD, remark
        verdict = BROKE, f"in chunks of {' and of '.join(wrong)}"
    if verdict[0] == BROKE:
        findings.fault("cache_differs", detail=f"They differ {verdict[1]}.")
    return verdict


def _parts(result: Any) -> list[Any]:
    parts = result.values() if isinstance(result, Mapping) else result
    return [] if isinstance(result, Tensor) else list(parts)


def _protocols(box: BlackBox, stream: list[int]) -> Iterator[Protocol]:
    arguments, taken = box.target.arguments(box.tensors), box.target.keys[stream[0]]
    counters = [key for key, item in arguments.items() if type(item) is int]
    slots = [key for key in arguments if key != taken and key not in counters]
    slots += [p.name for p in box.target.left_out if p.default is None]
    parts = [i for i, part in enumerate(_parts(box.tape.result)) if i and part is not None]
    feeds = [{slot: part} for slot in slots for part in parts]
    feeds += [dict(zip(slots[i:], parts)) for i in range(len(slots) - 1) if len(parts) > 1]
    return (Protocol(stream, f, counter) for f in [{}, *feeds] for counter in [None, *counters])


def _decode(
    box: BlackBox, protocol: Protocol, tensors: list[Tensor], sizes: Sequence[int]
) -> Tensor:
    (stream, feed, counter), target, axis = protocol, box.target, box.axes[1]
    module, arguments = target.module(), target.arguments([t.clone() for t in tensors])
    outputs, start, kept = [], 0, -1
    for size in sizes:
        arguments |= {target.keys[i]: tensors[i].narrow(axis, start, size).clone() for i in stream}
        result = target.call(module, arguments)
        outputs.append(parts_of(result)[box.result].clone())
        if outputs[-1].shape[axis] != size:
            raise ValueError("the result has no row for each new token")
        arguments |= {slot: _parts(result)[part] for slot, part in feed.items()}
        arguments |= {} if counter is None else {counter: arguments[counter] + size}
        before, kept = kept, sum(t.numel() for slot in feed for t in parts_of(arguments[slot]))
        if 0 < kept <= before:
            raise ValueError("what is handed back does not grow, so it is no cache")
        start += size
    return torch.cat(outputs, axis)


def _remembers(box: BlackBox, protocol: Protocol) -> bool:
    """Whether the first token, fed in by itself, changes the result for the second."""
    stream, axis = protocol.stream, box.axes[1]
    changed = box.changed(dict.fromkeys(stream, box.along(stream, axis) == 0))
    with suppress(Exception):
        a, b = (_decode(box, protocol, tensors, [1, 1]) for tensors in (box.tensors, changed))
        return bool(differs(a, b).select(axis, 1).any())
    return False
