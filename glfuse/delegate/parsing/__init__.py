"""Reads the operators of a partition as the delegate does: onto BHWC maps of one batch item."""

from collections.abc import Iterator
from dataclasses import replace

from glfuse.delegate.parsing import operands, weighted
from glfuse.delegate.partition import Partition
from glfuse.delegate.support import SPLITS, WITHOUT_KERNEL
from glfuse.faults.operators import BATCH_IGNORED, UNPOOLING_SIZE
from glfuse.faults.padding import PAD_VALUE_IGNORED
from glfuse.faults.unsupported import UNSUPPORTED
from glfuse.faults.weighted import ACTIVATION_IGNORED
from glfuse.ir import ops
from glfuse.ir.fault import Effect, Hazard
from glfuse.ir.graph import Graph
from glfuse.ir.layout import LANES, Shape
from glfuse.ir.model import FileOperator
from glfuse.ir.ops import Operator
from glfuse.ir.tensor import Tensor
from glfuse.ir.trace import Trace

_AXES = ((), (0,), (0, 3), (0, 2, 3), (0, 1, 2, 3))  # where each rank's axes land in BHWC
_CUSTOM_SAME = 1  # the padding that a custom operator's options start with


def spread(values: Shape, filler: int) -> Shape:
    placed = dict(zip(_AXES[len(values)], values, strict=True))
    return tuple(placed.get(axis, filler) for axis in range(4))


class _Maps(dict[Tensor, Tensor]):
    """The delegate's tensor for each of the model's. It keeps the index in the file."""

    def __missing__(self, tensor: Tensor) -> Tensor:
        if tensor.data is not None:
            return tensor
        self[tensor] = replace(tensor, shape=(1, *spread(tensor.shape, 1)[1:]))
        return self[tensor]


def parse(part: Partition, trace: Trace) -> tuple[Graph[Operator], dict[Tensor, Tensor]]:
    """The graph, and the model's tensor for each of the graph's."""
    maps, batch = _Maps(), _shared_batch(part, trace)
    nodes = []
    for operator in part.operators:
        for node in _parsed(operator, batch, maps, trace):
            nodes.append(replace(node, label=_label(node.op)))
    graph = Graph((maps[t] for t in part.inputs), (maps[t] for t in part.outputs), nodes)
    return graph, {own: tensor for tensor, own in maps.items()}


def _runtime_tensors(operator: FileOperator) -> list[Tensor]:
    return [t for t in dict.fromkeys((*operator.inputs, *operator.outputs)) if t and t.data is None]


def _shared_batch(part: Partition, trace: Trace) -> int:
    """The batch size that every tensor must have: that of the first."""
    used = {t: operator for operator in part.operators[::-1] for t in _runtime_tensors(operator)}
    edges = [tensor for tensor in (*part.inputs, *part.outputs) if tensor in used and tensor.rank]
    if not edges or edges[0].shape[0] <= 1:
        return 1
    if len({tensor.shape[:1] for tensor in used}) > 1:
        return edges[0].shape[0]  # each operator that differs fails by itself
    fault, effect, tensor = BATCH_IGNORED, Effect.UNWRITTEN_OUTPUT, edges[0]
    complaint = "but only the first batch item is computed"
    if odd := [tensor for tensor in edges if spread(tensor.shape, 1)[3] != LANES]:
        fault, effect, tensor = UNSUPPORTED, Effect.NO_START, odd[0]
        complaint = "and a batch needs exactly four channels"
    message = f"{tensor.name!r} is {tensor.describe()}, {complaint}"
    trace.hazards.append(Hazard(fault, used[tensor].origin, tensor, message, effect))
    return edges[0].shape[0]


def _failure(operator: FileOperator, batch: int) -> str | None:
    name = operator.origin.name
    if name in WITHOUT_KERNEL or (name in SPLITS and len(operator.outputs) > 1):
        return f"the OpenGL back end has no shader for {name}"
    if name == "CONCATENATION" and len(operator.parts) > 1:
        return "it has a fused activation"
    for tensor in _runtime_tensors(operator):
        if not tensor.rank or not tensor.size:
            return f"{tensor.name!r} is a scalar or empty"
        if tensor.shape[0] != batch:
            return f"{tensor.name!r} is {tensor.describe()}, but every first axis must be {batch}"
    return None


