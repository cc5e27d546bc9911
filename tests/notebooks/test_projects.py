"""What a learner takes away from the two projects, and the changes that they are asked to try."""

import json
import re
import subprocess
import sys

import pytest

from course_utils import diagnose, solution
from course_utils.exercises._checker.declare import find
from tests.notebooks.lessons import FOLDER, chosen, code_cells, working_in
from tests.notebooks.sitting import Sitting

pytestmark = pytest.mark.slow

MINE = (FOLDER / "stock_attention.py").read_text("utf-8")


def trained(number, tmp_path_factory, left_out, *edits):
    """With a saved attention class, and without the cells that match `left_out`."""
    with working_in(tmp_path_factory.mktemp(number)) as folder:
        (folder / "my_attention.py").write_text(MINE, "utf-8")
        project = Sitting(number)
        project.sources = [source for source in project.sources if not re.search(left_out, source)]
        for old, new in edits:
            project.edit(old, new)
        project.run()
        yield project, folder


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    yield from trained("14b", tmp_path_factory, "careless|EncoderPool")


@pytest.fixture(scope="module")
def translator(tmp_path_factory):
    """One epoch is enough to have a model to save, though not for the claims about its score."""
    left_out = "baseline|cheat|words_right|short_words|one_too_many|forward_moves"
    yield from trained("14c", tmp_path_factory, left_out, ("epochs = 3\n", "epochs = 1\n"))


def test_the_clinics_first_check_passes_the_classifier(classifier):
    project, _ = classifier
    ids = project["torch.tensor([[5, 6, 7, 8, 9], [7, 8, 9, PAD, PAD]])"]
    assert diagnose(project["classifier"], ids, expect="bidirectional").passed


def test_the_clinics_first_check_names_an_inverted_mask_in_the_pooling(classifier):
    project, _ = classifier

    class Inverted(project["AttentionPool"]):
        def forward(self, x, real):
            return super().forward(x, ~real)

    model = project["Classifier"](project["vocab"], project["classes"], Inverted())
    ids = project["torch.tensor([[5, 6, 7, 8, 9], [7, 8, 9, PAD, PAD]])"]
    assert diagnose(model, ids).mistakes[0] == "mask_inverted"


