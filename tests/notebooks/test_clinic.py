"""Each entry of the clinic: its bug is planted before training, found by its test, and cured."""

import copy
import re
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from course_utils import inspect_attention, without_heads
from tests.notebooks.lessons import FOLDER
from tests.notebooks.patients import (
    LENGTH,
    PAD,
    VOCAB,
    WIDTH,
    Attention,
    Model,
    accuracy,
    counting,
    first,
    first_symbol,
    generate,
    last,
    left_padded,
    loss_of,
    mean,
    padded,
    symbols,
    trained,
)

pytestmark = pytest.mark.slow

TESTED = set()
same = partial(torch.allclose, atol=1e-4)


def entry(heading):
    TESTED.add(heading)
    return lambda test: test


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_every_entry_has_a_test_and_every_link_to_a_lesson_has_a_section():
    clinic = (FOLDER / "clinic.md").read_text("utf-8")
    assert set(re.findall(r"(?m)^### (.*)", clinic)) == TESTED
    assert re.findall(r"\((\w+\.ipynb)\)", clinic) == ["00_start_here.ipynb"]


def plus_one(count=64):
    """Rows such as 3 1 5 2 and then each plus 1, with an end token, as inputs and labels."""
    half = torch.randint(1, VOCAB - 2, (count, 4))
    ids = F.pad(torch.cat([half, half + 1], dim=1), (0, 1), value=VOCAB - 1)
    return ids[:, :-1], ids[:, 1:]


def next_number(count=64):
    ids = counting(count)
    return ids[:, :-1], ids[:, 1:]


def sees_the_future(model):
    ids = symbols(1, 4)
    changed = ids.clone()
    changed[0, -1] = ids[0, -1] % (VOCAB - 1) + 1
    return not same(model(ids)[:, :-1], model(changed)[:, :-1])


def counts_on(model, **options):
    ids = counting()
    return torch.equal(generate(model, ids[:, :2], LENGTH, **options), ids)


@entry("The loss is near zero, but the output is garbage")
def test_a_missing_causal_mask():
    def share_right(model):
        ids, _ = plus_one(200)
        return (generate(model, ids[:, :4], 4) == ids).all(dim=1).float().mean()

    sick = trained(Model(), plus_one, steps=200)
    assert sick.final_loss < 0.05 and share_right(sick) < 0.7
    assert sees_the_future(sick)
    cured = trained(Model(causal=True), plus_one, steps=200)
    assert not sees_the_future(cured) and share_right(cured) > 0.95


@entry("The loss is near zero, but the output is garbage")
def test_labels_that_are_not_shifted():
    def unshifted():
        ids = counting()
        return ids, ids

    sick = trained(Model(causal=True), unshifted)
    assert sick.final_loss < 0.05 and not counts_on(sick)
    assert not sees_the_future(sick) and torch.equal(*unshifted())
    assert counts_on(trained(Model(causal=True), next_number))


@entry("The loss is near zero, but the output is garbage")
def test_a_leak_round_a_causal_mask():
    for bugs, leaks in ((["softmax over queries"], True), ([], False)):
        assert sees_the_future(trained(Model(*bugs, causal=True), plus_one, steps=20)) == leaks


def predicts_ahead(model, places):
    line = counting(50)
    return torch.equal(model(line).argmax(dim=-1)[:, :-places], line[:, places:])


@entry("The loss falls, but the text is gibberish")
def test_a_faulty_loop_round_a_right_model():
    def hot(logits):
        return torch.multinomial((logits / 20).softmax(dim=-1), 1)[:, 0]

    model = trained(Model(causal=True), next_number)
    assert not counts_on(model, position=0) and not counts_on(model, pick=hot)
    assert predicts_ahead(model, 1)
    assert counts_on(model, position=-1)


