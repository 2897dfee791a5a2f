"""Faults of single operators."""

import numpy as np

from glfuse.editing import idioms
from glfuse.editing.editor import Editor
from glfuse.ir.fault import ON_BOTH, ON_DRIFT, Fault, Hazard
from glfuse.ir.model import FileOperator
from glfuse.ir.tensor import Values

_LARGEST_WINDOW = 1 << 15  # some drivers cut long loops short
_HIGHEST_POWER = 8


def _mean_as_pool(editor: Editor, hazard: Hazard) -> str:
    x, output = editor.input(), editor.output
    if x.quantization != output.quantization:  # a quantized pool does not rescale
        return _mean_of_a_row(editor)
    if x.layout.pixels > _LARGEST_WINDOW:
        x = idioms.average_pool(editor, x, (8, 8))
    pooled = idioms.average_pool(editor, x, x.shape[1:3], output if output.rank == 4 else None)
    if pooled is not output:
        idioms.reshape(editor, pooled, output)
    editor.remove()
    return "replaced it with AVERAGE_POOL_2D"


def _mean_of_a_row(editor: Editor) -> str:
    batch, height, width, channels = editor.input().shape
    editor.set_input(
        0, idioms.reshape(editor, editor.input(), (batch, 1, height * width, channels))
    )
    return "reshaped its input to one row, which is not tiled"


TILED_MEAN = Fault(
    "tiled_mean",
    summary="MEAN over a map launches 8x8 threads, however many tiles there are",
    remedy="Use AVERAGE_POOL_2D over the whole map",
    repair=_mean_as_pool,
)


def _leaky_as_prelu(editor: Editor, hazard: Hazard) -> str:
    x = editor.input()
    slopes = np.full((1, 1, x.shape[-1])[-max(x.rank - 1, 1) :], editor.operator.options.alpha)
    editor.emit("PRELU", [x, editor.constant(slopes, like=x)], editor.output)
    editor.remove()
    return "replaced it with PRELU"


LEAKY_RELU_SLOPE = Fault(
    "leaky_relu_slope",
    summary="LEAKY_RELU is wrong for a slope outside 0 to 1",
    remedy="Use PRELU with that slope",
    repair=_leaky_as_prelu,
    engines=ON_BOTH,
)


SLOPE_NAMES_CLASH = Fault(
    "slope_names_clash",
    summary="a kernel into which a PRELU and a LEAKY_RELU are linked does not compile",
    remedy="Use PRELU in place of the LEAKY_RELU",
    repair=_leaky_as_prelu,
    engines=ON_DRIFT,
)


def _multiply_out(editor: Editor, hazard: Hazard) -> str | None:
    x, exponent = editor.input(), editor.input(1).data
    if exponent is None or exponent.size > 1 or exponent.item() not in range(2, _HIGHEST_POWER + 1):
        return None
    power = x
    for left in reversed(range(int(exponent.item()) - 1)):
        power = idioms.binary(editor, "MUL", power, x, None if left else editor.output)
    editor.remove()
    return "replaced it with multiplications"


def _has_base_of_zero_or_less(operator: FileOperator, values: Values) -> bool:
    base = operator.parts[0].inputs[0]
    return bool(np.any((values[base] if base.data is None else base.data) <= 0))


POW_NEGATIVE_BASE = Fault(
    "pow_negative_base",
    summary="POW has no result for a negative base",
    remedy="Write a whole power with MUL, or make sure the base is positive",
    repair=_multiply_out,
    can_strike=_has_base_of_zero_or_less,
    engines=ON_BOTH,
)


BATCH_IGNORED = Fault(
    "batch_ignored",
    summary="only the first item of a batch is computed",
    remedy="Convert the model with a batch of 1, and run it once for each item",
    is_lowered=True,
)


LSTM_UNITS = Fault(
    "lstm_units",
    summary="the basic LSTM is wrong unless 4 divides its units",
    remedy="Pad the cell to a multiple of four units",
)


UNPOOLING_SIZE = Fault(
    "unpooling_size",
    summary="MaxUnpooling2D makes a map of another size, or shifts it",
    remedy="Use VALID padding, and a stride that equals the window",
)


ARGMAX_INDICES = Fault(
    "argmax_indices",
    summary="the indices of MaxPoolingWithArgmax2D read as zeros in an output",
    remedy="Hand the indices only to MaxUnpooling2D, and do not make them an output",
)


LANDMARKS_ROTATION = Fault(
    "landmarks_rotation",
    summary="Landmarks2TransformMatrix does not rotate when two landmarks are level",
    remedy="Choose rotation landmarks that never share a coordinate exactly",
)
