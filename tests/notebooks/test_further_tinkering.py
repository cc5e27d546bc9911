"""Lessons 12 to 21 as a learner treats them: change a number, do each "Try this", and go back."""

import json

import pytest
import torch
from PIL import Image
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention
from torch.utils.flop_counter import FlopCounterMode

from course_utils import attend
from course_utils.models import Block
from course_utils.models.hub import model_file
from tests.notebooks.sitting import Sitting

pytestmark = pytest.mark.slow


def test_12_counts_the_work_of_a_real_block():
    n, width = 40, 24
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        Block(width, 4)(torch.randn(1, n, width))
    multiplications = counter.get_total_flops() // 2  # it counts the additions too
    assert multiplications == 2 * n * n * width + 4 * n * width**2 + 8 * n * width**2


def test_13_the_loss_falls_as_the_diagonal_appears():
    lesson = Sitting("13")
    lesson.edit('word = "blacksmith"', 'word = "dumbwaiter"')
    lesson.run()
    history, distance = lesson["history"], (torch.arange(10)[:, None] - torch.arange(10)).abs()
    near = {step: w.flip(1)[distance <= 2].sum() / 10 for step, w in history.snapshots.items()}
    found = min(step for step, share in near.items() if share > 0.7)
    assert near[0] < 0.5 and history.final_loss < torch.tensor(history.losses[:found]).mean() / 3
    with pytest.raises(AssertionError, match="small letters"):
        lesson["alignment(attentive, 'Cat')"]


@pytest.mark.parametrize("length", [2, 200])
def test_16_with_another_prompt_length(length):
    lesson = Sitting("16")
    lesson.edit("prompt_len, new_tokens = 32, 100", f"prompt_len, new_tokens = {length}, 3")
    lesson.run()
    assert len(lesson["quick_tokens"]) == 3
    lesson.go_back()


def test_17_a_late_start_shows_only_rounding():
    lesson = Sitting("17")
    lesson.edit("start = 100\n", "start = 100_000\n")
    assert "from rounding" in lesson.run(until="start = 100_000")
    assert 1e-5 < lesson["(at_0 - later).abs().max()"] < 0.02


@pytest.mark.download
def test_17_with_other_sentences_and_sizes():
    lesson = Sitting("17")
    lesson.edit('embed("The fat cat sat on the mat")', 'embed("A dog ran")')
    lesson.edit("head_dim, base = 8, 10_000", "head_dim, base = 12, 100")
    lesson.edit("num_heads, num_kv_heads = 6, 2", "num_heads, num_kv_heads = 8, 4")
    lesson.run()
    assert lesson["band.shape"] == (3, 3)

    weights = lesson["seen.weights"]  # what its last "Try this" sends the reader to find
    assert (weights[0, 0] - weights[0, 1]).abs().max() > 0.1
    assert weights.diagonal(-1, -2, -1).mean(-1).max() > 0.7
    assert weights[..., 1:, 0].mean(-1).max() > 0.9
    lesson.change('inspect("The fat cat sat on the mat")', 'inspect("It rained all through May")')
    lesson.go_back()


def test_17b_a_window_helps_the_toy_only_at_about_the_training_length():
    lesson = Sitting("17b")
    lesson.run(until="test_window = train_len")
    at_the_end = "windowed['RoPE'][-train_len:].mean()"
    fitting = lesson[at_the_end]
    assert lesson["min(rise(windowed['learned']), rise(windowed['sinusoidal']))"] > 0.5
    lesson.change("test_window = train_len", "test_window = 2 * train_len")
    assert lesson[at_the_end] > fitting + 0.1
    lesson.change("test_window = 2 * train_len", "test_window = 2")
    assert lesson[at_the_end] > fitting + 0.05


def test_18_with_other_scores():
    lesson = Sitting("18")
    lesson.edit("scores = torch.tensor([1, 0, 2, 4, 1, 3])", "scores = torch.tensor([7, -2, 1])")
    lesson.run()

    assert lesson["(trace(arriving)[-1].diff() < 0).any()"]
    total = lesson["trace(arriving)[-1, -1]"]
    lesson.change("arriving = torch.tensor([1, 0, 2, 4,", "arriving = torch.tensor([4, 1, 0, 2,")
    assert lesson["(trace(arriving)[-1].diff() > 0).all()"]
    torch.testing.assert_close(lesson["trace(arriving)[-1, -1]"], total)
    lesson.go_back()


@pytest.fixture(scope="module")
def family():
    """Lesson 19, run once. Its tests each change another section."""
    lesson = Sitting("19")
    lesson.run()
    return lesson


@pytest.mark.download
def test_19_another_gap_and_other_sentences(family):
    likeliest = "bert_tokeniser.convert_ids_to_tokens(likeliest.indices)"
    assert "ship" in family[likeliest]
    family.change("sailed into the harbour", "flew over the harbour")
    assert {"aircraft", "plane", "helicopter"} & set(family[likeliest])

    third, plot = '    "The bank approved my loan today.",\n', "series = {"
    family.change('word = "bank"', 'word = "Bank"', until=plot)
    family.change(third, third + '    "We sat on the bank.",\n', until=plot)
    assert list(family["series"]) == [f"sentences 1 and {i}" for i in (2, 3, 4)]
    family.change(third + '    "We sat on the bank.",\n', "", until=plot)
    assert list(family["series"]) == ["sentences 1 and 2"]
    with pytest.raises(AssertionError, match="Put 'river' just once"):
        family.change('word = "Bank"', 'word = "river"', until=plot)


