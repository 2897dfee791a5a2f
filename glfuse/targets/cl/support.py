"""Which operators it claims. Its parser is a later version of the GL delegate's."""

from collections.abc import Set
from functools import partial

from glfuse.ir.model import FileOperator, Model
from glfuse.ir.tensor import Tensor
from glfuse.targets.gl import support as gl
from glfuse.targets.gl.partition import halves_in

_OF_MEDIAPIPE = "Landmarks2TransformMatrix", "TransformLandmarks", "TransformTensorBilinear"
NEWEST = {
    **{name: version for name, version in gl.NEWEST.items() if name not in _OF_MEDIAPIPE},
    **dict.fromkeys(("CUMSUM", "GATHER", "ONE_HOT", "SELECT", "SELECT_V2"), 1),
    **dict.fromkeys((*gl.COMPARISONS, "ADD_N", "LOGICAL_AND", "RELU_0_TO_1", "SIGN"), 2),
    "TRANSPOSE": 4,
}


def _declined_operands(
    halves: Set[Tensor], operator: FileOperator, computed: Set[Tensor]
) -> str | None:
    operands, result = list(filter(None, operator.inputs)), operator.outputs[0]
    match operator.origin.name, operands:
        case "SELECT" | "SELECT_V2", [condition, *_] if not _broadcasts(condition, result):
            return "its condition does not line up with the last axes of its result"
        case "SELECT" | "SELECT_V2", [_, *branches] if any(
            x.rank == 2 and not gl.is_stored(x, computed) for x in branches
        ):
            return "a computed branch has rank 2"
        case "ONE_HOT", _ if not halves.isdisjoint(operands):
            return "its two values are stored as half floats"
        case "ONE_HOT", [indices, *values]:
            return _declined_one_hot(operator, indices, values[1:], computed)
        case "CONV_2D" | "DEPTHWISE_CONV_2D" | "TRANSPOSE_CONV", _ if all(
            gl.is_stored(x, computed) for x in operands
        ):
            return "it reads only constants, and the delegate does not fold those"
        case "CUMSUM", [x, _] if x.quantization:
            return "it sums quantized values"
        case "DEPTHWISE_CONV_2D", [x, *_] if (
            x.shape[3] * operator.options.depthMultiplier != result.shape[3]
        ):
            return "its stated depth multiplier does not fit its channels"
        case "PADV2", [_, *others] if not all(gl.is_stored(x, computed) for x in others):
            return "its amounts or its value are computed, and must be stored in the file"
    return None


def _broadcasts(x: Tensor, result: Tensor) -> bool:
    sizes = zip(x.shape[::-1], result.shape[::-1], strict=False)
    return x.rank <= result.rank and all(size in (1, whole) for size, whole in sizes)


def _declined_one_hot(
    operator: FileOperator, indices: Tensor, values: list[Tensor], computed: Set[Tensor]
) -> str | None:
    # Quirk: it compares the axis with the size of the last one, not with its number.
    if operator.options.axis not in (-1, *indices.shape[-1:]):
        return "its axis is not -1"
    if not all(gl.is_stored(x, computed) and x.dtype.name == "float32" for x in values):
        return "its two values are not floats that are stored in the file"
    return None


def claims_on(model: Model) -> gl.Claims:
    declines = partial(_declined_operands, halves_in(model))
    return gl.Claims(NEWEST, declines, casts_any_booleans=True)
