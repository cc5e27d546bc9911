"""Lessons 15 and 15b as a learner treats them: do each "Try this", and check what the text says."""

import pytest
import torch

from tests.notebooks.sitting import Sitting

pytestmark = [pytest.mark.slow, pytest.mark.download]


def test_15_sampling_browsing_and_ablating_again(tmp_path):
    lesson = Sitting("15")
    lesson.run(until="mine = my_answer")
    lesson.edit('"Attention is all you"', '"My favourite food is"')
    first = lesson.change("temperature=0)", "temperature=0.8)")
    assert "✗" not in first and first != lesson.change("temperature=0.8)", "temperature=0.8)")

    stock = '"The cat sat on the mat because it was tired"'
    for sentence in (stock, '"Rain fell on the old roof all through the night"'):
        lesson.change(stock, sentence)
        weights = lesson["seen.weights"]
        assert weights.diagonal(-1, -2, -1).mean(-1).max() > 0.9
        assert weights.diagonal(0, -2, -1).mean(-1).max() > 0.9
        assert weights[6:, :, 1:, 0].mean(-1).median() > 0.6
        lesson.change("lengths = torch", "lengths = torch")
    assert lesson["seen"].save(tmp_path / "gpt2-heads.html", overwrite=True).stat().st_size

    lesson.change("def repeated_tokens", "def repeated_tokens", until="ids, count = ")
    assert set(lesson["best_heads(induction, 4)"]) == {(5, 1), (5, 5), (6, 9), (7, 10)}
    before = lesson["ablated"]
    lesson.change("ids, count = ", "ids, count = ")
    assert before != lesson["ablated"] > lesson["whole"] + 3


@pytest.fixture(scope="module")
def lesson():
    lesson = Sitting("15b", solved=True)
    lesson.run()
    return lesson


def test_15b_the_weight_is_made_as_it_is_written_out(lesson):
    layer = lesson['look_inside("The dog chased the cats because it").layers[4]']
    scores = layer.keys[3] @ layer.queries[3, -1]
    powers = (scores / 8).exp()
    assert (scores < 0).sum() == 7
    steps = [scores[2], scores[2] / 8, powers[2], powers.sum(), powers[2] / powers.sum()]
    assert [f"{step:.2f}" for step in steps] == ["5.18", "0.65", "1.91", "2.39", "0.80"]
    assert lesson["shares[10, 10]"] == pytest.approx(0.58, abs=0.005)


def test_15b_the_head_lets_go_of_a_noun_of_the_wrong_number(lesson):
    lesson.edit('look_inside("The dog chased', 'look_inside("The dogs chased')
    lesson.edit('key="dog"', 'key="dogs"')
    lesson.change('rank_heads("it", "dog"', 'rank_heads("it", "dogs"', until='key="dogs"')
    assert lesson['seen.rank_heads("it", "dogs", top=None)[4, 3]'] < 0.4


def test_15b_the_exercise_gives_the_lessons_numbers(lesson):
    context = lesson["look_inside(PROMPT).layers[9].context[:, -1]"]
    w_out = lesson["through_norm(model.blocks[9].attention.out_proj.weight.T, whole)"]
    shares = lesson["head_attributions"](context, w_out, lesson["towards_mary"])
    torch.testing.assert_close(shares, lesson["shares[9]"])


def test_15b_the_head_that_looks_most_writes_least(lesson):
    on_mary = lesson['look_inside(PROMPT).rank_heads(-1, "Mary", top=1)']
    assert on_mary == {(10, 7): pytest.approx(0.82, abs=0.01)}
    assert lesson["shares[10, 7]"] == lesson["shares.min()"] == pytest.approx(-2.25, abs=0.01)


def test_15b_explaining_the_two_suggested_choices(lesson):
    def explained(text, other_text, *choice):
        best = lesson["explain"](text, *choice)
        heads = lesson["attributions"](text, *choice).sum()
        patched = lesson["patched_difference"](best, text, other_text, *choice)
        return lesson["logit_difference"](text, *choice), heads, patched

    texts = "My sister was late because", "My brother was late because"
    whole, heads, patched = explained(*texts, " she", " he")
    assert heads > whole > 0 > patched
    texts = (f"The dog chased the cats because {pronoun}" for pronoun in ("it", "they"))
    whole, heads, _ = explained(*texts, " was", " were")
    assert whole > 4 * heads
    with pytest.raises(AssertionError, match="is 3 tokens"):
        lesson["explain"]("a", " fattest", " cat")


def test_15b_patched_heads_write_for_the_rival(lesson):
    for_word, for_rival = (
        lesson[f"attributions({text}, *choice)"][tuple(zip(*lesson["top_three"]))].sum()
        for text in ("mine", "opposite")
    )
    patched = lesson["patched_difference(top_three, mine, opposite, *choice)"]
    assert lesson["logit_difference(mine, *choice)"] - patched > 1.5 * for_word > 0 > for_rival


def test_15b_a_patch_comes_off_after_an_error(lesson):
    with pytest.raises(AssertionError, match="is 3 tokens"):
        lesson['patched_difference(writers, PROMPT, OTHER, " fattest", " cat")']
    assert lesson["logit_difference(PROMPT, *NAMES)"] == pytest.approx(3.36, abs=0.01)


def test_15b_going_back_leaves_the_model_whole(lesson):
    lesson.go_back()
    assert lesson["logit_difference(PROMPT, *NAMES)"] == pytest.approx(3.36, abs=0.01)
