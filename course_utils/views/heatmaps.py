"""The heatmap: from one small table to every head of a real model."""

import math
import os
import textwrap
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor

from course_utils._support.offline import as_base64
from course_utils.views.attentions import read_attentions
from course_utils.views.drawing import GREY
from course_utils.views.grids import grid, label_sides, legend, shaded
from course_utils.views.inputs import as_labels, as_tensor, one_line, own_labels
from course_utils.views.panels import Panels, as_mask
from course_utils.views.sketch import Sketch, below, beside
from course_utils.views.view import View

MAX_TOKENS, MAX_PANELS, MAX_CELLS = 2048, 1024, 300_000_000
MAX_SAVED_CELLS, MAX_EXACT_CELLS = 40_000_000, 5_000_000
SENT_AT_ONCE = 45_000  # cells; above this, the browser asks for one table at a time
LET_GO = "This view was let go to free memory. Run its cell again."


def heatmap(
    weights: Any,
    tokens: Any = None,
    *,
    key_tokens: Any = None,
    axes: str | Sequence[str] | Mapping[str, Sequence[str]] | None = None,
    allowed: Any = None,
    title: str = "",
    names: tuple[str, str] = ("query", "key"),
    limit: float | None = None,
) -> "Heatmap":
    """Show weights or scores of shape (queries, keys), with up to two axes in front.

    weights     may also be a DataFrame, or a transformers model's output or `attentions`
    tokens      a label per row, and per column too unless `key_tokens` is given
    axes        names for the axes in front: ("layer", "head"), or {"model": ["old", "new"]}
    allowed     a boolean mask; cells where it is False are hatched, as are cells holding -inf
    names       what a row and a column are
    limit       the value that gets the strongest colour
    """
    numbers, generated = None, False
    if found := read_attentions(weights):
        weights, numbers, generated = found
        axes = axes or ("layer" if numbers else "attention layer", "head")
    data = as_tensor(weights, "weights")
    _check_size(data)
    rows, columns = _label_sides(weights, data.shape[-2:], tokens, key_tokens, generated)
    if limit is not None and not 0 < limit < math.inf:
        raise ValueError(f"limit must be a number above 0, not {limit}.")
    labels: dict[str, Any] = {
        "rows": rows,
        "columns": columns,
        "axes": _name_axes(axes, data.shape[:-2], numbers),
        "names": as_labels(names, 2, "names", "sides to a matrix"),
        "title": one_line(title),
    }
    if allowed is not None:
        allowed = as_mask(allowed, data, labels["axes"][0]["name"] if data.ndim > 2 else "")
    return Heatmap(Panels(data, allowed, guess_mask=limit is None), labels, limit)


