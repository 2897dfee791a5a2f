"""Converters for convolutions, pools, resizes and fully connected layers."""

from dataclasses import replace

from ai_edge_litert import schema_py_generated as schema

from glfuse.importers.tflite import runtime_weights
from glfuse.importers.tflite.reader import Reader, converts, require, require_floats, supported
from glfuse.ir import ops
from glfuse.ir.deferred import converted
from glfuse.ir.layout import Array, Shape, divide_up
from glfuse.ir.model import FileOperator
from glfuse.ir.tensor import FLOAT32, MAX_ELEMENTS, Tensor


def feature_map(reader: Reader, position: int = 0) -> Tensor:
    x = reader.input(position, rank=4)
    require_floats(x)
    return x


def padded(window: ops.Window, shape: Shape, same: bool) -> ops.Window:
    """The window with the padding that it needs over a map of this shape."""
    steps = window.size + window.stride + window.dilation
    require(0 < min(steps) <= max(steps) <= 1 << 16, "a window size or stride is out of range")
    if not same:
        return window
    rows, columns = (
        max((divide_up(size, stride) - 1) * stride + window.reach(axis) - size, 0)
        for axis, (size, stride) in enumerate(zip(shape[1:3], window.stride, strict=True))
    )
    fits = (shape[1] + rows) * (shape[2] + columns) <= MAX_ELEMENTS
    require(fits, f"its window needs {rows} rows and {columns} columns of padding, too many")
    before = rows // 2, columns // 2
    return replace(window, before=before, after=(rows - before[0], columns - before[1]))


def _window(reader: Reader, size: Shape, shape: Shape) -> ops.Window:
    stride = reader.option("strideH"), reader.option("strideW")
    dilation = reader.option("dilationHFactor", 1), reader.option("dilationWFactor", 1)
    same = reader.option("padding") == schema.Padding.SAME
    return padded(ops.Window((size[0], size[1]), stride, dilation), shape, same)


def transposed_window(operator: FileOperator) -> ops.Window:
    """Of a transposed convolution that has been read, also if its weights are computed."""
    if isinstance(op := operator.parts[0].op, ops.TransposedConvolution):
        return op.window
    weights, options = operator.inputs[1], operator.options
    assert weights
    window = ops.Window((weights.shape[1], weights.shape[2]), (options.strideH, options.strideW))
    return padded(window, operator.outputs[0].shape, options.padding == schema.Padding.SAME)


def weights_of(reader: Reader, position: int = 1, rank: int = 4) -> Array:
    tensor = reader.input(position, rank)
    require_floats(tensor)
    require(tensor.size, "its weights are empty")
    return converted(reader.constant(position), FLOAT32)


def bias_of(reader: Reader, position: int, channels: int) -> Array | None:
    """The bias, if it is a constant."""
    bias = reader.optional(position)
    if bias is None or not bias.size:
        return None
    require_floats(bias)
    require(bias.size == channels, f"its bias has {bias.size} values for {channels} channels")
    return None if bias.data is None else bias.data.ravel().astype(FLOAT32)


def finished(reader: Reader, result: Tensor, bias_position: int) -> Tensor:
    """Add a bias that is only known at run time, and the fused activation."""
    bias = reader.optional(bias_position)
    if bias is not None and bias.size and bias.data is None:
        result = reader.elementwise("add", result, bias)
    return reader.activated(result)


def _summed(reader: Reader, op: ops.Weighted, x: Tensor, shape: Shape) -> Tensor:
    """Emit a layer with weights, and note it if its sums are integers that it then rounds."""
    scales, grid = reader.input(1).scales, reader.declared[0].quantization
    is_clamped_at_most = (
        reader.option("fusedActivationFunction", 0) != schema.ActivationFunctionType.TANH
    )
    has_constants = all(t is None or t is x or t.data is not None for t in reader.operands)
    fits = scales is not None and scales.all() and len(scales) in (1, len(op.weights))
    if (
        x.quantization
        and grid
        and scales is not None
        and fits
        and is_clamped_at_most
        and has_constants
    ):
        op = replace(op, integer_sum=ops.IntegerSum(x.quantization.scale * scales, grid.scale))
    return reader.emit(op, [x], shape)


def _require_channels(fits: bool, x: Tensor, weights: Shape) -> None:
    require(fits, f"its weights {list(weights)} do not fit its input {x.describe()}")


def _filter(reader: Reader) -> Tensor:
    weights = reader.input(1, rank=4)
    require_floats(weights)
    require(weights.size, "its weights are empty")
    reader.keeps_no_ops = weights.data is not None
    return weights


