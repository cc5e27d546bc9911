"""What must be true of the notebooks as they lie in the repository."""

import ast
import re
import symtable
from collections import Counter
from urllib.parse import unquote

import nbformat
import pytest

from course_utils.exercises._checker.declare import all_exercises
from tests.notebooks.lessons import (
    CORE,
    FOLDER,
    LESSONS,
    chosen,
    code_cells,
    needs_an_answer,
    number,
    read,
)

each_lesson = pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)
DOCUMENTS = [FOLDER.parent / "README.md", *FOLDER.glob("*.md"), *FOLDER.parent.glob("docs/*.md")]


def prose(path):
    if path.suffix == ".md":
        return path.read_text(encoding="utf-8")
    return "\n\n".join(cell.source for cell in read(path).cells if cell.cell_type == "markdown")


def exercises_of(path):
    return [e for e in all_exercises().values() if e.lesson == number(path)]


def test_the_lessons_are_numbered_without_gaps():
    assert sorted(FOLDER.glob("*.ipynb")) == LESSONS
    main_line = [int(number(path)) for path in LESSONS if number(path).isdigit()]
    assert main_line == list(range(len(main_line)))


@each_lesson
def test_was_run_in_order_without_errors(path):
    nbformat.validate(read(path))
    cells = code_cells(path)
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    for output in (output for cell in cells for output in cell.outputs):
        assert output.output_type != "error" and output.get("name") != "stderr"


@each_lesson
def test_carries_no_widget_state_and_is_small(path):
    assert "widgets" not in read(path).metadata
    assert "vnd.jupyter.widget" not in path.read_text(encoding="utf-8")
    assert path.stat().st_size <= 1_500_000


@each_lesson
def test_every_view_has_a_picture_and_a_text_alternative(path):
    for output in (output for cell in code_cells(path) for output in cell.outputs):
        if "attention_course" in output.get("metadata", {}):
            assert output.data["image/png"] and len(output.data["text/plain"]) > 20


@each_lesson
def test_no_cell_is_exempt_from_nbval(path):
    for cell in code_cells(path):
        marks = cell.source + " ".join(cell.metadata.get("tags", []))
        assert not re.search("nbval|raises.exception|PYTEST_VALIDATE", marks, re.IGNORECASE)


@pytest.mark.parametrize("path", LESSONS + DOCUMENTS, ids=lambda path: path.name)
def test_no_link_is_broken(path):
    text = re.sub(r"```.*?```|`[^`\n]*`", "", prose(path), flags=re.DOTALL)
    for target in re.findall(r"\]\((?!https://)([^)]+)\)", text):
        name, _, anchor = target.partition("#")
        file = path.parent / name if name else path
        assert file.exists(), target
        if path.parent == FOLDER:
            assert FOLDER in file.resolve().parents, "a learner's copy holds only this folder"
        if anchor:
            headings = re.findall(r"^#+ (.*)", prose(file), re.MULTILINE)
            if file.parent != FOLDER:  # GitHub's anchors; those of JupyterLab keep every character
                headings = [re.sub(r"[^\w -]", "", heading).lower() for heading in headings]
            assert unquote(anchor) in [heading.replace(" ", "-") for heading in headings], target


@each_lesson
def test_opens_and_closes_like_a_lesson(path):
    sources = [cell.source for cell in read(path).cells]
    assert "?**" in sources[0] and re.search(r"About \d+ minutes", sources[0])
    (end,) = (i for i, source in enumerate(sources) if "## Check yourself" in source)
    assert "(cheat_sheet.md)" in sources[end]
    if path in CORE[:-1]:
        assert f"({CORE[CORE.index(path) + 1].name})" in sources[end]
    else:
        assert "(00_start_here.ipynb#The-shelf)" in sources[end]
    if sources[end + 1 :]:
        assert sources[end + 1].startswith(("## Extra practice", "## The shelf"))


@each_lesson
def test_a_prediction_is_folded_and_first_shows_alone_on_its_slide(path):
    cells = read(path).cells
    predictions = [pair for pair in zip(cells, cells[1:]) if "**Predict.**" in pair[0].source]
    assert predictions
    for cell, answer in predictions:
        assert "</summary>\n\n" in cell.source and cell.metadata.slideshow.slide_type == "slide"
        assert answer.metadata.slideshow.slide_type in ("slide", "fragment")