@entry("The loss falls, but the text is gibberish")
def test_labels_that_are_shifted_twice():
    def shifted_twice():
        inputs, labels = next_number()
        return inputs[:, :-1], labels[:, 1:]

    sick = trained(Model(causal=True), shifted_twice)
    assert sick.final_loss < 0.05 and not counts_on(sick)
    assert predicts_ahead(sick, 2)
    assert counts_on(trained(Model(causal=True), next_number))


@entry("The loss falls, but the text is gibberish")
def test_a_vocabulary_that_is_built_anew():
    in_training, anew = torch.tensor([0, 3, 1, 6, 2, 7, 5, 4]), torch.arange(VOCAB)

    def encoded(vocab):
        return [vocab[part] for part in next_number()]

    model = trained(Model(causal=True), lambda: encoded(in_training))
    assert loss_of(model, *encoded(anew)) > model.final_loss + 2
    assert loss_of(model, *encoded(in_training)) < 0.05


@entry("The loss falls, but the text is gibberish")
def test_too_little_training():
    model = Model(causal=True)
    before = loss_of(model, *next_number())
    trained(model, next_number, steps=40, lr=0.0002)
    assert model.final_loss < before and not counts_on(model) and not predicts_ahead(model, 1)
    assert abs(loss_of(model, *next_number()) - model.final_loss) < 0.3
    assert counts_on(trained(model, next_number, steps=600, lr=0.0002))


@entry("It is good on the training data, and bad on new data")
def test_overfitting():
    few, held_out = first_symbol(24), first_symbol(500)
    model, stages = Model(read=last), []
    for _ in range(12):
        trained(model, lambda: few, steps=4, lr=0.003)
        state = copy.deepcopy(model.state_dict())
        stages.append((state, loss_of(model, *few), loss_of(model, *held_out)))
    best, training_then, held_out_then = min(stages, key=lambda stage: stage[2])
    _, training_now, held_out_now = stages[-1]
    assert training_now < training_then and held_out_now > held_out_then + 0.5
    model.load_state_dict(best)
    assert loss_of(model, *held_out) < held_out_now - 0.5
    assert loss_of(trained(Model(read=last), first_symbol), *held_out) < 0.1


def behind_cls(count=64):
    ids, labels = padded(count)
    return F.pad(ids, (1, 0), value=1), labels


@entry("Every input gets the same prediction")
@entry("How do I get one vector for a sequence?")
def test_a_cls_token_under_a_causal_mask():
    ids = torch.tensor([[1, 2, 3], [1, 4, 5]])
    sick = trained(Model(read=first, causal=True), behind_cls)
    assert same(*sick(ids)) and accuracy(sick, behind_cls) < 0.25
    for cured in (Model(read=first), Model(read=last, causal=True), Model(read=mean)):
        trained(cured, behind_cls, steps=150)
        assert not same(*cured(ids)) and accuracy(cured, behind_cls) > 0.95


def tags_padded_with(pad, count=64):
    """Each token's tag says whether the first symbol is odd or even."""
    ids, firsts = padded(count)
    return ids, torch.where(ids == PAD, pad, firsts[:, None] % 2)


@entry("One class is never predicted")
@entry("How do I give each token a label?")
def test_a_class_that_the_loss_ignores():
    sick, cured = Model(), Model()
    sick.readout, cured.readout = nn.Linear(WIDTH, 2), nn.Linear(WIDTH, 2)
    trained(sick, partial(tags_padded_with, 0), ignore_index=0)
    ids, tags = tags_padded_with(0, 200)
    assert 0 in tags[ids != PAD] and 0 not in sick(ids).argmax(dim=-1)
    assert (sick(ids).argmax(dim=-1) == tags)[tags != 0].all()  # which hides the damage

    trained(cured, partial(tags_padded_with, -100))
    assert (cured(ids).argmax(dim=-1) == tags)[ids != PAD].float().mean() > 0.95


def has_its_layers(model):
    return any("W_query" in name for name, _ in model.named_parameters())


