"""A learner's wrong answer for every mistake that any exercise declares."""

import pytest

from course_utils import check
from course_utils.exercises._checker.declare import all_exercises
from tests.exercises import (
    test_a_week_later,
    test_attribution_mistakes,
    test_edges,
    test_family_mistakes,
    test_further_mistakes,
    test_messages,
    test_project_milestones,
)
from tests.exercises.learner import answer, edited

# Whole attention, in steps that each cell below takes its pick of.
SCORE = "s = q @ k.mT"
ONE_HEAD = "F.scaled_dot_product_attention(*(x @ m for m in h)"
SCALE = "d = k.shape[-1]; s = s / d**0.5"
MASK = (
    "rows, columns = s.shape[-2:]; "
    "keep = s.new_ones(rows, columns).tril(columns - rows).bool(); "
    "s = s.masked_fill(~keep, -math.inf)"
)
SOFTMAX = "w = s.softmax(-1)"
SUM = "return w @ v"
HIDE = "s = s.masked_fill(~keep, -math.inf)"


def function(arguments, *lines):
    return f"def f({arguments}):\n    " + "\n    ".join(lines)


def module(arguments, set_up, inputs, *lines):
    return (
        f"class M(nn.Module):\n  def __init__(self, {arguments}):\n    super().__init__()\n"
        f"    {set_up}\n  {function(f'self, {inputs}', *lines).replace('f(', 'forward(', 1)}"
    )


SWAP = {"queries_keys_swapped": [("q @ k.mT", "k @ q.mT")]}
SCALING = {
    "not_scaled": [("s / d**0.5", "s")],
    "scaled_by_d": [("d**0.5", "d")],
    "scaled_by_token_count": [("d = k.shape[-1]", "d = k.shape[-2]")],
    "multiplied_by_root": [("/ d**0.5", "* d**0.5")],
    "scaled_after_softmax": [("s / d**0.5", "s"), ("s.softmax(-1)", "s.softmax(-1) / d**0.5")],
}
VALUE_WIDTH = {"scaled_by_value_width": [("d = k.shape[-1]", "d = v.shape[-1]")]}
MODEL_WIDTH = {"scaled_by_model_width": [("d = k.shape[-1]", "d = x.shape[-1]")]}
MASKING = {
    "mask_missing": [("s = s.masked_fill", "s.masked_fill")],
    "mask_inverted": [("s.masked_fill(~keep", "s.masked_fill(keep")],
    "mask_transposed": [(".tril(columns - rows)", ".triu()")],
    "masked_after_softmax": [(HIDE, "pass"), ("s.softmax(-1)", "s.softmax(-1) * keep")],
    "masked_with_zero": [("-math.inf", "0.0")],
    "mask_fill_too_small": [("-math.inf", "-20")],
    "float_mask_added": [(HIDE, "s = s + keep.float()")],
    "diagonal_masked": [("columns - rows", "columns - rows - 1")],
}
SOFTENING = {
    "softmax_wrong_axis": [("softmax(-1)", "softmax(-2)")],
    "softmax_missing": [("s.softmax(-1)", "s")],
    "argmax": [("s.softmax(-1)", "F.one_hot(s.argmax(-1), s.shape[-1]).float()")],
}
RAW_VALUES = {"values_not_projected": [("w @ v", "w @ x")]}
TOO_EARLY = {"scaled_too_early": [(SCORE, f"{SCORE} / k.shape[-1] ** 0.5")]}
PROJECT = "q, k, v = x @ wq, x @ wk, x @ wv"
LAYERS = "self.W_query, self.W_key, self.W_value = (nn.Linear(a, b, bias=False) for _ in 'qkv')"
DROP = "w = F.dropout(w, self.p, self.training)"