def _biased(reader: Reader, result: Tensor, position: int) -> Tensor:
    """Finish a layer whose weights are known only at run time."""
    if (bias := bias_of(reader, position, result.shape[-1])) is not None:
        result = reader.elementwise("add", result, Tensor.constant(bias))
    return finished(reader, result, position)


@converts("CONV_2D")
def _convolution(reader: Reader) -> Tensor:
    x, weights = feature_map(reader), _filter(reader)
    channels, depth = weights.shape[0], weights.shape[3]
    groups, rest = divmod(x.shape[3], depth)
    _require_channels(groups > 0 and not rest and channels % groups == 0, x, weights.shape)
    window = _window(reader, weights.shape[1:3], x.shape)
    if weights.data is None:
        return _biased(reader, runtime_weights.convolution(reader, x, weights, window), 2)
    op = ops.Convolution(weights_of(reader), bias_of(reader, 2, channels), window, reader.sparse[1])
    return finished(reader, _summed(reader, op, x, window.output_shape(x.shape, channels)), 2)


@converts("DEPTHWISE_CONV_2D")
def _depthwise(reader: Reader) -> Tensor:
    x, weights = feature_map(reader), _filter(reader)
    channels = weights.shape[3]
    fits = weights.shape[0] == 1 and x.shape[3] > 0 and channels % x.shape[3] == 0
    _require_channels(fits, x, weights.shape)
    window = _window(reader, weights.shape[1:3], x.shape)
    if weights.data is None:
        return _biased(reader, runtime_weights.depthwise(reader, x, weights, window), 2)
    op = ops.Depthwise(weights_of(reader).swapaxes(0, 3), bias_of(reader, 2, channels), window)
    return finished(reader, _summed(reader, op, x, window.output_shape(x.shape, channels)), 2)


@converts("TRANSPOSE_CONV")
def _transposed(reader: Reader) -> Tensor:
    x, weights, shape = feature_map(reader, 2), _filter(reader), reader.integers(0, 4)
    fits = (shape[0], shape[3], weights.shape[3]) == (x.shape[0], weights.shape[0], x.shape[3])
    _require_channels(fits, x, weights.shape)
    window = _window(reader, weights.shape[1:3], shape)
    if weights.data is None:
        return _biased(reader, runtime_weights.transposed(reader, x, weights, window, shape), 3)
    op = ops.TransposedConvolution(weights_of(reader), bias_of(reader, 3, shape[3]), window)
    return finished(reader, _summed(reader, op, x, shape), 3)


@converts("FULLY_CONNECTED")
def _fully_connected(reader: Reader) -> Tensor:
    x, matrix = reader.input(), reader.input(1, rank=2)
    require_floats(x, matrix)
    supported(not reader.option("weightsFormat", 0), "shuffled weights are not supported")
    channels, depth = matrix.shape
    keep = reader.option("keepNumDims", False)
    fits = depth > 0 and (x.shape[-1:] == (depth,) if keep else x.size % depth == 0)
    _require_channels(fits, x, matrix.shape)
    rows = x.shape[:-1] if keep else (x.size // depth,)
    bias = bias_of(reader, 2, channels)
    if matrix.data is not None:
        op = ops.FullyConnected(weights_of(reader, rank=2)[:, None, None], bias)
        return finished(reader, _summed(reader, op, x, (*rows, channels)), 2)
    flat = reader.reshape(x, (x.size // depth, depth))
    product = reader.emit(ops.MatMul(False, True), [flat, matrix], (flat.shape[0], channels))
    return _biased(reader, reader.reshape(product, (*rows, channels)), 2)


@converts("AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D")
def _pool(reader: Reader) -> Tensor:
    x, name = feature_map(reader), reader.origin.name
    size = reader.option("filterHeight"), reader.option("filterWidth")
    op = ops.Pool("max" if name == "MAX_POOL_2D" else "mean", _window(reader, size, x.shape))
    shape = op.window.output_shape(x.shape, x.shape[3])
    if name != "L2_POOL_2D":
        return reader.activated(reader.emit(op, [x], shape))
    mean_square = reader.emit(op, [reader.elementwise("square", x)], shape)
    return reader.activated(reader.elementwise("sqrt", mean_square))


@converts("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")
def _resize(reader: Reader) -> Tensor:
    bilinear = reader.origin.name == "RESIZE_BILINEAR"
    x, size = feature_map(reader) if bilinear else reader.input(rank=4), reader.integers(1, 2)
    require(min(*size, *x.shape[1:3]) > 0, f"it cannot resize {x.describe()} to {list(size)}")
    op = ops.Resize(
        "bilinear" if bilinear else "nearest",
        reader.option("alignCorners", False),
        reader.option("halfPixelCenters", False),
    )
    return reader.emit(op, [x], (x.shape[0], *size, x.shape[3]))
