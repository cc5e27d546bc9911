"""transformers reads a checkpoint, and our GPT takes its weights: every one of them, or none."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from tokenizers import Tokenizer
from torch import nn

from course_utils._support.progress_bar import progress_bar
from course_utils.device import pick_device
from course_utils.models._loading.settings import Unsupported, gpt_arguments, read_config
from course_utils.models.hub import WEIGHTS, model_file
from course_utils.models.pretrained import Pretrained

# For each part of a tensor's name in transformers, ours.
RENAMED = {
    "transformer.wte": "token_embedding",
    "transformer.wpe": "position_embedding",
    "transformer.h.": "blocks.",
    "transformer.ln_f": "final_norm",
    "ln_": "norm",
    "attn.c_proj": "attention.out_proj",
    "c_fc": "0",
    "c_proj": "2",
    "model.embed_tokens": "token_embedding",
    "model.layers": "blocks",
    "model.norm": "final_norm",
    "input_layernorm": "norm1",
    "post_attention_layernorm": "norm2",
    "self_attn.q_proj": "attention.W_query",
    "self_attn.k_proj": "attention.W_key",
    "self_attn.v_proj": "attention.W_value",
    "self_attn.o_proj": "attention.out_proj",
    "lm_head": "readout",
}


def load_pretrained(
    name_or_folder: str | os.PathLike[str], device: str | torch.device | None = None
) -> Pretrained:
    """Load "gpt2", "distilgpt2", "smollm2", a hub name or a folder, in float32 and eval mode.

    The model is on `device`, or else on the one that `pick_device` picks.
    """
    device = pick_device(device)
    config_file = model_file(name_or_folder, "config.json")
    with _reading(config_file):
        config = read_config(json.loads(config_file.read_bytes()))
    tokenizer_file = model_file(name_or_folder, "tokenizer.json")
    with _reading(tokenizer_file):
        tokenizer = Tokenizer.from_file(str(tokenizer_file))
    tokenizer.no_truncation()
    tokenizer.no_padding()
    with _reading(config_file), torch.device("meta"):  # shapes only, and no random numbers
        model = Pretrained(tokenizer, **gpt_arguments(config))

    files = _weight_files(name_or_folder)
    for path in files:
        _check_weight_file(path)
    with _reading(*files):
        theirs = _from_pretrained(files[0].parent, config)
    model.load_state_dict(_our_state_dict(theirs, device), assign=True)
    model.end_ids = _end_ids(theirs)
    return model.eval().requires_grad_(False)


def _end_ids(theirs: Any) -> set[int]:
    """A chat model may list further ones in generation_config.json, beside those of config.json."""
    ids: set[int] = set()
    for given in (theirs.config.eos_token_id, theirs.generation_config.eos_token_id):
        if given is not None:
            ids.update(given if isinstance(given, list) else [given])
    return ids


def _weight_files(name_or_folder: str | os.PathLike[str]) -> list[Path]:
    try:
        return [model_file(name_or_folder, WEIGHTS)]
    except FileNotFoundError as no_single_file:
        try:
            index = model_file(name_or_folder, f"{WEIGHTS}.index.json")
        except FileNotFoundError:
            raise no_single_file from None
    with _reading(index):
        first, *others = sorted(set(json.loads(index.read_bytes())["weight_map"].values()))
    return [model_file(name_or_folder, shard) for shard in (first, *others)]


def _check_weight_file(path: Path) -> None:
    """transformers would not say which shard is cut off, and would read integers as weights."""
    with _reading(path), safe_open(path, "pt") as file:
        keys = file.keys()
        for key in keys:
            if (dtype := file.get_slice(key).get_dtype())[0] in "IU" and key.endswith("weight"):
                raise Unsupported(f"{key} is quantised to {dtype}")


def _from_pretrained(folder: Path, config: Any) -> nn.Module:
    from transformers import AutoModelForCausalLM, logging

    with ExitStack() as undo:  # it reports on stderr; we raise instead
        undo.callback(logging.set_verbosity, logging.get_verbosity())
        logging.set_verbosity_error()
        if logging.is_progress_bar_enabled():
            undo.callback(logging.enable_progress_bar)
            logging.disable_progress_bar()
        loaded: Any = AutoModelForCausalLM.from_pretrained(
            folder, config=config, dtype=torch.float32, output_loading_info=True
        )
    theirs, report = loaded
    if missing := sorted(report["missing_keys"]):
        raise KeyError(f"it has no {missing[0]}")
    # Older files also store the number that fills their causal mask.
    if unread := sorted(key for key in report["unexpected_keys"] if "masked_bias" not in key):
        more = f" and {len(unread) - 3} more" if len(unread) > 3 else ""
        raise Unsupported(f"its config.json has no place for {', '.join(unread[:3])}{more}")
    return theirs


def _our_state_dict(theirs: nn.Module, device: torch.device) -> dict[str, nn.Parameter]:
    state = {}
    for name, tensor in progress_bar(list(theirs.named_parameters()), "loading the parameters"):
        # GPT-2 stores matrices as (in, out), nn.Linear as (out, in). t() leaves a vector as it is.
        weight = tensor.detach().t() if name.startswith("transformer.h.") else tensor.detach()
        # A copy, since theirs may be mapped from the file.
        weight = weight.to(device, copy=True, memory_format=torch.contiguous_format)
        name = re.sub("|".join(map(re.escape, RENAMED)), lambda part: RENAMED[part[0]], name)
        if "attn.c_attn" in name:  # GPT-2 joins three projections in one
            for role, third in zip(("W_query", "W_key", "W_value"), weight.chunk(3)):
                state[name.replace("attn.c_attn", f"attention.{role}")] = nn.Parameter(third)
        else:
            state[name] = nn.Parameter(weight)
    return {"readout.weight": state["token_embedding.weight"]} | state  # tied, unless it is listed


@contextmanager
def _reading(*paths: Path) -> Iterator[None]:
    """Turn the errors of reading a bad file into one that names it."""
    try:
        yield
    except (Unsupported, OSError, ImportError, MemoryError):
        raise
    except Exception as error:  # tokenizers raises a bare Exception
        raise ValueError(
            f"{' or '.join(map(str, paths))} is cut off, damaged or from another model "
            f"({str(error)[:200]}). Delete {' and '.join(str(path.resolve()) for path in paths)}, "
            "then download or copy it again."
        ) from error