# For each exercise: a right answer, and for each id the edits that lead to it.
SLIPS = {
    "qkv_attention": (
        function("x, wq, wk, wv", PROJECT, SCORE, SOFTMAX, SUM),
        SWAP | SOFTENING | RAW_VALUES | TOO_EARLY,
    ),
    "one_head": (
        module(
            *("a, b", LAYERS, "x", "q, k, v = self.W_query(x), self.W_key(x), self.W_value(x)"),
            *(SCORE, SOFTMAX, SUM),
        ),
        SWAP | SOFTENING | RAW_VALUES | TOO_EARLY | {
            "unwanted_bias": [(", bias=False", "")],
            "layer_missing": [("W_key", "W_keys")],
        },
    ),
    "scorer": (
        module("a, b", LAYERS, "x", "q, k = self.W_query(x), self.W_key(x)", SCORE, "return s"),
        SWAP | {"unwanted_bias": [(", bias=False", "")], "layer_missing": [("W_key", "W_keys")]},
    ),
    "write_on": (
        function(
            "m, ids, n",
            "out = ids",
            "for _ in range(n): out = torch.hstack([out, m(out).argmax(2)[:, -1:]])",
            "return out",
        ),
        {
            "first_position": [("[:, -1:]", "[:, :1]")],
            "model_run_once": [("m(out)", "m(ids)")],
            "prompt_forgotten": [("m(out)", "m(out[:, -1:])")],
            "prompt_not_returned": [("return out", "return out[:, ids.shape[1]:]")],
        },
    ),
    "simple_attention": (
        function("x", "s = x @ x.T", SOFTMAX, "return w @ x"),
        SOFTENING | {
            "returned_weights": [("w @ x", "w")],
            "features_compared": [("x @ x.T", "x.T @ x"), ("w @ x", "x @ w")],
        },
    ),
    "scaled_weights": (
        function("q, k", SCORE, SCALE, SOFTMAX, "return w"),
        SWAP | SCALING | SOFTENING,
    ),
    "scaled_head": (
        function("x, wq, wk, wv", PROJECT, SCORE, SCALE, SOFTMAX, SUM),
        SWAP | SCALING | VALUE_WIDTH | MODEL_WIDTH | SOFTENING | RAW_VALUES,
    ),
    "masked_weights": (function("s", MASK, SOFTMAX, "return w"), MASKING | SOFTENING),
    "causal_attention": (
        function("q, k, v", SCORE, SCALE, MASK, SOFTMAX, SUM),
        SWAP | SCALING | VALUE_WIDTH | MASKING | SOFTENING,
    ),
    "padded_attention": (
        function(
            *("q, k, v, real", SCORE, SCALE, MASK.replace(".bool()", ".bool() & real[:, None]")),
            *(SOFTMAX, "w = torch.where(w.isnan(), 0, w)", SUM),
        ),
        SWAP | SCALING | VALUE_WIDTH | MASKING | SOFTENING | {
            "empty_row_nan": [("torch.where(w.isnan(), 0, w)", "w")],
            "mask_fill_too_small": [
                ("-math.inf", "-20"), ("w.isnan()", "~keep.any(-1, keepdim=True)")
            ],
            "empty_row_uniform": [("-math.inf", "-1e9")],
            "mask_missing": [(".tril(columns - rows)", "")],
            "padding_ignored": [(" & real[:, None]", "")],
            "padding_on_queries": [("real[:, None]", "real[..., None]")],
        },
    ),
    "dropout_attention": (
        module("p", "self.p = p", "q, k, v", SCORE, SCALE, SOFTMAX, DROP, SUM),
        SCALING | VALUE_WIDTH | SOFTENING | {
            "dropout_in_eval": [(", self.training", "")],
            "dropout_missing": [("self.training", "False")],
            "dropout_rate": [("w, self.p", "w, 1 - self.p")],
            "dropout_rescaling": [(DROP, f"{DROP}; w = w / w.sum(-1, keepdim=True)")],
            "dropout_on_context": [(DROP, "w = w @ v; " + DROP), (SUM, "return w")],
        },
    ),
    "multi_head_attention": (
        function(
            "x, wq, wk, wv, wo, h",
            "split = lambda t: t.unflatten(-1, (h, -1)).transpose(1, 2)",
            "q, k, v = (split(x @ m) for m in (wq, wk, wv))",
            *(SCORE, SCALE, MASK, SOFTMAX),
            "return (w @ v).transpose(1, 2).reshape(x.shape) @ wo",
        ),
        SWAP | SCALING | MODEL_WIDTH | MASKING | SOFTENING | {
            "split_by_bare_view": [
                ("unflatten(-1, (h, -1)).transpose(1, 2)", "view(len(t), h, t.shape[1], -1)")
            ],
            "heads_not_split": [("(h, -1)", "(1, -1)")],
            "input_sliced": [
                (
                    "split(x @ m)",
                    "split(x) @ torch.stack([m.chunk(h)[i].chunk(h, 1)[i] for i in range(h)])",
                )
            ],
            "merged_without_transpose": [(".transpose(1, 2).reshape", ".reshape")],
            "no_output_projection": [(" @ wo", "")],
            "output_matrix_transposed": [("@ wo", "@ wo.T")],
            "matrices_transposed": [("x @ m", "x @ m.T"), ("@ wo", "@ wo.T")],
        },
    ),
    "multi_head_module": (
        module(
            "a, h",
            "self.h = h; self.W_query, self.W_key, self.W_value, self.out_proj = "
            "(nn.Linear(a, a) for _ in range(4))",
            "x",
            "h, layers = self.h, (self.W_query, self.W_key, self.W_value)",
            "split = lambda t: t.unflatten(-1, (h, -1)).transpose(1, 2)",
            "q, k, v = (split(m(x)) for m in layers)",
            *(SCORE, SCALE, MASK, SOFTMAX),
            "return self.out_proj((w @ v).transpose(1, 2).reshape(x.shape))",
        ),
        SWAP | SCALING | MODEL_WIDTH | MASKING | SOFTENING | {
            "split_by_bare_view": [
                ("unflatten(-1, (h, -1)).transpose(1, 2)", "view(len(t), h, t.shape[1], -1)")
            ],
            "heads_not_split": [("(h, -1)", "(1, -1)")],
            "input_sliced": [
                (
                    "split(m(x))",
                    "split(x) @ torch.stack("
                    "[m.weight.T.chunk(h)[i].chunk(h, 1)[i] for i in range(h)])",
                )
            ],
            "merged_without_transpose": [(".transpose(1, 2).reshape", ".reshape")],
            "no_output_projection": [("return self.out_proj", "return ")],
            "output_matrix_transposed": [
                ("return self.out_proj", "return "),
                ("x.shape))", "x.shape)) @ self.out_proj.weight"),
            ],
            "matrices_transposed": [
                ("m(x)", "x @ m.weight"),
                ("return self.out_proj", "return "),
                ("x.shape))", "x.shape)) @ self.out_proj.weight"),
            ],
            "not_a_module": [("(nn.Module)", "")],
            "layer_missing": [("W_key", "W_keys")],
            "bias_missing": [("(a, a)", "(a, a, bias=False)")],
            "bias_unused": [("m(x)", "x @ m.weight.T")],
        },
    ),
    "portable_weights": (
        function("s", MASK, SOFTMAX, "return w"),
        MASKING | SOFTENING | {"moved_to_cpu": [("return w", "return w.cpu()")]},
    ),
    "fused_attention": (
        function("q, k, v, blocked", SCORE, SCALE, "keep = ~blocked", HIDE, SOFTMAX, SUM),
        {
            **SCALING,
            **VALUE_WIDTH,
            **MASKING,
            "mask_transposed": [("~blocked", "~blocked.T")],
            "diagonal_masked": [("~blocked", "(~blocked).tril(-1)")],
            "mask_ignored": [("~blocked", "torch.ones_like(blocked).tril()")],
        },
    ),
    "cross_attention": (
        function("q, k", "v = k", SCORE, SCALE, SOFTMAX, SUM),
        SCALING | SOFTENING | {
            "sequences_swapped": [("f(q, k)", "f(k, q)")],
            "self_not_cross": [("v = k", "v = k = q")],
        },
    ),
    "cached_attention": (
        function("q, k, v", SCORE, SCALE, MASK, SOFTMAX, SUM),
        SCALING | VALUE_WIDTH | MASKING | SOFTENING | {"mask_top_left": [("columns - rows", "0")]},
    ),
    "head_list": (
        module(
            *("heads", "self.heads = nn.ModuleList(heads)", "x"),
            "return torch.cat([head(x) for head in self.heads], -1)",
        ),
        {"heads_in_plain_list": [("nn.ModuleList", "list")]},
    ),
    "width_per_head": (
        function(
            "width, h",
            "assert width % h == 0, (width, h, [n for n in range(1, 99) if width % n == 0])",
            "return width // h",
        ),
        {"width_not_divisible": [("assert ", "")], "error_without_numbers": [("== 0, ", "== 0 #")],
         "float_for_int": [("//", "/")]},
    ),
    "dot_by_loop": (
        function("a, b", "t = 0", "for x, y in zip(a, b):", "    t += x * y", "return t"),
        {
            "products_not_summed": [("return t", "return a * b")],
            "last_product_only": [("+=", "=")],
            "returned_inside_loop": [("return", "    return")],
            "all_pairs_multiplied": [("zip(a, b)", "[(x, y) for x in a for y in b]")],
            "pairs_added": [("x * y", "x + y")],
        },
    ),
    "online_attention": (
        function(
            "scores, values",
            "top, total, blend = -math.inf, 0, 0",
            "for score, value in zip(scores.tolist(), values):",
            "    new = max(top, score)",
            "    fix, share, top = math.exp(top - new), torch.tensor(score - new).exp(), new",
            "    total, blend = total * fix + share, blend * fix + share * value",
            "return blend / total",
        ),
        {
            "blend_not_rescaled": [("blend * fix", "blend")],
            "highest_starts_at_zero": [("-math.inf", "0")],
            "total_not_rescaled": [("total * fix", "total")],
            "nothing_rescaled": [(" * fix", "")],
            "not_normalised": [(" / total", "")],
            "exp_overflow": [("max(top, score)", "0")],
        },
    ),
}  # fmt: skip

