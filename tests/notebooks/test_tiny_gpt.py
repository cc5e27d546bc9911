"""The changes that a learner is asked to try in lesson 14, made as they are worded."""

import re

import pytest

from tests.notebooks.lessons import FOLDER, chosen, read
from tests.notebooks.sitting import Sitting

pytestmark = pytest.mark.slow

PROMPT, LAST_CELL = "Owl hid in a box, so ", "last_rows = "
NAME = slice(8, 11)  # after the end of the story before


def lines_to_paste(lesson_number):
    prose = "\n".join(cell.source for cell in read(*chosen([lesson_number])).cells)
    (lines,) = re.findall(r"```python\n(.*?)```", prose, re.DOTALL)
    return lines


def perplexities(printed):
    return [float(number) for number in re.findall(r"perplexity ≈ ([\d.]+)", printed)]


def test_a_head_finds_the_name_wherever_it_is_needed(capsys):
    lesson = Sitting("14")
    lesson.run(until=LAST_CELL)
    first_layer, second_layer = lesson["seen[:, :, -1]"]
    assert first_layer[:, -8:].sum(dim=-1).mean() > 0.6
    assert second_layer[:, NAME].sum(dim=-1).max() > 0.5

    exec(lines_to_paste("15b"), lesson.names)
    without_each = [float(p) for p in re.findall(r"without \d\.\d: (.*)", capsys.readouterr().out)]
    assert lesson["characters.decode(best[None])"] == "O" and len(without_each) == 8
    assert min(without_each) < lesson["chance"] - 0.2
    looking = [(1, head) for head, row in enumerate(second_layer) if row[NAME].sum() > 0.5]
    with lesson["without_heads"](lesson["model"], looking):
        assert lesson["next_probabilities(model, owl)[best]"] < lesson["chance"] - 0.2

    lesson.change(PROMPT, "Fox hid in the old rug, so ")
    assert lesson["last_rows"][:, NAME].sum(dim=-1).max() > 0.5
    lesson.change("the old rug, so ", "the ol")
    assert lesson["generate(model, PROMPT, count=5)"] == "d rug"


def test_attention_lowers_the_perplexity_of_the_definitions(lesson_folder):
    lesson = Sitting("14")
    lesson.edit("text = stories(5000)", lines_to_paste("14"))
    with_attention, without = perplexities(lesson.run())
    assert with_attention < 0.75 * without


def test_a_text_of_ones_own_with_another_context_length(lesson_folder):
    book = (FOLDER / "cheat_sheet.md").read_text("utf-8") * 3
    with open("my_book.txt", "w", encoding="utf-8") as file:
        file.write(book)
    lesson = Sitting("14")
    own = lines_to_paste("14").splitlines()[0] + '\ntext = read_text("my_book.txt")'
    lesson.edit("text = stories(5000)", own)
    lesson.edit("\ncontext_length = 48", "\ncontext_length = 12")
    lesson.edit("2, 1000", "2, 60")
    lesson.edit("text_loss, steps=300", "text_loss, steps=5")

    assert len(perplexities(lesson.run())) == 2
    assert lesson["last_rows.shape"] == (8, 12)