class Heatmap(View):
    kind = "heatmap"

    def __init__(self, panels: Panels, labels: dict[str, Any], limit: float | None) -> None:
        self._held: Panels | None = panels
        self.needs_kernel = panels.tables.size > SENT_AT_ONCE
        yes_or_no = ["0", "1"] if panels.yes_or_no and not panels.are_weights else None
        if panels.boolean:
            yes_or_no = ["False", "True"]
        if limit is None:  # small tables of weights share one scale, so they can be compared
            small = panels.are_weights and len(labels["columns"]) <= 32
            limit = 1.0 if small else max(panels.highest, -panels.lowest) or 1.0
        shares = panels.thumbs / float(limit)
        levels = np.nan_to_num(shares.clip(-1, 1) * 126, nan=127).round().astype(np.int8)
        levels[shares == math.inf], levels[shares == -math.inf] = 127, -128
        fixed = labels | {
            "limit": float(limit),
            "signed": panels.lowest < 0,
            "masked": panels.masked,
            "broken": panels.broken,
            "notes": panels.notes,
            "quantity": "weight" if panels.are_weights and not yes_or_no else "value",
            "levels": yes_or_no,
            "thumbs": levels.tobytes(),
            "thumbSize": list(levels.shape[1:]),
            "values": None if self.needs_kernel else panels.tables.tobytes(),
        }
        super().__init__(fixed, {"panel": 0})

    @property
    def _panels(self) -> Panels:
        if self._held is None:
            raise RuntimeError(LET_GO)
        return self._held

    def held_bytes(self) -> int:
        return self._held.tables.nbytes if self._held and self.needs_kernel else 0

    def let_go(self) -> None:
        self._held = None
        self._refresh()

    def answer(self) -> dict[str, Any]:
        if self._held is None:
            return {"notice": LET_GO}
        if not self.needs_kernel:
            return {}
        return _trim(self._held.tables[self.controls["panel"]]) | {"asked": self.controls}

    def stored_state(self) -> str | None:
        return None if self.needs_kernel else super().stored_state()

    def page_state(self) -> dict[str, Any]:
        tables, fixed = self._panels.tables, self.fixed
        if tables.size > MAX_SAVED_CELLS:
            raise ValueError(
                f"A saved page holds up to {MAX_SAVED_CELLS:,} cells, and this heatmap has "
                f"{tables.size:,}. To save the start of the text, pass "
                f"max_tokens={math.isqrt(MAX_SAVED_CELLS // len(tables))}."
            )
        if self.needs_kernel:
            fixed = fixed | {"zipped": [_zip(t, tables.size <= MAX_EXACT_CELLS) for t in tables]}
        return super().page_state() | {"fixed": fixed, "reply": {"description": self.describe()}}

    def describe(self) -> str:
        fixed = self.fixed
        front = "".join(f"{len(axis['labels'])} × {axis['name']}, " for axis in fixed["axes"])
        sides = [
            f"{len(labels)} {side} ({name}: {' '.join(labels[:12])}{' …' * (len(labels) > 12)})"
            for side, name in zip(("rows", "columns"), fixed["names"])
            for labels in [fixed[side]]
        ]
        return f"Heatmap. {fixed['title']}{': ' * bool(fixed['title'])}{front}{', '.join(sides)}"

    def save(
        self,
        path: str | os.PathLike[str],
        *,
        overwrite: bool = False,
        max_tokens: int | None = None,
    ) -> Path:
        """Write .html, .png, .svg or .pdf; with `max_tokens`, of the start of the text only."""
        if max_tokens is None:
            return super().save(path, overwrite=overwrite)
        if max_tokens < 1:
            raise ValueError(f"max_tokens must be 1 or more, not {max_tokens}.")
        whole = torch.from_numpy(self._panels.tables).view(self._panels.shape)
        start = Panels(whole[..., :max_tokens, :max_tokens], None, guess_mask=False)
        start.boolean = self._panels.boolean
        labels = self.fixed | {side: self.fixed[side][:max_tokens] for side in ("rows", "columns")}
        view = Heatmap(start, labels, self.fixed["limit"])
        view.set(**self.controls)
        return view.save(path, overwrite=overwrite)

    def draw(self) -> Sketch:
        if self._held is None:
            return below(LET_GO)
        fixed, count = self.fixed, len(self._panels)
        body = self._draw_overview() if count > 4 else self._draw_tables(range(count), least=0)
        notes = [line for note in fixed["notes"] for line in textwrap.wrap(note, 70)]
        return below(fixed["title"], body, legend(fixed, hatched=count <= 4), *notes, gap=8)

    def as_figure(self) -> Figure:
        """Paper has no pointer to read a cell with, so it labels more tables and more tokens."""
        count, tokens = len(self._panels), max(self._panels.shape[-2:])
        panels = range(count) if count <= 16 else [self.controls["panel"]]
        body = self._draw_tables(panels, least=12 if tokens**2 * len(panels) <= 80**2 else 0)
        if count > 16:
            body = beside(self._draw_overview(), body)
        return below(self.fixed["title"], body, legend(self.fixed, hatched=True)).figure()

    def _draw_tables(self, panels: Sequence[int], least: int) -> Sketch:
        """With cells of at least `least` pixels."""
        rows, columns, count = self.fixed["rows"], self.fixed["columns"], len(panels)
        across = count if count < 4 else math.ceil(math.sqrt(count))
        room = min(520, 620 / across) / len(columns), 420 / math.ceil(count / across) / len(rows)
        cell = max(least, min(42, *room))
        style = {"limit": self.fixed["limit"], "names": self.fixed["names"]}
        tables = [
            grid(self._panels.tables[k], rows, columns, cell, title=self._panel_name(k), **style)
            for k in panels
        ]
        lines = [beside(*tables[k : k + across]) for k in range(0, count, across)]
        return lines[0] if len(lines) == 1 else below(*lines)

    def _draw_overview(self) -> Sketch:
        """All the thumbnails as one image, with lines between them."""
        *outer, inner = self.fixed["axes"]
        thumbs, across = self._panels.thumbs, len(inner["labels"])
        down, (tall, wide) = len(thumbs) // across, thumbs.shape[1:]
        mosaic = thumbs.reshape(down, across, tall, wide).swapaxes(1, 2).reshape(down * tall, -1)
        side = min(110, 680 // across, (780 if down > 16 else 420) // down)
        step = tuple(max(1, side // size) * size for size in (wide, tall))
        width, height = across * step[0], down * step[1]
        sketch = Sketch()
        shares = np.where(mosaic == -math.inf, 0, mosaic)  # hatching would be noise here
        sketch.paste(shaded(shares / self.fixed["limit"], width, height), 0, 0)
        for k in range(across + 1):
            sketch.box(k * step[0], 0, 1, height, GREY)
        for k in range(down + 1):
            sketch.box(0, k * step[1], width, 1, GREY)
        rows, name = (outer[0]["labels"], outer[0]["name"]) if outer else ([], "")
        size = (width, height)
        label_sides(sketch, rows, inner["labels"], (step[0], step[1]), size, (name, inner["name"]))
        return sketch

    def _panel_name(self, panel: int) -> str:
        axes = self.fixed["axes"]
        indices = np.unravel_index(panel, self._panels.shape[:-2])
        pairs = [(axis["name"], axis["labels"][i]) for axis, i in zip(axes, indices)]
        return ", ".join(f"{name}{':' * (not label.isdigit())} {label}" for name, label in pairs)


def _label_sides(
    weights: Any, shape: Sequence[int], tokens: Any, key_tokens: Any, generated: bool
) -> tuple[list[str], list[str]]:
    num_rows, num_columns = shape
    if generated and tokens is not None and len(tokens) == num_rows + 1:
        tokens = tokens[:-1]  # the last token was never fed back in, so it has no row
    if tokens is None or num_rows != num_columns:
        tokens, key_tokens = own_labels(weights, tokens, key_tokens)
    rows = as_labels(tokens, num_rows, "tokens", "rows (queries)")
    if key_tokens is not None or tokens is None:
        return rows, as_labels(key_tokens, num_columns, "key_tokens", "columns (keys)")
    if num_rows != num_columns:
        raise ValueError(
            f"weights has {num_rows} rows and {num_columns} columns, so tokens cannot label "
            f"both. Pass key_tokens= with {num_columns} labels."
        )
    return rows, rows


def _zip(table: np.ndarray, exact: bool) -> str:
    """Each number's four bytes, like with like, or if not `exact` three: five digits or so."""
    bits = table.view(np.uint32).ravel()
    planes = (bits if exact else bits + 0x80).astype("<u4").view(np.uint8).reshape(-1, 4).T
    return as_base64(zlib.compress(planes[0 if exact else 1 :].tobytes(), level=1))


def _trim(cells: np.ndarray) -> dict[str, Any]:
    """A table without the zeros or masked cells that end its rows: half of a causal one."""
    masked = cells[0, -1] == -math.inf
    differs = cells != (-math.inf if masked else 0)
    lengths = (cells.shape[1] - differs[:, ::-1].argmax(axis=1)).tolist()
    kept = b"".join(row[:length].tobytes() for row, length in zip(cells, lengths))
    return {"values": kept, "lengths": lengths, "rest": "masked" if masked else "zero"}


def _check_size(data: Tensor) -> None:
    shape = tuple(data.shape)
    if not 2 <= data.ndim <= 4:
        cure = "Pick one sentence: weights[0], or weights[:, 0] if the layers come first."
        cure = "For one row, pass weights[None]." if data.ndim < 2 else cure
        raise ValueError(
            f"weights must be (queries, keys) with up to two axes in front, not {shape}. {cure}"
        )
    panels = math.prod(shape[:-2])
    if max(shape[-2:]) > MAX_TOKENS or panels > MAX_PANELS or data.numel() > MAX_CELLS:
        raise ValueError(
            f"{shape} is too large: a heatmap takes up to {MAX_TOKENS:,} tokens a side, "
            f"{MAX_PANELS:,} matrices and {MAX_CELLS:,} cells. Slice first: weights[5:6] for one "
            "layer, or weights[..., :512, :512] with tokens[:512] and any allowed[..., :512, :512]."
        )


def _name_axes(axes: Any, sizes: Sequence[int], layers: list[int] | None) -> list[dict[str, Any]]:
    if axes is None:
        axes = [f"axis {i} =" for i in range(len(sizes))]
    names = [axes] if isinstance(axes, str) else list(axes)
    if len(names) != len(sizes):
        raise ValueError(
            f"axes has {len(names)} names, but weights has {len(sizes)} axes in front of "
            "(queries, keys). Name just those, as in axes=('head',) or axes=('layer', 'head')."
        )
    given = dict(axes) if isinstance(axes, Mapping) else {}
    if layers and given.get(names[0]) is None:
        given[names[0]] = layers
    return [
        {"name": one_line(name), "labels": as_labels(given.get(name), size, name, "matrices")}
        for name, size in zip(names, sizes)
    ]
