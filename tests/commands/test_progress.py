import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch

from course_utils import check, show_progress
from course_utils._support.lessons import PROGRESS
from course_utils.exercises._checker.progress import record_pass
from course_utils.exercises._checker.records import FOLDER
from tests.commands.helpers import python_without_privileges

FILE = Path(PROGRESS)


@pytest.fixture(autouse=True)
def mine(course, command, monkeypatch, tmp_path):
    command("start", "mine", "--no-launch")
    monkeypatch.chdir("mine")
    monkeypatch.delenv("COURSE_PROGRESS")
    return tmp_path / "mine"


def pass_one():
    assert check("right_angle", torch.tensor([1.0, -3.0])).passed


def test_only_passes_are_recorded_and_a_later_failure_takes_none_away():
    assert not check("right_angle", torch.ones(2)).passed
    assert not FILE.exists()
    pass_one()
    assert check("dot_by_loop", lambda a, b: sum(x * y for x, y in zip(a, b))).passed
    assert not check("right_angle", torch.ones(2)).passed
    assert json.loads(FILE.read_text()) == {"format": 1, "passed": ["dot_by_loop", "right_angle"]}
    lines = show_progress().replace("\u00a0", " ").splitlines()
    assert "passed 2 of" in lines[0] and "and 2 of the core's" in lines[0]
    core = " ".join(lines[: lines.index("Extra practice, and the shelf:")])
    assert "qkv_attention" in core and "mat_finds_on" not in core
    [lesson] = [line for line in lines if line.startswith("02")]
    assert "✓ right_angle" in lesson and "○ outscore_cat" in lesson


def test_progress_survives_start_and_reset(command):
    pass_one()
    command("start", "--no-launch")
    command("reset", 0)
    assert "passed 1 of" in show_progress()


def test_a_subfolder_shares_the_file_and_elsewhere_there_is_none(mine, monkeypatch):
    monkeypatch.chdir(mine.parent)
    pass_one()
    assert list(mine.parent.rglob(PROGRESS)) == []
    (mine / "scratch").mkdir()
    monkeypatch.chdir(mine / "scratch")
    pass_one()
    assert list(mine.parent.rglob(PROGRESS)) == [mine / PROGRESS]


def test_it_can_be_turned_off(monkeypatch):
    monkeypatch.setenv("COURSE_PROGRESS", "off")
    pass_one()
    assert not FILE.exists() and not Path(FOLDER).exists()


@pytest.mark.parametrize("damage", [b"", b"\xff\xfe", b"[1]", b'{"format": 1, "passed": [[]]}'])
def test_a_damaged_file_is_set_aside(mine, damage):
    FILE.write_bytes(damage)
    assert "damaged" in show_progress()
    pass_one()
    assert "passed 1 of" in show_progress()
    assert [file.read_bytes() for file in mine.glob("*.damaged-*")] == [damage]


def test_a_file_from_a_newer_course_is_not_touched():
    FILE.write_text('{"format": 2, "passed": {}}')
    before = FILE.read_bytes()
    pass_one()
    assert "Upgrade" in show_progress()
    assert FILE.read_bytes() == before


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
@pytest.mark.slow
def test_an_unwritable_folder_does_not_break_check(mine):
    code = "from course_utils import *; print(check('right_angle', [1, -3]), show_progress())"
    mine.chmod(0o555)
    run = python_without_privileges("-c", code)
    mine.chmod(0o755)
    assert "right_angle: passed" in run.stdout and "read-only" in run.stdout, run.stderr
    assert not FILE.exists()


def test_passes_recorded_at_the_same_time_are_all_kept():
    names = [f"exercise_{number}" for number in range(24)]
    with ThreadPoolExecutor(8) as pool:  # each takes the lock for itself, as a kernel does
        list(pool.map(record_pass, names))
    assert json.loads(FILE.read_text())["passed"] == sorted(names)
