"""The core lessons as a learner treats them: change a number, and run cells again."""

import pytest

from tests.notebooks.lessons import chosen, code_cells
from tests.notebooks.sitting import Sitting
from tests.notebooks.test_committed import prose

pytestmark = pytest.mark.slow


def test_00_shows_progress_in_a_fresh_kernel():
    (cell,) = (c for c in code_cells(*chosen(["00"])) if "show_progress()" in c.source)
    names = {}
    exec(cell.source, names)
    assert "You have passed 0 of" in names["show_progress"]()


@pytest.mark.parametrize(
    ("lesson_number", "old"), [("04", '("The fat cat sat on the mat")'), ("05", "wish(SENTENCE)")]
)
def test_another_sentence_is_refused_before_it_can_label_old_numbers(lesson_number, old):
    lesson = Sitting(lesson_number)
    lesson.run()
    before = lesson["tokens, X.tolist()"]
    seven_words = old.partition("(")[0] + '("a fat dog slept under the tree")'
    with pytest.raises(ValueError, match="only for 'The fat cat sat on the mat'"):
        lesson.change(old, seven_words)
    assert lesson["tokens, X.tolist()"] == before


def test_02_keeps_its_named_words_under_another_sentence():
    lesson = Sitting("02")
    lesson.edit('"The fat cat sat on the mat"', '"a dog ran"')
    lesson.run()
    assert lesson["cat.tolist(), with_cat.tolist()"] == ([2, 1, 0, 0], [0, 7, 3])


@pytest.fixture(scope="module")
def trained_06():
    lesson = Sitting("06")
    lesson.run(until="replay_view(")
    return lesson


def retype(lesson, sentence):
    """Put a sentence into the replay's cell, and run that cell alone."""
    (cell,) = (source for source in lesson.sources if "replay_view(" in source)
    exec(cell.replace("the old fox hid by box it", sentence), lesson.names)


@pytest.mark.parametrize(
    ("sentence", "animal"),
    [("the old box hid by owl it", 5), ("Hen sat it", 0), ("the big red fat old cow hid by it", 5)],
)
def test_06_replays_the_sentence_that_is_typed(trained_06, sentence, animal):
    retype(trained_06, sentence)
    assert trained_06["tokens"] == sentence.lower().split()
    assert trained_06["frames[steps]"][-1, animal] > 0.9 > 0.5 > trained_06["frames[0]"].max()


@pytest.mark.parametrize("sentence", ["the old wolf hid by box it", ""])
def test_06_lists_the_words_that_it_knows(trained_06, sentence):
    with pytest.raises(AssertionError, match="use only these words: cat, dog, fox"):
        retype(trained_06, sentence)


def test_06_repeats_its_four_steps(trained_06):
    for _ in range(2):
        assert trained_06.change("lr=1)", "lr=1)").startswith("loss 0.34, weight on fox 0.64\n")


def test_07_takes_a_shorter_sentence():
    lesson = Sitting("07")
    lesson.edit(', "mat": -1}', "}")
    lesson.run(until="blend_view(")
    assert lesson["tokens"] == ["fat", "cat", "sat"]


@pytest.mark.parametrize(
    ("lesson_number", "until", "written"),
    [
        ("03", "parts = ", r"\frac{{{powers[2]:.2f}}}{{{powers.sum():.2f}}} = {weights[2]:.2f}"),
        (
            "04",
            "context = ",
            "fat     + {weights[2, 1]:.3f}  ×    1\ncat     + {weights[2, 2]:.3f}",
        ),
        ("04", "context = ", "{weights[2, 6]:.3f}  ×   -1    = {context[2, 0]:.2f}"),
        ("04", "context = ", '"cat" {weights[1, 2]:.2f} and gets back {weights[2, 1]:.2f}'),
        ("06", "nudged = ", "0.500       {nudged.softmax(0)[0]:.3f}"),
        ("06", "nudged = ", "0.622       {toy_logits(nudged).softmax(0)[0]:.3f}"),
        ("06", "nudged = ", "({toy_loss(nudged):.3f} - {toy_loss(0 * nudged):.3f}) / 0.1"),
        ("06", "by_hand = ", "-log({some_logits.softmax(0)[0]:.3f}) = {by_hand:.2f}"),
        ("07", "def variance", "0.2689 → {torch.tensor([0.01, 1]).softmax(0)[0]:.4f}"),
        ("07", "def variance", "0.0000454 → {torch.tensor([0.01, 10]).softmax(0)[0]:.7f}"),
        ("08", "renormalised = ", "{zeroed[1, 1]:.2f}, 0, 0, 0, 0, 0] / {zeroed[1].sum():.2f}"),
        ("09", "in_batch, _", "[1, 3, 0] / √4 = [0.5, {short[0] @ short[1] / 2:.1f}, 0]"),
        ("09", "in_batch, _", "4.48 + 1)\n       = {attend(*[short] * 3)[1][0, 1]:.2f}"),
        ("09", "in_batch, _", "4.48 + 1 + 1 + 1)\n       = {attend(x, x, x)[1][1, 0, 1]:.2f}"),
        ("10", "written = ", "=        [0, {written[1]:.2f}, {written[2]:.2f}, 0]"),
        ("10b", "def layer", "2.72 / (2.72 + 3) = {torch.eye(4)[0].softmax(0)[0]:.2f}"),
    ],
)
def test_a_calculation_that_is_written_out_is_what_the_code_gives(lesson_number, until, written):
    lesson = Sitting(lesson_number)
    lesson.run(until)
    assert lesson[f"f{written!r}"] in prose(*chosen([lesson_number]))


def test_01_lists_the_words_that_it_knows():
    lesson = Sitting("01")
    lesson.edit('"The fat cat sat on the mat"', '"The fat cat sat on the sofa"')
    with pytest.raises(AssertionError, match="use only these words: the, fat, cat"):
        lesson.run()


@pytest.mark.parametrize(
    ("lesson_number", "old", "new", "until", "expression", "expected"),
    [
        ("02", "[3.0, 1.0]", "[-3.0, 1.0]", None, "torch.dot(a, b)", 0),
        ("03", "query = X[2]", "query = X[6]", None, "weights.argmax()", 6),
        ("04b", "[[1.0, 1.0], [-1.0", "[[3.0, 0.5], [-1.0", None, "(cat @ W)[0]", 5),
        ("05", "[[2.0, 0], [1, 0]", "[[2.0, 0], [0, 3]", None, "weights[3].argmax()", 6),
        ("06b", "target = values[-1]", "target = values[2]", None, "target[0]", 1),
        ("07", "256, 1024], 8", "512], 5", "largest = {", "scores[512].shape[1]", 5),
        ("08", "embed(SENTENCE)", 'embed("A dog ran under a tree")', "moved = ", "len(allowed)", 6),
        ("08b", "= 16, 8, 32", "= 10, 5, 16", None, "loss < 0.1", True),
        ("09", '"fat dog slept"', '"dog slept"', "position_ids = ", "position_ids[1, -1]", 1),
        ("10b", '"the", "mat"]', '"the", "mat", "dog"]', "def accuracy", "vocab_size", 8),
        ("11", "= 2, 5, 3, 4", "= 3, 6, 2, 5", None, "by_split.shape[-1]", 10),
    ],
)
def test_the_obvious_change_runs_on(lesson_number, old, new, until, expression, expected):
    lesson = Sitting(lesson_number)
    lesson.edit(old, new)
    lesson.run(until)
    assert lesson[expression] == expected