def without_the_course(number, folder, expression, before=""):
    """Run the cells that the project says to copy, where course_utils cannot be imported."""
    first, *cells = code_cells(*chosen([number]))
    copied = [cell.source for cell in cells if "takeaway" in cell.metadata.get("tags", [])]
    program = "\n".join(
        [
            "import sys; sys.modules['course_utils'] = None",
            re.sub(r"(?m)^(from course_utils|device =).*", "", first.source),
            before,
            "my_answer = lambda name, default=None: default or fetched[name]",
            *copied,
            f"print(layers.__name__, {expression})",
        ]
    )
    (folder / "program.py").write_text(program, "utf-8")
    run = subprocess.run([sys.executable, "program.py"], cwd=folder, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    module, value = run.stdout.splitlines()[-1].split(maxsplit=1)
    assert module == "my_attention"
    return json.loads(value)


def test_the_saved_classifier_runs_without_the_course(classifier):
    project, folder = classifier
    logits = without_the_course("14b", folder, "loaded_logits[0].tolist()")
    assert logits == pytest.approx(project["loaded_logits[0].tolist()"], abs=1e-5)


def test_the_word_with_the_most_weight_decides(classifier):
    project, _ = classifier
    rerun(classifier, "a dog that", "a dog that")
    assert project["classes[best], words[seen.weights.argmax()]"] == ("animal", "dog")
    rerun(classifier, "a dog that", "a cake that")
    assert project["classes[best]"] != "animal"
    rerun(classifier, "to guide a", "to cake a")
    assert project["classes[best]"] == "animal"


def test_an_empty_text_gets_a_cure(classifier):
    with pytest.raises(AssertionError, match="at least one word"):
        rerun(classifier, "a dog that is trained to guide a blind person", " ")


def with_a_spreadsheet(rows, *edits):
    """Lesson 14b after a change of file and headings. The file is as a German Excel saves it."""
    lines = ["Review;Verdict", *(f'"{text}";{label}' for text, label in rows)]
    with open("mine.csv", "wb") as file:
        file.write("\r\n".join(lines).encode("cp1252"))
    project = Sitting("14b")
    project.edit('"data/definitions.csv", "definition", "kind"', '"mine.csv", "Review", "Verdict"')
    project.edit("40_000 //", "4_000 //")
    for old, new in edits:
        project.edit(old, new)
    return project


REVIEWS = [
    (f"{day} {i}: the café was {word}, really", label)
    for i in range(100)
    for day in ("Monday", "Friday")
    for word, label in [("lovely", "good"), ("dreadful", "bad")]
]


def test_a_spreadsheet_goes_through_the_same_cells(lesson_folder):
    text = "a dog that is trained to guide a blind person", "The tea was dreadful"
    project = with_a_spreadsheet([*REVIEWS, ("lovely " * 500, "good")], text)
    printed = project.run()
    assert project["classes"] == ["bad", "good"] and "café" in project["vocab"]
    assert project["score"] > 0.95 and project["classes[best]"] == "bad"
    assert project["words"] == ["the", "[UNK]", "was", "dreadful"]
    assert project["words[seen.weights.argmax()]"] == "dreadful"
    assert min(map(float, re.findall(r"give or take ≈ ([\d.]+)", printed))) > 5

    assert re.findall(r"reads its input: (\w+) +ignores padding: (\w+)", printed) == [
        ("True", "True"),
        ("False", "True"),
        ("True", "False"),
    ]


def test_a_training_of_any_number_of_steps_has_a_warm_up(lesson_folder):
    """OneCycleLR divides by zero if its warm-up is exactly one step long."""
    project = with_a_spreadsheet(REVIEWS[:120])
    project.run(until="ngram_score = ")
    assert project["len(loaders['train'])"] == 1
    for epochs in range(1, 21):
        assert 0 <= project[f"fit(NGrams(), 'steps', epochs={epochs})"] <= 1


def test_single_words_are_read_letter_by_letter(lesson_folder):
    rows = [(f"{i}{ending}", ending) for i in range(200) for ending in ("ing", "ed")]
    by_letters = r're.findall(r"\w+|[^\w\s]", text.lower())', "list(text)"
    project = with_a_spreadsheet(rows, by_letters)
    project.run(until="heatmap(seen")
    assert project["score"] > 0.95


@pytest.mark.parametrize(
    ("rows", "cure"),
    [
        (REVIEWS[:20], "use 200 or more"),
        (REVIEWS[::2], "2 to 100 different labels"),
        ([(label, text) for text, label in REVIEWS], "2 to 100 different labels"),
    ],
)
def test_a_spreadsheet_that_cannot_work_gets_a_cure(lesson_folder, rows, cure):
    with pytest.raises(AssertionError, match=cure):
        with_a_spreadsheet(rows).run()


def test_the_saved_translator_runs_without_the_course(translator):
    project, folder = translator
    block = solution("encoder_block").source
    name = find("encoder_block").solution.__name__
    before = f"{block}\nfetched = dict(encoder_block={name}, train_epoch=None)"
    assert without_the_course("14c", folder, "loaded_ids", before) == project["loaded_ids"]


@pytest.mark.parametrize(
    ("name", "pieces"),
    [
        ("Phone", ["phone"]),
        ("Zoë", ["zoe"]),
        ("O’Neil", ["oneil"]),
        ("Søren", ["soren"]),
        ("Christopher", ["christ", "opher"]),
        ("Jean-François", ["jean", "francois"]),
        ("Łukasz Groß", ["lukasz", "gross"]),
        ("Ольга", ["olga"]),
        ("Venkatanarasimharajuvaripeta", ["venkatanar", "asimharaju", "varipeta"]),
    ],
)
def test_the_translator_takes_a_name_as_it_is_typed(translator, name, pieces, capsys):
    project, _ = translator
    rerun(translator, 'WORD = "taxi"', f'WORD = "{name}"')
    assert project["spellings"] == pieces
    assert project["[a.shape[1] for a in alignments]"] == [len(piece) for piece in pieces]
    said = "" if name == "Phone" else f"{name} is read as {' + '.join(pieces)}\n"
    assert capsys.readouterr().out == said


def test_a_name_with_no_letters_gets_a_cure(translator):
    with pytest.raises(AssertionError, match="at least one letter"):
        rerun(translator, 'WORD = "taxi"', 'WORD = "42"')


def rerun(fixture, old, new):
    project, _ = fixture
    (cell,) = (source for source in project.sources if old in source)
    exec(cell.replace(old, new), project.names)