def gives_probabilities(model):
    outputs = model(symbols())
    return bool((outputs >= 0).all()) and same(outputs.sum(dim=-1), torch.ones(()))


@entry("The loss does not fall")
@pytest.mark.parametrize("bug", ["plain list", "softmax in the model"])
def test_faulty_wiring(bug):
    sick = trained(Model(bug, read=last), first_symbol, steps=60, lr=0.005)
    assert sick.final_loss > 1
    assert has_its_layers(sick) == (bug != "plain list")
    assert gives_probabilities(sick) == (bug == "softmax in the model")
    cured = trained(Model(read=last), first_symbol, steps=60, lr=0.005)
    assert cured.final_loss < 0.1 and has_its_layers(cured) and not gives_probabilities(cured)


@entry("The loss does not fall")
@pytest.mark.parametrize("lr", [0.0001, 1.0])
def test_a_learning_rate_that_is_far_off(lr):
    def loss_at(lr):
        return trained(Model(read=last), first_symbol, steps=60, lr=lr).final_loss

    assert loss_at(lr) > 1.5
    factor = min([10, 0.1], key=lambda factor: loss_at(lr * factor))
    assert loss_at(lr * factor**2) < 0.1


def query_gradient(model, task):
    model.zero_grad()
    loss_of(model, *task()).backward()
    return model.layers[0].W_query.weight.grad


def ablation(task):
    model = Model(read=last)
    for parameter in model.layers[0].W_query.parameters():
        parameter.requires_grad_(False).zero_()
    return trained(model, task)


def commoner(count=64):
    """Whether 1 or 2 is the commoner of five symbols, for which an average is enough."""
    ids = torch.randint(1, 3, (count, 5))
    return ids, ids.median(dim=1).values


@entry("Attention did not beat my baseline")
def test_a_task_that_needs_only_an_average():
    model = trained(Model(read=last), commoner)
    assert query_gradient(model, commoner).any()
    assert accuracy(ablation(commoner), commoner) >= accuracy(model, commoner) > 0.95


@entry("Attention did not beat my baseline")
@entry("My trained weights are uniform")
@pytest.mark.parametrize("bug", ["zero start", "detached"])
def test_a_broken_layer_ties_with_the_ablation_and_fails_the_gradient_test(bug):
    sick = Model(bug, read=last)
    if bug == "detached":  # small, as in GPT-2, so that weights which never learn look uniform
        nn.init.normal_(sick.layers[0].W_query.weight, std=0.002)
    trained(sick, first_symbol)
    assert abs(accuracy(sick, first_symbol) - accuracy(ablation(first_symbol), first_symbol)) < 0.1
    assert (sick.layers[0].weights - 1 / LENGTH).abs().mean() < 0.03

    gradient = query_gradient(sick, first_symbol)
    assert gradient is None if bug == "detached" else not gradient.any()
    cured = trained(Model(read=last), first_symbol)
    assert query_gradient(cured, first_symbol).any() and accuracy(cured, first_symbol) > 0.95


@entry("Attention did not beat my baseline")
@entry("My trained weights are uniform")
def test_a_layer_that_the_optimiser_does_not_have():
    for bugs, changes in ((["plain list"], False), ([], True)):
        model = Model(*bugs, read=last)
        start = model.layers[0].W_query.weight.clone()
        trained(model, first_symbol, steps=60, lr=0.005)
        assert query_gradient(model, first_symbol).any()
        assert (not torch.equal(model.layers[0].W_query.weight, start)) == changes
        assert (accuracy(model, first_symbol) > 0.95) == changes


def scores_of(model):
    return inspect_attention(model, symbols()).layers[0].scores


