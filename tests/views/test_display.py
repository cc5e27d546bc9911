"""What holds for everything that draws: the inputs it takes, and the output it leaves."""

import base64
import io
import json

import numpy as np
import pytest
import torch
from PIL import Image

from course_utils import views
from course_utils._support import offline
from course_utils.views.grids import grid
from course_utils.views.pieces import Label
from course_utils.views.view import View
from tests.devices import second_device

WIDGET = "application/vnd.jupyter.widget-view+json"
WORDS = ["fat", "cat"]
# Each takes a 2 x 2 matrix in any form, and two labels.
LIVE = {
    "heatmap": lambda m, words: views.heatmap(m, words, title=words[0], names=words),
    "dot": lambda m, words: views.dot_view(m[0], m[1], words),
    "blend": lambda m, words: views.blend_view(m[0], m, words, features=words),
    "map": lambda m, words: views.map_view(m, m, words, features=words),
    "matmul": lambda m, words: views.matmul_view(m, rows=words, names=words, mixing=True),
    "pipeline": lambda m, words: views.pipeline_view(
        "a b", lambda _: (words, torch.eye(2)), m, m, m
    ),
    "replay": lambda m, words: views.replay_view(m[0], {0: m, 2: m}, words),
    "heads": lambda m, words: views.heads_view(words, 2, 2, [m, m]),
}
STILL = {
    "lines": lambda m, words: views.lines(dict(zip(words, m)), x=words[0], y=words[1], log="y"),
    "bars": lambda m, words: views.bars(m[0], words, x=words[0]),
    "arrows": lambda m, words: views.arrows(m, words, words),
    "space": lambda m, words: views.query_key_space(m, m, words, words),
    "links": lambda m, words: views.links(m, words, 1),
}
EVERYTHING = LIVE | STILL | {"table": lambda m, words: views.table(m, words, words)}
MATRIX = torch.tensor([[0.25, 0.75], [1.0, 0.5]])
FORMS = {
    "grad": lambda m: m.clone().requires_grad_() * 1,
    "half": torch.Tensor.half,
    "bfloat16": torch.Tensor.bfloat16,
    "double": torch.Tensor.double,
    "float8": lambda m: m.to(torch.float8_e4m3fn),
    "strided": lambda m: m.T.contiguous().T,
    "numpy": torch.Tensor.numpy,
    "reversed numpy": lambda m: m.flip(0).numpy()[::-1],
    "lists": torch.Tensor.tolist,
    "list of tensors": list,
    "lists of scalars": lambda m: [list(row) for row in m.clone().requires_grad_()],
}


@pytest.mark.parametrize("name", EVERYTHING)
def test_tensors_are_taken_as_learners_have_them(name):
    def content(matrix):
        shown = EVERYTHING[name](matrix, WORDS)
        return shown.page_state() if isinstance(shown, View) else repr(shown)

    for form, convert in FORMS.items():
        assert content(convert(MATRIX)) == content(MATRIX), form


@pytest.mark.parametrize("name", EVERYTHING)
def test_tensors_may_be_on_a_gpu(name):
    with second_device() as device:
        shown = EVERYTHING[name](MATRIX.to(device).half().requires_grad_(), WORDS).as_html()
    assert shown == EVERYTHING[name](MATRIX, WORDS).as_html()


@pytest.mark.parametrize("on_gpu", [("weights", "allowed"), ("weights",), ("allowed",)])
def test_a_heatmaps_weights_and_its_mask_may_each_be_on_a_gpu(on_gpu):
    given = {"weights": MATRIX, "allowed": MATRIX > 0.3}
    with second_device() as device:
        shown = views.heatmap(**given | {name: given[name].to(device) for name in on_gpu}).as_html()
    assert shown == views.heatmap(**given).as_html()


@pytest.mark.parametrize("name", EVERYTHING)
def test_nothing_shown_changes_when_its_tensor_or_its_labels_do(name):
    matrix, words = MATRIX.clone(), list(WORDS)
    shown = EVERYTHING[name](matrix, words)
    matrix.neg_()
    words.reverse()
    assert shown.as_html() == EVERYTHING[name](MATRIX, WORDS).as_html()


def test_a_pipeline_keeps_the_embeddings_that_it_was_given():
    x = torch.eye(2)
    view = views.pipeline_view("a b", lambda _: (WORDS, x), MATRIX, MATRIX, MATRIX)
    x.zero_()
    assert torch.equal(view.scene["V"], MATRIX)


def test_a_setting_may_be_a_tensor():
    half, one = torch.tensor(0.5, dtype=torch.bfloat16), torch.tensor(1)
    for view in (
        views.heatmap(MATRIX, list(torch.arange(2)), limit=half),
        views.blend_view(MATRIX[0], MATRIX, temperature=half),
        views.pipeline_view("", lambda _: (WORDS, MATRIX), *[MATRIX] * 3, token=one, dropout=half),
    ):
        assert "tensor" not in view.stored_state()
    chart = views.lines({"a": MATRIX[0]}, MATRIX[1].bfloat16().requires_grad_(), x="x", y="y")
    assert chart.figure.axes[0].lines[0].get_xdata().tolist() == [1, 0.5]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", LIVE | STILL)