def exercises_in(path):
    """Those that have a cell in the lesson, which for the evening are other lessons'."""
    cells = [cell for cell in code_cells(path) if "exercise" in cell.metadata]
    return [all_exercises()[cell.metadata.exercise] for cell in cells]


@each_lesson
def test_names_the_same_exercises_as_the_package(path):
    cells, text = read(path).cells, prose(path)
    places = [i for i, cell in enumerate(cells) if "exercise" in cell.metadata]
    assert [e for e in exercises_in(path) if e.lesson == number(path)] == exercises_of(path)
    assert sum(cell.source.count('check("') for cell in code_cells(path)) == len(places)
    for i, exercise in zip(places, exercises_in(path)):
        assert cells[i].source.endswith(f'check("{exercise.name}", {exercise.solution.__name__})')
        assert "not tried yet" in cells[i].outputs[0].data["text/plain"]
        if number(path) != "13b":  # which gives no prompts
            assert re.search(r"\(\d+ min\)", cells[i - 1].source)
    for exercise in exercises_of(path):
        assert f"## {exercise.section}\n" in text + "\n"


def test_there_are_enough_exercises():
    assert sum(len(exercises_of(path)) for path in CORE) >= 30
    assert all(exercises_in(path) for path in LESSONS[1:])


@each_lesson
def test_no_lesson_cell_depends_on_an_answer(path):
    theirs = {exercise.solution.__name__ for exercise in exercises_in(path)}
    for cell in code_cells(path):
        if not needs_an_answer(cell):
            nodes = list(ast.walk(ast.parse(cell.source)))
            assert not theirs & {getattr(n, "id", None) or getattr(n, "name", None) for n in nodes}


@each_lesson
def test_no_cell_asks_for_chores(path):
    for cell in code_cells(path):
        assert "noqa" not in cell.source and "delete this line" not in cell.source


@each_lesson
def test_a_folded_cell_says_what_it_holds(path):
    for cell in code_cells(path):
        folded = cell.metadata.get("jupyter", {}).get("source_hidden", False)
        assert folded == cell.source.startswith("# Our version.")


def global_names(source):
    """The names that a cell sets, and those of the notebook that it uses."""
    top = symtable.symtable(source, "cell", "exec")
    sets = {symbol.get_name() for symbol in top.get_symbols() if symbol.is_assigned()}
    uses, scopes = set(), [top]
    for scope in scopes:
        scopes += scope.get_children()
        uses |= {s.get_name() for s in scope.get_symbols() if s.is_referenced() and s.is_global()}
    return sets, uses


@each_lesson
def test_a_name_that_cells_share_is_set_in_one_cell(path):
    """Otherwise going back to a cell would silently give it another meaning."""
    cells = [global_names(cell.source) for cell in code_cells(path)]
    times_set = Counter(name for sets, _ in cells for name in sets)
    shared = {name for sets, uses in cells for name in uses - sets}
    assert {name for name in shared if times_set[name] > 1} == set()


def minutes(path):
    return int(re.search(r"About (\d+) minutes", read(path).cells[0].source)[1])


@pytest.mark.parametrize("path", [LESSONS[0], DOCUMENTS[0]], ids=lambda path: path.name)
def test_the_routes_take_the_hours_that_their_lessons_state(path):
    (evening,) = chosen(["00b"])
    shelf = set(LESSONS) - {evening, *CORE}
    routes = {"The evening": [evening], "The core": CORE[1:], "The shelf": shelf}
    for name, lessons in routes.items():
        assert f"**{name}** | {round(sum(map(minutes, lessons)) / 30) / 2:g} hours" in prose(path)


def test_each_term_of_the_index_is_in_a_lesson_that_it_links():
    index = prose(FOLDER / "cheat_sheet.md").partition("## Index")[2]
    rows = re.findall(r"(?m)^\| (.+?) \|.*\| (\[.*) \|$", index)
    assert len(rows) > 50
    missing = []
    for terms, links in rows:
        lessons = chosen(re.findall(r"\[(\w+)\]", links))
        text = " ".join(cell.source for path in lessons for cell in read(path).cells).lower()
        missing += [term for term in terms.split(", ") if term.strip("`").lower() not in text]
    assert missing == []