# For each short exercise: its arguments (None for a value), and for each id a wrong expression.
NUDGES = "torch.full_like(x, 1e-6).diag()"
ONE_LINERS = {
    "matrix_of": ("m, n", {
        "row_column_swapped": "torch.stack([m(step) for step in torch.eye(n)], dim=1)",
        "axes_stepped_together": "m(torch.ones(n))",
    }),
    "cat_meets_sat": (None, {"land_apart": "torch.ones(2, 2)", "zero_matrix": "torch.zeros(2, 2)"}),
    "one_map": ("maps", {"maps_reversed": "torch.linalg.multi_dot(maps[::-1])"}),
    "fine_for": ("logits, right", {
        "sign_flipped": "torch.softmax(logits, 0)[right].log()",
        "log_missing": "torch.softmax(logits, 0)[right]",
        "softmax_missing": "-torch.log(logits[right])",
    }),
    "gradient_by_nudging": ("g, x", {
        "not_divided_by_nudge": f"torch.stack([g(x + e) - g(x) for e in {NUDGES}])",
        "nudges_pile_up": f"torch.stack([g(x + e) - g(x) for e in {NUDGES}.cumsum(0)]) / 1e-6",
        "sign_flipped": f"torch.stack([g(x) - g(x + e) for e in {NUDGES}]) / 1e-6",
    }),
    "softmax_backward": ("w, g", {
        "gain_not_taken_back": "w * g",
        "plain_average": "w * (g - sum(g) / len(g))",
        "gain_missing": "g - torch.dot(w, g)",
    }),
    "key_matrix_gradient": ("x, q, g", {
        "row_column_swapped": "torch.stack([s * q for s in g]).T @ x",
        "stopped_at_the_keys": "torch.stack([s * q for s in g])",
    }),
    "real_tokens": ("lengths, n", {
        "one_pad_kept": "torch.tensor([[i <= k for i in range(n)] for k in lengths.tolist()])",
        "pads_marked": "~(torch.arange(n) < lengths.view(-1, 1))",
        "sentences_in_columns": "lengths > torch.arange(n).view(-1, 1)",
    }),
    "real_positions": ("real", {
        "positions_not_shifted": "torch.where(real, torch.arange(real.shape[1]), 0)",
        "counted_from_one": "torch.cumsum(real, 1)",
        "padding_not_at_zero": "torch.cumsum(real, 1) - 1",
    }),
    "look_back": ("n, steps", {
        "looks_ahead": "torch.eye(n).roll(steps, 1).triu()",
        "wraps_round": "torch.stack([torch.eye(n)[i - steps] for i in range(n)])",
    }),
    "induction_scores": ("word, before", {
        "queries_keys_swapped": "before @ word.mT",
        "finds_its_own_copy": "word @ word.mT",
    }),
    "call_torch_layer": ("layer, x, real", {
        "batch_first_missing": "layer(x, x, x, real.logical_not())[0]",
        "mask_inverted": "layer(*[x.permute(1, 0, 2)] * 3, real)[0].permute(1, 0, 2)",
    }),
    "look_up": ("e, ids", {"picked_columns": "e[:, ids]", "ids_ignored": "e[0:len(ids)]"}),
    "embed_with_positions": ("e, p, ids", {
        "positions_by_id": "torch.stack([e[i] + p[i] for i in ids])",
        "positions_missing": "e[ids]",
        "positions_appended": "torch.hstack([e[ids], p[:len(ids)]])",
    }),
    "right_angle": (None, {"zero_vector": "torch.zeros(2)", "not_at_right_angles": "[1, 3]"}),
    "outscore_cat": (None, {"score_too_low": "[2, 1, 5, 5]", "same_direction": "[4, 2, 0, 0]"}),
    "score_tokens": ("q, x", {
        "products_not_summed": "torch.stack([q * row for row in x])",
        "summed_down_columns": "sum(q * row for row in x)",
    }),
    "stable_softmax": ("s", {
        "exp_overflow": "torch.exp(s) / sum(torch.exp(s))",
        "divided_by_sum": "s / sum(s)",
        "not_normalised": "torch.exp(s - max(s))",
        "divided_by_top_score": "torch.exp(s / max(s)) / sum(torch.exp(s / max(s)))",
        "wrong_shift": "torch.exp(s - min(s)) / sum(torch.exp(s - min(s)))",
    }),
    "attend_one": ("q, x", {
        "softmax_missing": "sum(q.dot(row) * row for row in x)",
        "argmax": "max(x, key=q.dot)",
        "returned_weights": "F.softmax(x @ q, 0)",
        "rows_not_summed": "torch.stack([w * row for w, row in zip(F.softmax(x @ q, 0), x)])",
        "blend_averaged": "(F.softmax(x @ q, 0).unsqueeze(1) * x).mean(0)",
    }),
    "read_weight": ("w, a, b", {"row_column_swapped": "w[b][a]"}),
    "matmul_by_loops": ("a, b", {
        "rows_times_rows": "torch.tensor([[r.dot(c) for c in b] for r in a])",
        "row_column_swapped": "torch.tensor([[r.dot(c) for r in a] for c in b.T])",
        "cell_by_cell": "a * b",
    }),
    "softmax_rows": ("s", {
        "softmax_wrong_axis": "s.exp() / s.exp().sum(0)",
        "softmax_whole_table": "s.flatten().softmax(0).view_as(s)",
    }),
    "mat_finds_on": (None, {"other_token_wins": "torch.tensor([0.0, 0, 1, 1])"}),
    "batch_scores": ("q, k", {"queries_keys_swapped": "torch.bmm(k, q.transpose(1, 2))"}),
    "step_downhill": ("loss, ws, lr", {
        "gradients_accumulate": "loss.backward(), [w.data.sub_(lr * w.grad) for w in ws]",
        "sign_flipped": "[w.data.add_(lr * g) for w, g in zip(ws, torch.autograd.grad(loss, ws))]",
        "no_update": "loss.backward(), [w - lr * w.grad for w in ws]",
    }),
    "training_step": ("o, loss", {
        "gradients_accumulate": "loss.backward(), o.step()",
        "no_update": "loss.backward(), o.zero_grad(), o.step()",
    }),
    "past_mask": ("n", {
        "mask_inverted": "torch.arange(n) > torch.arange(n)[:, None]",
        "mask_transposed": "torch.arange(n) >= torch.arange(n)[:, None]",
        "diagonal_masked": "torch.arange(n) < torch.arange(n)[:, None]",
    }),
    "join_heads": ("c", {"joined_wrong_axis": "torch.cat(c)", "heads_added": "sum(c[1:], c[0])"}),
    "many_heads": ("x, hs, w", {
        "mask_missing": f"torch.cat([{ONE_HEAD}) for h in hs], 2) @ w",
        "output_projection_missing": f"torch.cat([{ONE_HEAD}, is_causal=True) for h in hs], 2)",
    }),
    "split_into_heads": ("x, h", {
        "split_by_bare_view": "x.reshape(x.size(0), h, x.size(1), x.size(2) // h)",
        "split_not_transposed": "x.view(x.size(0), x.size(1), h, -1)",
        "heads_interleaved": "torch.stack([x[..., i::h] for i in range(h)], 1)",
    }),
    "merge_the_heads": ("c", {"merged_without_transpose": "c.view(c.size(0), c.size(2), -1)"}),
    "hide_padding": ("s, real", {
        "padding_over_heads": "s.masked_fill(~real.unsqueeze(1), -1e9)",
        "padding_on_queries": "s.masked_fill(~real.unsqueeze(1).unsqueeze(3), -math.inf)",
        "mask_inverted": "torch.where(real[:, None, None], -math.inf, s)",
        "mask_missing": "s.clone()",
    }),
    "score_bytes": ("h, n", {
        "counted_numbers": "h * n**2",
        "linear_in_tokens": "h * n * 4",
        "heads_forgotten": "n**2 * 4",
    }),
    "additive_scores": ("q, k, v", {
        "tanh_missing": "torch.stack([v.dot(q + key) for key in k])",
        "tanh_misplaced": "torch.stack([torch.tanh(v.dot(q + key)) for key in k])",
        "multiplied_not_added": "torch.stack([v.dot(torch.tanh(q * key)) for key in k])",
    }),
    "normalise_rows": ("x", {
        "normalised_across_tokens": "F.layer_norm(x.mT, x.shape[-2:-1]).mT",
        "keepdim_missing": "(c := x - x.mean(-1)) / torch.sqrt((c * c).mean(-1) + 1e-5)",
        "sample_variance": "(x - x.mean(-1, keepdim=True)) / x.std(-1, keepdim=True)",
        "divided_by_variance": "(x - x.mean(-1, True)) / x.var(-1, correction=0, keepdim=True)",
    }),
    "run_block": ("x, att, mlp, norm=lambda t: F.layer_norm(t, t.shape[-1:])", {
        "residual_missing": "mlp(norm(att(norm(x))))",
        "norm_missing": "(y := x + att(x)) + mlp(y)",
        "residual_normalised": "(y := norm(norm(x) + att(norm(x)))) + mlp(y)",
        "mlp_sees_old_x": "x + att(norm(x)) + mlp(norm(x))",
        "residual_from_old_x": "x + mlp(norm(x + att(norm(x))))",
    }),
    "key_weight": ("w", {
        "loaded_untransposed": "w[:, len(w):2 * len(w)]",
        "wrong_third": "w[:, :len(w)].T",
    }),
    "previous_token_score": ("w", {
        "row_column_swapped": "torch.einsum('lhii->lhi', w[..., :-1, 1:]).mean(-1)",
        "main_diagonal": "torch.stack([w[..., i, i] for i in range(w.size(-1))]).mean(0)",
        "diagonal_of_layers": "torch.diagonal(w, offset=-1).mean(dim=-1)",
        "summed_not_averaged": "sum(w[..., i, i - 1] for i in range(1, w.size(-1)))",
    }),
    "extend_cache": ("old, new", {
        "cache_reversed": "torch.cat((new, old), 1)",
        "joined_wrong_axis": "torch.cat((old, new))",
    }),
    "cache_bytes": ("layers, n, d", {
        "values_forgotten": "layers * n * d * 4",
        "queries_cached": "3 * layers * n * d * 4",
        "counted_numbers": "2 * layers * n * d",
    }),
    "turn_arrow": ("v, t", {
        "turned_clockwise": "v @ torch.tensor([[t.cos(), -t.sin()], [t.sin(), t.cos()]])",
        "minus_missing": "v * t.cos() + v.flip(0) * t.sin()",
    }),
    "share_key_heads": ("k, h", {"groups_tiled": "torch.cat([k] * (h // k.size(1)), 1)"}),
    "window_mask": ("n, w", {
        "window_off_by_one": "torch.ones(n, n).tril().triu(-w).bool()",
        "window_not_causal": "torch.ones(n, n).triu(1 - w).bool()",
        "mask_inverted": "torch.ones(n, n).tril().triu(1 - w) == 0",
        "mask_transposed": "torch.ones(n, n).triu().tril(w - 1).bool()",
    }),
    "rescale": ("total, old, new", {
        "rescaled_backwards": "total * math.exp(new - old)",
        "exp_overflow": "total * (torch.exp(old) / torch.exp(new))",
    }),
}  # fmt: skip