def test_any_label_gives_a_picture_and_the_same_text_each_time(name):
    words = ["$$ $\\nope$ <b>\"'", "a\nb 猫 😀 \U00013000"]
    data, metadata = EVERYTHING[name](MATRIX, words)._repr_mimebundle_()
    pixels = np.array(Image.open(io.BytesIO(base64.b64decode(data["image/png"]))))
    solid = pixels[pixels[..., 3] == 255][:, :3]
    assert pixels[0, 0, 3] == 0 and len(solid) > 100  # no background, so it suits either theme
    assert (solid.min(axis=1) > 240).mean() < 0.01
    assert data["text/plain"] == metadata["image/png"]["alt"]
    assert data["text/plain"] == repr(EVERYTHING[name](MATRIX, words))
    assert (WIDGET in data) == (name in LIVE)


@pytest.mark.parametrize(
    "name", ["heatmap", "matmul", "pipeline", "replay", "heads", "lines", "bars"]
)
def test_the_text_holds_no_number_that_training_moves(name):
    assert repr(EVERYTHING[name](MATRIX, WORDS)) == repr(EVERYTHING[name](torch.rand(2, 2), WORDS))


@pytest.mark.parametrize("name", LIVE)
def test_use_pictures_opens_no_widget(name, monkeypatch):
    monkeypatch.setenv("COURSE_VIEWS", "live")  # so that it is put back afterwards
    views.use_pictures()
    view = LIVE[name](MATRIX, WORDS)
    data, metadata = view._repr_mimebundle_()
    assert view.comm is None
    assert set(data) == {"image/png", "text/plain"}
    assert metadata[offline.METADATA_KEY]["kind"] == name
    assert json.loads(metadata[offline.METADATA_KEY]["state"])["controls"] == view.controls
    views.use_pictures(False)
    assert WIDGET in view._repr_mimebundle_()[0]


def test_an_output_stores_its_numbers_only_when_they_are_few():
    small, large = (views.heatmap(torch.rand(n, n))._repr_mimebundle_()[1] for n in (3, 250))
    assert json.loads(small[offline.METADATA_KEY]["state"])["fixed"]["rows"] == ["0", "1", "2"]
    assert "state" not in large[offline.METADATA_KEY]


def test_a_page_carries_the_script_of_only_the_views_in_it():
    page = offline.page("t", offline.placeholder("replay", {}))
    assert '"replay.js":' in page and '"grid.js":' in page
    assert "heatmap.js" not in page and "plane.js" not in page


@pytest.mark.parametrize("value", [-1.26, -0.54, -9.96, -12.4, 123.0])
def test_a_picture_with_narrow_cells_still_writes_a_long_number(value):
    pieces = grid([[value]], [], [], cell=24, limit=2000).pieces
    (width,) = [piece.width for _, _, piece in pieces if isinstance(piece, Label)]
    assert 10 < width < 20.5


def test_a_table_shows_whole_numbers_plainly_and_no_negative_zero():
    assert repr(views.table([[1, -torch.inf]], ["cat"], WORDS)) == "     fat   cat\ncat    1  -inf"
    assert repr(views.table([0.126, -0.001])).split() == ["0", "1", "0.13", "0.00"]
    assert repr(views.table(torch.tensor([True, False]))).split()[2:] == ["True", "False"]


def test_a_table_shows_a_tiny_number_when_asked_for_the_digits():
    assert repr(views.table(torch.tensor([1e-7]), digits=8)).split() == ["0", "0.00000010"]
    assert repr(views.table([2.0000002, 1])).split()[2:] == ["2", "1"]


@pytest.mark.parametrize("name", LIVE)
def test_a_widget_opens_only_when_shown_and_then_with_all_that_it_needs(name, monkeypatch):
    view, opened = LIVE[name](MATRIX, WORDS), []
    assert view.comm is None
    monkeypatch.setattr(
        "comm.DummyComm.publish_msg", lambda _, kind, data, **__: opened.append(data)
    )
    view._repr_mimebundle_()
    state = opened[-1]["state"]
    assert state["fixed"] and state["reply"]["description"] == repr(view)


def test_coinciding_queries_and_keys_share_a_label():
    points = [[0, 1], [2, 0], [0, 1]]
    picture = views.query_key_space(points[:1], points, ["sat", "cat", "on"], WORDS, ["mat"])
    labels = {text.get_text(): tuple(text.xy) for text in picture.figure.axes[0].texts}
    assert labels == {"sat, on": (0, 1), "cat": (2, 0), "mat": (0, 1), "": (0, 1)}


def test_a_table_escapes_its_labels():
    page = views.table([[1]], ["<b>\n"], ["$x$"])._repr_html_()
    assert "<th>&lt;b&gt;↵</th>" in page
    assert "$x$" not in page


def test_a_bar_is_labelled_as_a_cell_is_with_no_negative_zero():
    labels = views.bars([-0.001, -2], WORDS, x="score").figure.axes[0].texts
    assert [label.get_text() for label in labels] == ["0.00", "−2"]


def test_still_pictures_draw_the_numbers_given():
    (line,) = views.lines({"loss": [3, 1]}, [10, 20, 30], x="step", y="loss").figure.axes[0].lines
    assert line.get_xydata().tolist() == [[10, 3], [20, 1]]
    bars = views.bars([0.5, -2], WORDS, x="score").figure.axes[0].patches
    assert [bar.get_width() for bar in bars] == [0.5, -2]
    assert repr(views.links(MATRIX, WORDS, 0)).endswith("fat, which takes 25% of fat, 75% of cat")


def test_a_line_keeps_its_name_whatever_that_is():
    chart = views.lines({8: [1, 2], "_mine": [2, 1]}, x="step", y="loss")
    assert [text.get_text() for text in chart.figure.legends[0].texts] == ["8", "_mine"]
    assert repr(chart).endswith("for: 8, _mine")
