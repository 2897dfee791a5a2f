"""Single operators that ML Drift gets wrong."""

from collections.abc import Iterator

from glfuse.faults import axes, operators, padding, weighted
from glfuse.ir import ops
from glfuse.ir.fault import Effect, Hazard
from glfuse.ir.layout import LANES
from glfuse.ir.model import FileOperator
from glfuse.ir.tensor import Tensor
from glfuse.targets.drift.hazards.wiring import (
    Wiring,
    has_activation,
    hazard,
    keeps_integers,
    main_op,
    runtime_inputs,
)
from glfuse.targets.gl.parsing.weighted import has_same_padding, same_padding

_LAYERS = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")


def wrong_kernels(wiring: Wiring) -> Iterator[Hazard]:
    finders = _transposed_convolution, _pointwise, _layer, _padding, _axes, _function, _broadcast
    for operator in wiring.operators:
        for find in finders:
            yield from find(operator)
        if operator.origin.name == "BATCH_MATMUL" and len(runtime_inputs(operator)) == 2:
            (left, before), (right, after) = map(wiring.way_back, runtime_inputs(operator))
            is_reshaped = left.shape[0] > 1
            if left is right and not is_reshaped:
                message = f"{operator.origin} multiplies a tensor with itself"
                fault = weighted.MATMUL_SAME_OPERAND
                yield hazard(fault, operator, message, before + after, Effect.FAILED)


def sparse_weights(wiring: Wiring) -> Iterator[Hazard]:
    sparse: set[Tensor | None] = set()
    for operator in wiring.model.file_operators:
        reads_sparse = not sparse.isdisjoint(operator.inputs)
        if operator.parts and reads_sparse:
            message = f"the sparse weights of {operator.origin} do not reach the GPU"
            yield hazard(weighted.SPARSE_WEIGHTS_LOST, operator, message)
        elif operator.origin.name == "DENSIFY" or reads_sparse:
            sparse.update(operator.outputs)