def _parsed(operator: FileOperator, batch: int, maps: _Maps, trace: Trace) -> Iterator[Operator]:
    name, parts = operator.origin.name, operator.parts
    if reason := _failure(operator, batch):
        read = tuple(t for t in _runtime_tensors(operator) if t not in operator.outputs)
        op = ops.Unrunnable(name.lower(), reason)
        parts = (Operator(op.label, read, operator.outputs, (operator.origin,), op),)
    elif name in SPLITS:
        parts = (Operator.of(ops.Reshape(), parts[0].inputs, operator.outputs[0], parts[0]),)
    elif name == "LSTM":
        outputs, inputs = (
            operator.outputs[1::-1],
            (parts[1].output, *filter(None, operator.inputs[4:])),
        )
        parts = (*parts[:2], Operator("lstm", inputs, outputs, (operator.origin,), ops.Lstm()))
    elif isinstance(parts[0].op, ops.TransposedConvolution) and len(parts) > 1:
        bare = replace(parts[0], outputs=operator.outputs)
        if trace.hazard(ACTIVATION_IGNORED, bare, f"the fused activation of {bare} is dropped"):
            parts = (bare,)
    elif isinstance(parts[0].op, ops.MaxUnpool):
        parts = (_unpooling(parts[0].op, parts[0], operator, maps, trace),)
    for part in parts:
        inputs, outputs = (tuple(maps[t] for t in side) for side in (part.inputs, part.outputs))
        yield from _converted(replace(part, inputs=inputs, outputs=outputs), part, operator, trace)


def _unpooling(
    op: ops.MaxUnpool, part: Operator, operator: FileOperator, maps: _Maps, trace: Trace
) -> Operator:
    """Quirk: it works out its own output size, and takes a pool's SAME padding off that."""
    sides, window = part.inputs[0].shape[1:3], op.window
    is_same = int.from_bytes(operator.options[:4], "little") == _CUSTOM_SAME
    rows, columns = weighted.same_padding(window, sides) if is_same else (0, 0)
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


def _converted(
    node: Operator, part: Operator, operator: FileOperator, trace: Trace
) -> list[Operator]:
    """`node` is `part` on the delegate's tensors; its attributes still speak of the file's axes."""
    op, x = part.op, part.inputs[0]
    match op:
        case ops.Elementwise("copy") if x.quantization or part.output.quantization:
            op = operands.quantizer(part.output if part.output.quantization else x)
        case ops.Elementwise() if len(part.inputs) == 2:
            return [operands.binary(op, node)]
        case ops.Concat():
            return operands.concat(node)
        case ops.MatMul():
            return weighted.matrix_product(op, node, trace)
        case ops.Weighted():
            return [weighted.convert(node, operator, trace)]
        case ops.Slice() if _miscounts(op, operator):
            op = ops.Unrunnable("slice", "a stride is negative, or a bound missing or out of range")
        case ops.Slice():
            op = ops.Slice(spread(op.start, 0), spread(op.step, 1))
        case ops.Pad():
            op = replace(op, before=spread(op.before, 0))
            message = f"{node} pads with 0, not {op.value:g}"
            if op.value and trace.hazard(PAD_VALUE_IGNORED, node, message):
                op = replace(op, value=0)
            if x.rank != 4 or x.shape[0] != part.output.shape[0]:
                op = ops.Unrunnable("pad", "it pads the batch, or a tensor of rank 3")
        case ops.Reduce():
            op = replace(op, axes=tuple(_AXES[x.rank][axis] for axis in op.axes))
    return [replace(node, op=op)]


def _miscounts(op: ops.Slice, operator: FileOperator) -> bool:
    """The CPU clamps a strided slice's bounds to the tensor. The delegate takes them as they are,
    and fails if that gives another shape.
    """
    if operator.origin.name != "STRIDED_SLICE":
        return False
    x, *operands = filter(None, operator.inputs[:3])
    begins, ends = (tensor.data.tolist() for tensor in operands if tensor.data is not None)
    if len(begins) != x.rank or min(op.step) < 0:
        return True
    begin_mask, end_mask = (getattr(operator.options, m, 0) for m in ("beginMask", "endMask"))
    counts = []
    for axis, (begin, end, size) in enumerate(zip(begins, ends, x.shape, strict=True)):
        begin = 0 if begin_mask >> axis & 1 else begin + size * (begin < 0)
        end = size if end_mask >> axis & 1 else end + size * (end < 0)
        counts.append(len(range(begin, end, op.step[axis])))
    return tuple(counts) != operator.outputs[0].shape


_LABELS: dict[type[ops.Op], str] = {
    ops.Convolution: "convolution_2d",
    ops.Depthwise: "depthwise_convolution",
    ops.TransposedConvolution: "convolution_transposed",
    ops.Pool: "pooling_2d",
    ops.MaxUnpool: "max_unpooling",
    ops.Reduce: "mean",
    ops.LandmarksToMatrix: "landmarks_to_transform_matrix",
    ops.TransformTensor: "transform_tensor_bilinear",
    ops.Resample: "resampler",
}


def _label(op: ops.Op) -> str:
    return _LABELS.get(type(op), op.label).removesuffix("_tanh")
