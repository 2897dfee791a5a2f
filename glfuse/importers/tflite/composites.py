"""Converters for layers that are written out as several simpler operations."""

import numpy as np

from glfuse.importers.tflite.reader import Reader, converts, require, require_floats
from glfuse.importers.tflite.windows import bias_of, feature_map, weights_of
from glfuse.ir import ops
from glfuse.ir.tensor import FLOAT32, Tensor


def basic_lstm(reader: Reader) -> list[Tensor]:
    """One step. The last two outputs are the kernel's scratch tensors, which the file lists."""
    x, *_ = [reader.input(position, rank=2) for position in (0, 1, 4)]
    activation, state = reader.read_state(1), reader.read_state(4)
    require_floats(x, activation, state)
    weights, (batch, units) = weights_of(reader, 2, rank=2), state.shape
    depth = x.shape[1] + units
    fits = (x.shape[0], activation.shape, weights.shape) == (batch, state.shape, (4 * units, depth))
    require(fits, f"its weights, input {x.describe()} and state {state.describe()} do not fit")
    reader.constant(3)  # refuses a bias that is known only at run time
    joined = reader.emit(ops.Concat(1), [x, activation], (batch, depth))
    dense = ops.FullyConnected(weights[:, None, None], bias_of(reader, 3, 4 * units))
    gates = reader.emit(dense, [joined], (batch, 4 * units))
    admit, candidate, keep, show = (
        reader.elementwise(
            function, reader.emit(ops.Slice((0, i * units), (1, 1)), [gates], state.shape)
        )
        for i, function in enumerate(["sigmoid", "tanh", "sigmoid", "sigmoid"])
    )
    admitted = reader.elementwise("mul", admit, candidate)
    state = reader.elementwise("add", admitted, reader.elementwise("mul", keep, state))
    activation = reader.elementwise("mul", show, reader.elementwise("tanh", state))
    reader.write_state(1, activation)
    reader.write_state(4, state)
    return [activation, state, joined, gates]


@converts("LOCAL_RESPONSE_NORMALIZATION")
def _local_response_normalization(reader: Reader) -> Tensor:
    """The sum over neighbouring channels is a convolution, once the channels are a map's width."""
    x = feature_map(reader)
    batch, height, width, channels = x.shape
    radius = min(reader.option("radius", 0), channels)
    require(radius >= 0, f"its radius {radius} is negative")
    window = ops.Window((1, 2 * radius + 1), before=(0, radius), after=(0, radius))
    weights = np.full((1, *window.size, 1), reader.option("alpha", 0.0), FLOAT32)
    bias = np.full(1, reader.option("bias", 0.0), FLOAT32)
    rows = reader.reshape(reader.elementwise("square", x), (batch, height * width, channels, 1))
    sums = reader.emit(ops.Depthwise(weights, bias, window), [rows], rows.shape)
    exponent = -reader.option("beta", 0.0)
    factors = reader.elementwise("pow", reader.reshape(sums, x.shape), exponent)
    return reader.elementwise("mul", x, factors)
