"""Two of MediaPipe's operators work out the size of their result otherwise than the CPU does."""

from collections.abc import MutableMapping
from dataclasses import replace

from glfuse.faults.operators import UNPOOLING_SIZE
from glfuse.faults.padding import TRANSPOSE_CONV_PADDING
from glfuse.ir import ops
from glfuse.ir.fault import Effect
from glfuse.ir.model import FileOperator
from glfuse.ir.ops import Operator
from glfuse.ir.tensor import Tensor
from glfuse.ir.trace import Trace
from glfuse.targets.gl.parsing.weighted import has_same_padding, same_padding

Maps = MutableMapping[Tensor, Tensor]  # the delegate's tensor for each of the model's


def transposed(
    op: ops.TransposedConvolution, part: Operator, operator: FileOperator, maps: Maps, trace: Trace
) -> Operator:
    """Quirk: it takes off the SAME padding that a forward convolution needs over its input."""
    if not has_same_padding(operator):
        return part
    sides, window = part.inputs[0].shape[1:3], op.window
    rows, columns = totals = same_padding(window, sides)
    axes = zip(sides, window.stride, window.size, totals, strict=True)
    height, width = ((size - 1) * stride + taps - total for size, stride, taps, total in axes)
    if (height, width) == part.output.shape[1:3]:
        return part
    message = f"{part} makes a {height}x{width} map, not {part.output.describe()}"
    if not trace.hazard(TRANSPOSE_CONV_PADDING, part, message, Effect.BROKEN_MEMORY):
        return part
    maps[part.output] = replace(part.output, shape=(1, height, width, part.output.shape[3]))
    return replace(part, op=replace(op, window=replace(window, before=(rows // 2, columns // 2))))


def unpooling(
    op: ops.MaxUnpool, part: Operator, operator: FileOperator, maps: Maps, trace: Trace
) -> Operator:
    """Quirk: it works out its own output size, and takes a pool's SAME padding off that."""
    sides, window = part.inputs[0].shape[1:3], op.window
    rows, columns = same_padding(window, sides) if has_same_padding(operator) else (0, 0)
    before = rows // 2, columns // 2
    height, width = sides[0] * window.stride[0] - rows, sides[1] * window.stride[1] - columns
    if min(height, width) < 1:
        return replace(part, op=ops.Unrunnable("max_unpooling", "its padding leaves no result"))
    if not trace.emulates(UNPOOLING_SIZE, part):
        return part
    if (height, width) != part.output.shape[1:3]:
        maps[part.output] = replace(part.output, shape=(1, height, width, part.output.shape[3]))
        message = f"{part} makes a {height}x{width} map, not {part.output.describe()}"
        trace.hazard(UNPOOLING_SIZE, part, message, Effect.BROKEN_MEMORY)
    elif (before, window.size) != (window.before, window.stride):
        trace.hazard(UNPOOLING_SIZE, part, f"{part} pads its top and left by {before}")
    return replace(part, op=ops.MaxUnpool(replace(window, before=before)))