@entry("My trained weights are uniform")
@pytest.mark.parametrize("bug", ["mask inverted", "mask inverted and filled"])
def test_an_inverted_mask_hides_every_key(bug):
    # Added to -1e9, a score is rounded to a multiple of 64. The rate keeps the scores below that.
    sick = trained(Model(bug, read=last), first_symbol, steps=20, lr=0.001)
    assert sick.layers[0].weights.std() < 1e-6
    assert (scores_of(sick) < -1e3).all(dim=-1).any()

    cured = trained(Model("mask of -10,000", read=last, causal=True), first_symbol)
    assert not (scores_of(cured) < -1e3).all(dim=-1).any()
    assert accuracy(cured, first_symbol) > 0.95


@entry("My trained weights are uniform")
def test_an_inverted_causal_mask_hides_every_key_of_the_last_query():
    sick = trained(
        Model("mask inverted and filled", read=last, causal=True), first_symbol, steps=20
    )
    assert (scores_of(sick) < -1e3).all(dim=-1).any() and not (scores_of(sick) < -1e3).all()


class TorchLayer(nn.MultiheadAttention):
    def forward(self, x, real):
        return super().forward(x, x, x)[0]


def changed_by_a_batch_mate(model, left=False):
    """By one of the same length, and by a longer one."""
    alone = torch.tensor([[3, 5, 2]])
    with_pads = F.pad(alone, (3, 0) if left else (0, 3))
    batches = torch.cat([alone, symbols(1, 3)]), torch.cat([with_pads, symbols(1, 6)])
    return [not same(model(batch)[0], model(alone)[0]) for batch in batches]


def before_or_after_training(model, task, left=False):
    before = changed_by_a_batch_mate(model.eval(), left)
    after = changed_by_a_batch_mate(trained(model, task, steps=20), left)
    return [then or now for then, now in zip(before, after)]


IN_A_BATCH = "It works on one example but not in a batch, or the other way round"


@entry(IN_A_BATCH)
def test_batch_first():
    for batch_first in (False, True):
        model = Model(read=last)
        model.layers[0] = TorchLayer(WIDTH, 2, batch_first=batch_first)
        by_equal, _ = changed_by_a_batch_mate(trained(model, first_symbol, steps=20))
        assert by_equal != batch_first


@entry(IN_A_BATCH)
@pytest.mark.parametrize(
    ("bugs", "read", "left"),
    [
        (["no padding mask"], mean, False),
        ([], lambda x, real: x.mean(dim=1), False),
        ([], lambda x, real: x[:, -1], False),
        (["positions count the pads"], mean, True),
    ],
)
def test_padding_that_gets_in(bugs, read, left):
    task = left_padded if left else padded
    assert before_or_after_training(Model(*bugs, read=read), task, left) == [False, True]
    for cure in (mean, last):
        assert before_or_after_training(Model(read=cure), task, left) == [False, False]


@entry("Is the mask needed in every block, or only in the first?")
def test_one_unmasked_layer_is_enough():
    for leaks in (True, False):
        encoder, decoder = Model(read=mean, num_layers=2), Model(causal=True, num_layers=2)
        if leaks:
            encoder.layers[1], decoder.layers[1] = Attention(["no padding mask"]), Attention([])
        assert before_or_after_training(encoder, padded) == [False, leaks]
        assert sees_the_future(trained(decoder, plus_one, steps=20)) == leaks


@entry("It never stops generating")
@pytest.mark.parametrize("ending", [[], [PAD], [7]], ids=["none", "ignored", "cured"])
def test_the_end_token(ending):
    row = torch.tensor([[1, 2, 3, 4, *ending]])
    labels, end = row[:, 1:], ending[0] if ending else 7
    model = trained(Model(causal=True), lambda: (row[:, :-1], labels), steps=30, ignore_index=PAD)
    is_taught = end in labels and end != PAD
    assert (end in generate(model, row[:, :1], 10)) == is_taught == (ending == [7])