def _transposed_convolution(operator: FileOperator) -> Iterator[Hazard]:
    origin, op = operator.origin, main_op(operator)
    if not isinstance(op, ops.TransposedConvolution):
        return
    if has_same_padding(operator):
        sides = operator.parts[0].inputs[0].shape[1:3]
        top, left = (total // 2 for total in same_padding(op.window, sides))
        if (top, left) != op.window.before:
            message = f"{origin} pads its top and left by {(top, left)}, not {op.window.before}"
            yield hazard(padding.TRANSPOSE_CONV_PADDING, operator, message)
    if has_activation(operator):
        yield hazard(weighted.ACTIVATION_IGNORED, operator, f"{origin} drops its activation")


def _pointwise(operator: FileOperator) -> Iterator[Hazard]:
    op, part = main_op(operator), operator.parts[0]
    if not isinstance(op, ops.Convolution) or not keeps_integers(operator):
        return
    start = f"{operator.origin} has int8 weights of 1x1, so it runs as a dense layer"
    if any(step > 1 < n for step, n in zip(op.window.stride, part.output.shape[1:3], strict=True)):
        yield hazard(weighted.STRIDE_IGNORED, operator, f"{start}, without its stride")
    if part.inputs[0].shape[3] != op.weights.shape[3]:
        yield hazard(weighted.GROUPS_IGNORED, operator, f"{start}, without its groups")


def _layer(operator: FileOperator) -> Iterator[Hazard]:
    origin, (x, weights, bias, *_) = operator.origin, (*operator.inputs, None, None, None)
    if origin.name not in _LAYERS or not x or not weights:
        return
    if bias and (bias.data is None) != (weights.data is None):
        which = "bias is" if bias.data is None else "weights are"
        effect = Effect.FAILED if bias.data is None else Effect.WRONG_NUMBERS
        message = f"{origin} has a bias, and its {which} not constant"
        yield hazard(weighted.RUNTIME_OPERAND_BIAS, operator, message, effect=effect)
    if origin.name == "FULLY_CONNECTED":
        drops_axes = operator.outputs[0].rank < x.rank and x.size > x.shape[0] * x.shape[-1]
        is_integer = weights.scales is not None
        if x.rank < 2 or x.shape[-1] != weights.shape[1] or (is_integer and drops_axes):
            message = f"{origin} does not flatten {list(x.shape)} to rows of {weights.shape[1]}"
            yield hazard(weighted.IMPLICIT_FLATTEN, operator, message)


def _padding(operator: FileOperator) -> Iterator[Hazard]:
    if operator.origin.name in ("PAD", "PADV2", "MIRROR_PAD"):
        old, new = operator.parts[0].inputs[0].shape, operator.outputs[0].shape
        if (len(new) == 3 and new[0] > 1) or (len(new) == 4 and old[0] == 1 < new[0]):
            message = f"{operator.origin} pads {list(old)} along the wrong axes"
            yield hazard(padding.PAD_AXES_SHIFTED, operator, message)


def _axes(operator: FileOperator) -> Iterator[Hazard]:
    origin, op = operator.origin, main_op(operator)
    if origin.name not in ("CUMSUM", "REVERSE_V2", "TRANSPOSE"):
        return
    x, given = operator.inputs
    if not x or not given or given.data is None or not x.rank:
        return
    if origin.name == "REVERSE_V2":
        channels = x.shape[-1]
        if x.rank > 1 and x.rank - 1 in given.data % x.rank and channels > 1 and channels % LANES:
            yield hazard(axes.REVERSED_CHANNELS, operator, f"{origin} reverses {channels} channels")
    elif given.data.min() < 0:
        message = f"{origin} counts an axis from the end"
        yield hazard(axes.NEGATIVE_AXIS, operator, message, effect=Effect.FAILED)
    if isinstance(op, ops.CumulativeSum):
        if op.axis == 0 and (x.shape[0] > 1) == (x.rank < 4):
            message = f"{origin} does not sum along the first axis of {list(x.shape)}"
            yield hazard(axes.FIRST_AXIS_AS_BATCH, operator, message)
        if op.exclusive or op.reverse:
            message = f"{origin} sums from the front, and includes each element"
            yield hazard(axes.CUMSUM_FLAGS_IGNORED, operator, message)


def _function(operator: FileOperator) -> Iterator[Hazard]:
    origin, result = operator.origin, operator.outputs[0]
    if origin.name == "SOFTMAX" and result.rank == 1 and result.size > 1:
        message = f"{origin} takes each element of a vector on its own"
        yield hazard(axes.FIRST_AXIS_AS_BATCH, operator, message)
    if (
        origin.name == "LEAKY_RELU"
        and not 0 <= (slope := getattr(operator.options, "alpha", 0)) <= 1
    ):
        message = f"{origin} is right only for a slope from 0 to 1, and has {slope:g}"
        yield hazard(operators.LEAKY_RELU_SLOPE, operator, message)
    if origin.name == "POW" and (exponent := operator.inputs[1]) and exponent.data is not None:
        # It multiplies out the second and third power; a fraction has no real result anywhere.
        is_multiplied = exponent.size == 1 and exponent.data.item() in (2, 3)
        if not is_multiplied and (exponent.data % 1 == 0).any():
            message = f"{origin} has no result for a base below 0"
            yield hazard(operators.POW_NEGATIVE_BASE, operator, message)


def _broadcast(operator: FileOperator) -> Iterator[Hazard]:
    part, shape = operator.parts[0], operator.outputs[0].shape
    is_binary = isinstance(part.op, ops.Elementwise) and len(operator.inputs) == 2
    if not is_binary or len(runtime_inputs(operator)) != 1 or not 0 < len(shape) <= 4:
        return
    (x,) = runtime_inputs(operator)
    constant = next(t for t in operator.inputs if t is not x)
    if not constant or constant.size == 1:
        return
    spans_first_axis = constant.rank == len(shape) and constant.shape[0] > 1
    is_taken_for_batch = x.rank < len(shape) and x.shape[:1] > (1,)
    if is_taken_for_batch or (spans_first_axis and (len(shape) < 4 or x.shape[:1] != shape[:1])):
        message = (
            f"{operator.origin} does not line up its constant {list(constant.shape)} "
            f"with {list(x.shape)}"
        )
        yield hazard(axes.FIRST_AXIS_AS_BATCH, operator, message)
