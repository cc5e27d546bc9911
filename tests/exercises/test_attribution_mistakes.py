"""Wrong answers, and right ones in other styles, for the exercise of lesson 15b."""

import pytest

from course_utils import check
from tests.exercises.learner import answer

SHARES = "def f(c, w, d):\n    h, n = c.shape\n    return {}"
RIGHT = [
    ("head_attributions", SHARES.format("torch.einsum('hn,hnd,d->h', c, w.view(h, n, -1), d)")),
    ("head_attributions", SHARES.format("(c * (w @ d).view(h, n)).sum(1)")),
    (
        "head_attributions",
        SHARES.format("torch.tensor([c[i] @ w[i * n : i * n + n] @ d for i in range(h)])"),
    ),
]
WRONG = {
    ("head_attributions", "heads_added_up"): SHARES.format("c.view(-1) @ (w @ d)"),
    ("head_attributions", "not_dotted"): SHARES.format(
        "torch.einsum('hn,hnd->hd', c, w.view(h, n, -1))"
    ),
    ("head_attributions", "same_rows_for_every_head"): SHARES.format("c @ w[:n] @ d"),
    ("head_attributions", "rows_dealt_in_turn"): SHARES.format(
        "torch.stack([c[i] @ w[i::h] @ d for i in range(h)])"
    ),
}


@pytest.mark.parametrize(("name", "code"), RIGHT)
def test_another_style_passes(name, code):
    result = check(name, answer(code))
    assert result.passed, result.message


@pytest.mark.parametrize(("name", "id"), WRONG)
def test_a_wrong_answer_gets_its_own_diagnosis(name, id):
    assert check(name, answer(WRONG[name, id])).mistakes == (id,)