@entry("It ignores word order")
def test_no_positions():
    ids = torch.tensor([[1, 2, 3, 4, 5, 6], [4, 6, 1, 5, 3, 2]])
    sick = trained(Model("no positions", read=mean), first_symbol)
    assert same(*sick(ids)) and accuracy(sick, first_symbol) < 0.5
    cured = trained(Model(read=mean), first_symbol)
    assert not same(*cured(ids)) and accuracy(cured, first_symbol) > 0.95


def nan_clinic(model, task):
    """Whether training gives NaN, a query has no key, and the scores have overflowed."""
    optimiser, layer = torch.optim.SGD(model.parameters(), lr=1e-6), model.layers[0]
    loss = loss_of(model, *task())
    empty_row, overflow = (~layer.allowed.any(dim=-1)).any(), not layer.scores.isfinite().all()
    loss.backward()
    optimiser.step()
    return bool(loss_of(model, *task()).isnan()), bool(empty_row), overflow


@entry("I get NaN")
def test_a_row_with_no_key():
    sick, cured = (Model(*bugs, read=last, causal=True) for bugs in (["minus infinity"], []))
    assert nan_clinic(sick, left_padded) == (True, True, False)
    assert nan_clinic(cured, left_padded) == (False, True, False)


@entry("I get NaN")
@pytest.mark.parametrize("dtype", [torch.float16, torch.float32])
def test_adam_on_parameters_in_float16(dtype):
    model = Model(read=last).to(dtype)
    optimiser = torch.optim.Adam(model.parameters(), lr=1e-6)
    loss_of(model, *first_symbol()).backward()
    optimiser.step()
    assert loss_of(model, *first_symbol()).isnan() == (dtype == torch.float16)


@entry("I get NaN")
def test_a_mask_times_minus_infinity():
    sick, cured = (Model(*bugs, read=last, causal=True) for bugs in (["mask multiplied"], []))
    assert nan_clinic(sick, first_symbol) == (True, False, False)
    assert nan_clinic(cured, first_symbol) == (False, False, False)


@entry("I get NaN")
@pytest.mark.parametrize(("lr", "ends_in_nan"), [(30, True), (0.1, False)])
def test_nan_that_comes_with_training(lr, ends_in_nan):
    model, losses = Model(read=last), []
    optimiser = torch.optim.SGD(model.parameters(), lr=lr)
    for _ in range(30):
        losses.append(loss_of(model, *first_symbol()))
        optimiser.zero_grad()
        losses[-1].backward()
        optimiser.step()
    assert losses[0].isfinite() and losses[-1].isnan() == ends_in_nan


def with_scores_near(score, *bugs, **options):
    """Each of a head's 16 features adds score / 4 to the product, which the scale divides by 4."""
    model = Model(*bugs, read=last, **options)
    size = abs(score / 4) ** 0.5
    nn.init.constant_(model.layers[0].W_query.bias, size)
    nn.init.constant_(model.layers[0].W_key.bias, size if score > 0 else -size)
    return model


@entry("I get NaN")
def test_a_mask_that_is_added_in_float16():
    sick, cured = (with_scores_near(-50, *bugs, causal=True) for bugs in (["mask added"], []))
    assert nan_clinic(sick.half(), left_padded) == (True, True, False)
    assert nan_clinic(cured.half(), left_padded) == (False, True, False)


@entry("I get NaN")
def test_scores_that_overflow():
    sick = partial(with_scores_near, 30_000, "scaled after the product")
    assert nan_clinic(sick().half(), first_symbol) == (True, False, True)
    assert nan_clinic(sick().bfloat16(), first_symbol) == (False, False, False)
    assert nan_clinic(with_scores_near(30_000).half(), first_symbol) == (False, False, False)


class FusedLayer(Attention):
    def forward(self, x, real):
        parts = (self.split(linear(x)) for linear in (self.W_query, self.W_key, self.W_value))
        dropout = self.dropout if self.training or "dropout in eval" in self.bugs else 0.0
        context = F.scaled_dot_product_attention(*parts, dropout_p=dropout)
        return self.out_proj(context.transpose(1, 2).flatten(2))


