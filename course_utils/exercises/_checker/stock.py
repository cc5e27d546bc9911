"""Recognising an exercise's task and starter code as the course gave them, in any release.

The lessons cannot tell, since people work in them. So fingerprints.json holds what was given.
"""

import json
import re
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from course_utils._support.files import digest
from course_utils._support.lessons import CHECK
from course_utils._support.statements import DEFINITIONS, statements_in
from course_utils.exercises._checker.declare import find

Cell = Mapping[str, Any]
FINGERPRINTS = Path(__file__).with_name("fingerprints.json")


def usual_name(exercise: str, source: str = "") -> str:
    """The name that `source` last hands to check(); failing that, the one that the lesson does."""
    calls = CHECK.findall(f"{find(exercise).starter}\n{source}")
    checked = [answer for name, answer in calls if name == exercise and answer]
    return checked[-1] if checked else find(exercise).solution.__name__


def text_digest(text: str) -> str:
    return digest(text.strip(), 10)


def fingerprint(exercise: str, cell: Cell) -> str:
    """Of a Markdown cell's words, less headings; or of what a code cell defines."""
    usual = usual_name(exercise)
    parts = re.sub(r"(?m)^#.*", "", "".join(cell["source"])).split()
    if cell["cell_type"] == "code":
        parts = [
            s.code
            for s in statements_in([cell])
            if usual in s.binds | s.changes or isinstance(s.node, (*DEFINITIONS, SyntaxError))
        ]
    return text_digest(" ".join([cell["cell_type"], *parts]))


def task_above(cells: Sequence[Cell], index: int) -> Cell | None:
    return next((cell for cell in cells[:index][::-1] if cell["cell_type"] == "markdown"), None)


@cache
def known(exercise: str) -> list[str]:
    return json.loads(FINGERPRINTS.read_bytes()).get(exercise, "").split()


def is_stock(exercise: str, cell: Cell) -> bool:
    return fingerprint(exercise, cell) in known(exercise)
