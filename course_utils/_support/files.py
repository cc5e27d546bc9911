"""Writing a file whole or not at all, and telling and naming its earlier versions."""

import hashlib
import os
import re
import time
import uuid
from pathlib import Path

OLD_VERSIONS = "old-versions"  # the subfolder that keeps whatever a command replaces
NOTICE = "UPDATE_WAITING.ipynb"
SPARE = re.compile(r"\.(new|backup)-\d+(?=\.\w+$)")  # version 0.1 put such files beside a lesson
RETRY_SECONDS = (0.05, 0.1, 0.2, 0.4, 0.8, 1.6)


def digest(content: str | bytes, digits: int = 64) -> str:
    """The start of its SHA-256. Learners' folders hold these, so it must never change."""
    data = content.encode(errors="replace") if isinstance(content, str) else content
    return hashlib.sha256(data).hexdigest()[:digits]


def atomic_write(file: Path, content: bytes) -> None:
    partial = file.with_name(f".attention-course-{uuid.uuid4().hex[:8]}.part")
    try:
        with partial.open("xb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        for pause in RETRY_SECONDS:
            try:
                return os.replace(partial, file)
            except PermissionError:  # on Windows, while a scanner or sync client holds either file
                time.sleep(pause)
        os.replace(partial, file)
    finally:
        partial.unlink(missing_ok=True)


def unused_name(file: Path, label: str) -> Path:
    """lesson.ipynb -> lesson.label-1.ipynb, or -2, or the first number that is free."""
    number = 1
    while (candidate := file.with_name(f"{file.stem}.{label}-{number}{file.suffix}")).exists():
        number += 1
    return candidate


def is_ignored(file: Path) -> bool:
    """No part of the course: hidden, a notice, old versions, or a version put beside a lesson."""
    special = (OLD_VERSIONS, NOTICE, "__pycache__")
    return file.name.startswith(".") or file.name in special or bool(SPARE.search(file.name))