@entry("The same input gives different outputs")
@pytest.mark.parametrize("kind", [Attention, FusedLayer])
def test_dropout_that_stays_on(kind):
    ids = symbols()
    for bugs in (["dropout in eval"], []):
        model = Model(read=last)
        model.layers[0] = kind(bugs, dropout=0.2)
        trained(model, first_symbol, steps=20)
        assert same(model(ids), model(ids)) == (not bugs)


@entry("The same input gives different outputs")
def test_a_model_left_in_training_mode():
    model, ids = trained(Model(dropout=0.3), plus_one, steps=20).train(), symbols()
    assert not same(model(ids), model(ids))
    assert same(model.eval()(ids), model(ids))


@entry("The same input gives different outputs")
def test_sampling():
    def sample(seed=None):
        if seed is not None:
            torch.manual_seed(seed)
        return generate(model, ids, 4, pick=lambda x: torch.multinomial(x.softmax(-1), 1)[:, 0])

    model, ids = trained(Model(causal=True), plus_one, steps=20), symbols(20, 1)
    assert not torch.equal(sample(), sample()) and same(model(ids), model(ids))
    assert torch.equal(sample(seed=1), sample(seed=1))
    assert torch.equal(generate(model, ids, 4), generate(model, ids, 4))


@entry("It runs out of memory")
def test_the_score_matrix():
    def bytes_kept(layer, length):
        """What a training step holds for its backward pass."""
        kept = {}

        def note(tensor):
            kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
            return tensor

        with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
            output = layer(torch.randn(1, length, WIDTH), torch.ones(1, length, dtype=torch.bool))
        output.sum().backward()
        return sum(kept.values())

    sick, cured = Attention([]), FusedLayer([])
    assert bytes_kept(sick, 512) / bytes_kept(sick, 1024) == pytest.approx(0.25, abs=0.03)
    assert bytes_kept(cured, 1024) < bytes_kept(sick, 1024) / 10


STICKING = "They stick to the last tokens, or to one token"


@entry(STICKING)
def test_weight_on_the_padding():
    def lengths(count=64):
        ids, _ = padded(count)
        return ids, (ids != PAD).sum(dim=1)

    def weight_on_pads(*bugs):
        model = trained(Model(*bugs, read=first), lengths)
        model(torch.tensor([[3, 5, 2, PAD, PAD, PAD]]))
        return model.layers[0].weights[0, :, 0, 3:].sum(dim=-1).max()

    assert weight_on_pads("no padding mask") > 0.5
    assert weight_on_pads() == 0


def deviation_of(model):
    [layer] = inspect_attention(model, symbols()).layers
    return (layer.queries @ layer.keys.mT * layer.scale).std()


@entry(STICKING)
def test_scores_that_are_not_scaled():
    for bugs in (["not scaled"], []):
        model = Model(*bugs, read=last, width=256, num_heads=1)
        layer, ids = model.layers[0], symbols()
        model(ids)
        leaders = layer.weights.argmax(dim=-1)
        deviation = deviation_of(model)
        trained(model, first_symbol, steps=5, lr=0.00001)(ids)
        on_the_leaders = layer.weights.gather(-1, leaders[..., None]).mean()
        if bugs:
            assert deviation > 5 and on_the_leaders > 0.8
        else:
            assert deviation < 1.5 and on_the_leaders < 0.5


@entry(STICKING)
@pytest.mark.parametrize("bugs", [["mask of -10,000"], ["minus infinity"], []])
def test_a_mask_does_not_make_scaled_scores_look_unscaled(bugs):
    assert deviation_of(Model(*bugs, read=last, causal=True)) < 1.5