WRONG = {
    (name, id): edited(cell, *edits)
    for name, (cell, slips) in SLIPS.items()
    for id, edits in slips.items()
} | {
    (name, id): function(arguments, f"return {wrong}") if arguments else f"value = {wrong}"
    for name, (arguments, slips) in ONE_LINERS.items()
    for id, wrong in slips.items()
}
ELSEWHERE = (
    test_a_week_later.WRONG
    | test_attribution_mistakes.WRONG
    | test_edges.WRONG
    | test_family_mistakes.WRONG
    | test_further_mistakes.WRONG
    | test_messages.WRONG
    | test_project_milestones.WRONG
)


@pytest.mark.parametrize("name", SLIPS)
def test_the_cell_passes_before_any_slip(name):
    result = check(name, answer(SLIPS[name][0]))
    assert result.passed, result.message


@pytest.mark.parametrize(("name", "id"), WRONG)
def test_each_mistake_gets_its_own_diagnosis(name, id):
    result = check(name, answer(WRONG[name, id]))
    assert result.mistakes == (id,), result.message
    assert all_exercises()[name].section in result.message
    assert "Reread" in result._repr_html_()


def test_no_declared_mistake_is_left_out():
    declared = {
        (exercise.name, id)
        for exercise in all_exercises().values()
        for mistake in exercise.mistakes
        for id in ([mistake.id] if isinstance(mistake.id, str) else mistake.id)
    }
    assert declared - WRONG.keys() - ELSEWHERE.keys() == set()