@pytest.mark.download
def test_19_alignments_and_a_long_translation(family):
    def looks_at(layer, token):
        words = family["source.tokens()"][5:-1]  # without the name of the task
        return words[
            family["alignment"][layer, family["target_tokens"].index(token), 5:-1].argmax()
        ]

    assert [looks_at(3, token) for token in ("▁chat", "▁noir")] == ["▁cat", "▁black"]
    assert looks_at(1, "▁noir") == "▁cat"
    french = "French: The black cat sleeps on the carpet."
    german = "German: I have seen the cat in the garden."
    family.change(french, german, until="alignment = ")
    assert looks_at(3, "gesehen") == "▁seen"

    long = (
        "French: The ferry left the island at six each morning, and the baker had not missed it "
        "once in eleven years, until the day on which the captain came to her door and told her "
        "that the boat would not sail."
    )
    assert "cut off" not in family.change(german, long) and family["translation"].shape[1] > 41
    assert "cut off at 5 tokens" in family.change("3 * len(source.tokens())", "5")


@pytest.mark.download
def test_19_another_query_and_a_photograph_of_ones_own(family, tmp_path):
    family.change("11, down * 3 // 8, across // 2", "0, 2, across // 2")
    Image.effect_mandelbrot((300, 120), (-2, -1, 1, 1), 50).save(tmp_path / "my_photo.jpg")
    own = f"photo = read_photo({str(tmp_path / 'my_photo.jpg')!r}, "
    printed = family.change("photo = read_photo(", own, until="query = row")
    assert "10 × 24 = 240 patches" in printed and "✗" not in printed


@pytest.mark.download
def test_20_quotes_the_real_config():
    lesson = Sitting("20")
    lesson.run(until="# the context length")
    real, ours = json.loads(model_file("smollm2", "config.json").read_bytes()), lesson["smollm2"]
    keys = ["hidden_size", "num_hidden_layers", "num_attention_heads", "num_key_value_heads"]
    for key in [*keys, "model_type", "max_position_embeddings"]:
        assert getattr(ours, key) == real[key]
    assert ours.rope_parameters["rope_theta"] == real["rope_theta"] and "head_dim" not in real


@pytest.fixture(scope="module")
def configs():
    lesson = Sitting("20")
    lesson.run(until="def compare")
    return lesson


@pytest.mark.parametrize(
    "model_type",
    [
        *("llama", "qwen2", "qwen3", "phi3", "mistral", "mixtral", "gemma2", "gemma3", "gpt_neox"),
        *("gpt2", "llama4", "gpt_oss", "deepseek_v3", "falcon", "olmo2", "opt"),
    ],
)
def test_20_the_sum_agrees_with_the_measured_cache(configs, model_type):
    config = configs["AutoConfig"].for_model(model_type)
    measured = configs["measured_bytes"](config, 32_768)
    assert configs["cache_bytes"](config, 32_768) == pytest.approx(measured, rel=1e-3)


@pytest.mark.parametrize("model_type", ["qwen3_next", "jamba", "mamba", "gemma3n", "gemma4", "t5"])
def test_20_the_sum_says_what_it_does_not_cover(configs, model_type):
    with pytest.raises(AssertionError, match="Our sum does not cover"):
        configs["cache_bytes"](configs["AutoConfig"].for_model(model_type), 32_768)


def test_20_mistral_stops_growing_at_its_window():
    lesson = Sitting("20")
    lesson.run()
    mistral = lesson["AutoConfig"].for_model("mistral")
    for seq_len in (4096, 32_768):
        assert lesson["cache_bytes"](mistral, seq_len) == 32 * 4096 * 2 * 8 * 128 * 2
        assert lesson["measured_bytes"](mistral, seq_len) == pytest.approx(2**29, rel=1e-3)
    lesson["compare"]([mistral], 4096)


def test_21_twice_the_dimension_holds_twice_the_pairs():
    lesson = Sitting("21")
    lesson.run()
    narrow = lesson["curves['linear']"]
    lesson.change("head_dim = 16\n", "head_dim = 32\n", until="exact, plain, paired")
    wide = lesson["curves['linear']"]
    assert wide[1:] == pytest.approx(narrow[:-1], abs=0.1)
    assert wide[-1] < 0.5, "the point that the reader looks for is on the plot"
    lesson.go_back()


@pytest.mark.download
@pytest.mark.parametrize(("factor", "said"), [(1, "agrees"), (0.5, "differs")])
def test_19_tells_a_right_function_from_a_wrong_one(family, factor, said):
    fetch = 'my_answer("masked_attention")'
    written = f"lambda q, k, v, allowed: {factor} * attend(q, k, v, allowed=allowed)[0]"
    family.names["attend"] = attend
    printed = family.change(fetch, written)
    family.edit(written, fetch)
    assert printed.count(said) == 3


def test_12_the_kernel_stores_the_scores_with_three_axes_or_dropout():
    def largest_allocation(x, **options):
        with torch.profiler.profile(profile_memory=True) as profile:
            scaled_dot_product_attention(x, x, x, **options)
        return max(event.self_cpu_memory_usage for event in profile.events())

    x, scores = torch.randn(1, 1, 4096, 16), 4096**2 * 4
    assert largest_allocation(x) < scores / 2
    assert largest_allocation(x[0]) >= scores and largest_allocation(x, dropout_p=0.1) >= scores


def test_11b_the_functions_mask_has_two_axes_or_more():
    x, real = torch.randn(2, 3, 5, 4), torch.arange(5) < 3
    for mask in (real[None], real[None, None], real.expand(2, 1, 1, 5)):
        expected = attend(x, x, x, allowed=real)[0]
        torch.testing.assert_close(scaled_dot_product_attention(x, x, x, mask), expected)