@entry("The rows do not add up to 1")
@pytest.mark.parametrize("bugs", [["softmax over queries"], ["masked after softmax"], []])
def test_the_sums_of_the_rows(bugs):
    model = trained(Model(*bugs, causal=True), plus_one, steps=20)
    model(symbols())
    assert same(model.layers[0].weights.sum(dim=-1), torch.ones(())) == (not bugs)


@entry("The rows do not add up to 1")
def test_a_row_with_no_key_adds_up_to_zero():
    model = Model(causal=True)
    model(torch.tensor([[PAD, PAD, 3, 5]]))
    assert same(model.layers[0].weights.sum(dim=-1), torch.tensor([0.0, 0, 1, 1]))


class Reverser(Model):
    """Each position fetches a symbol of the source by cross-attention."""

    def __init__(self, causal, encoder):
        super().__init__(num_layers=int(encoder))
        self.cross_attention = Attention([], causal=causal)

    def forward(self, ids):
        memory, real = self.embed(ids), ids != PAD
        for layer in self.layers:
            memory = memory + layer(memory, real)
        queries = self.positions.weight[LENGTH:].expand_as(memory)
        return self.readout(self.cross_attention(queries, real, memory))


@entry("Cross-attention never looks ahead")
@pytest.mark.parametrize(
    ("causal", "encoder", "learns"),
    [(True, False, False), (True, True, True), (False, False, True)],
)
def test_a_causal_mask_in_cross_attention(causal, encoder, learns):
    def reversed_symbols(count=64):
        ids = symbols(count)
        return ids, ids.flip(1)

    model = trained(Reverser(causal, encoder), reversed_symbols, steps=200)
    assert (accuracy(model, reversed_symbols) > 0.9) == learns
    assert (not model.cross_attention.weights.triu(1).any()) == causal


@entry("Which layer and head should I look at?")
def test_scoring_heads_and_switching_them_off():
    model = Model(read=last)
    for linear in (model.layers[0].W_query, model.layers[0].W_key):
        for parameter in linear.parameters():
            parameter.data[: WIDTH // 2] = 0  # head 0 can never learn where to look
    trained(model, first_symbol)
    on_the_first = inspect_attention(model, symbols(1)).weights[0, :, -1, 0]
    assert on_the_first.argmax() == 1
    with without_heads(model, [(0, 1)]):
        assert accuracy(model, first_symbol) < 0.5
    with without_heads(model, [(0, 0)]):
        assert accuracy(model, first_symbol) > 0.95


@entry("Do Q, K and V need biases?")
def test_only_the_keys_bias_has_no_effect():
    model, ids = trained(Model(read=last), first_symbol, steps=10), symbols()
    for name in ("W_query", "W_key"):
        changed = Model(read=last).eval()
        changed.load_state_dict(model.state_dict())
        getattr(changed.layers[0], name).bias.data += 1
        assert same(changed(ids), model(ids)) == (name == "W_key")

    without = Model(read=last)
    for linear in (without.layers[0].W_query, without.layers[0].W_key, without.layers[0].W_value):
        linear.bias = None
    assert accuracy(trained(without, first_symbol), first_symbol) > 0.95


@entry("What keeps the heads from all learning the same thing?")
@pytest.mark.parametrize(
    ("start_equal", "dropout", "end_equal"),
    [(True, 0, True), (True, 0.2, False), (False, 0, False)],
)
def test_what_sets_heads_apart(start_equal, dropout, end_equal):
    model, half = Model(read=last, dropout=dropout).double(), WIDTH // 2
    layer = model.layers[0]
    if start_equal:
        for linear in (layer.W_query, layer.W_key, layer.W_value):
            for parameter in linear.parameters():
                parameter.data[half:] = parameter.data[:half]
        layer.out_proj.weight.data[:, half:] = layer.out_proj.weight.data[:, :half]
    trained(model, first_symbol, steps=30)(symbols())
    assert same(layer.weights[:, 0], layer.weights[:, 1]) == end_equal
