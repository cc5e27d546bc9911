"""What the errors of Python and PyTorch mean, in the words of the course."""

import dis
import re

from course_utils._tracing.lines import TORCH

REVERSED_BATCH = (
    "You transposed a batch. .T reverses all the axes, so the batch axis ends up last. "
    "Use .mT, which swaps only the last two."
)
_INNER_SIZES = "In a @ b, a's last size must equal b's number of rows."
_FLOAT_FOR_INT = (
    r"(ints?|integers?)\b.*(not|got|type) float"
    r"|'float' object cannot be interpreted"
    r"|slice indices must be int"
    r"|non-int of type 'float'"
    r"|valid indices \(got float"
    r"|(view|repeat_interleave)\(\) received .* got \([^)]*float"
)
# A pattern in an error message: the id of the mistake behind it, if sure, and a translation.
_TRANSLATIONS = {
    "view size is not compatible": (
        "view_after_transpose",
        "view() needs the numbers to lie in order in memory, and after a transpose or a slice "
        "they do not. Use reshape(), which copies them when it has to.",
    ),
    "on the same device": (
        "mask_on_cpu",
        "A tensor that you made is on one device, and the input on another. "
        "Make it where the input is: for an input x, pass device=x.device.",
    ),
    "not compiled with CUDA|no NVIDIA driver|No CUDA GPUs|support for mps|named a GPU": (
        "device_hard_coded",
        "You named one kind of GPU, so this fails wherever the input is on another device. "
        "Take the device from the input, as in device=x.device.",
    ),
    r"t\(\) expects a tensor with <= 2": ("transposed_batch", REVERSED_BATCH),
    r"transpose\(\) (received an invalid|takes|missing)": (
        "transpose_takes_two_axes",
        "PyTorch's transpose swaps two axes, where NumPy's takes a new order for them all. "
        "To swap the last two, write transpose(-2, -1).",
    ),
    r"bitwise_\w+\" not implemented|~ \(operator.invert\)|boolean masks|to be a boolean": (
        None,
        "A mask must hold True and False, and this one holds numbers. Add .bool().",
    ),
    "cannot be multiplied|Expected size for first two": (None, _INNER_SIZES),
    "is invalid for input of size": (
        None,
        "The new shape has to hold exactly as many numbers as the old one. Multiply its sizes.",
    ),
    "must match the size of tensor": (None, "Two shapes do not line up."),
    "'Tensor' and 'Linear'": (None, "A layer is called, not multiplied: self.W_query(x)."),
    "must be Tensor, not int": (None, "A size is a plain int. For its root, write size ** 0.5."),
    "tensor to numpy": (None, "NumPy cannot read a tensor on a GPU. Keep to PyTorch."),
    "1D tensors expected": (None, "torch.dot takes two vectors, and no matrix."),
    _FLOAT_FOR_INT: (
        "float_for_int",
        "A size or an index has to be an int, and this one is a float. / always gives a float: to "
        "divide sizes, use //, as in d_model // num_heads.",
    ),
    r"for \*: '(float|int)' and 'NoneType'": (
        None,
        "One factor is None. If it is a .grad, that stays None until loss.backward() has run.",
    ),
    "through the graph a second time": (
        None,
        "One call of backward() fills in the .grad of every parameter. Call it once for each loss.",
    ),
    "leaf Variable that requires grad": (
        None,
        "PyTorch records what is done to a parameter, and a step must stay out of that record. "
        "Change the parameter's .data.",
    ),
    "positional argument": (None, "A function got too many or too few arguments."),
}


def translate(error: BaseException, line: str) -> tuple[str | None, str]:
    """The id of the mistake behind an error, if it is sure, and an explanation."""
    known = (found for pattern, found in _TRANSLATIONS.items() if re.search(pattern, str(error)))
    id, meaning = next(known, (None, ""))
    if re.search("only one element tensors|cannot be converted to Scalar", str(error)):
        meaning = "This needs a single number, and got a tensor of several."
        if function := re.search(r"\bmath\.(exp|sqrt|log|tanh|sin|cos)\(", line):
            meaning = (
                f"math.{function[1]} takes a single number. For a tensor, use torch.{function[1]}."
            )
        elif re.search(r"[tT]ensor\(", line):
            meaning = "To join a list of tensors, use torch.stack."
    return id, f"{meaning}\nYour code raised {type(error).__name__}: {str(error)[:300]}".strip()


def is_unfinished(error: BaseException) -> bool:
    """Whether code says that it is not written yet. PyTorch raises the same for a bad type."""
    last = error.__traceback__
    if not isinstance(error, NotImplementedError) or last is None:
        return False
    while last.tb_next:
        last = last.tb_next
    code = last.tb_frame.f_code
    raised_here = dis.opname[code.co_code[last.tb_lasti]] == "RAISE_VARARGS"
    return raised_here and not code.co_filename.startswith(TORCH)
