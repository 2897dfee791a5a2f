"""Reads the operators of a partition as the delegate does: onto BHWC maps of one batch item."""

from collections.abc import Iterator, Set
from dataclasses import replace

from ai_edge_litert.schema_py_generated import LSTMKernelType

from glfuse.faults.operators import BATCH_IGNORED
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
from glfuse.targets.gl.parsing import mediapipe, operands, weighted
from glfuse.targets.gl.partition import Partition
from glfuse.targets.gl.support import SPLITS, WITHOUT_KERNEL, is_real, is_stored

_AXES = ((), (0,), (0, 3), (0, 2, 3), (0, 1, 2, 3))  # where each rank's axes land in BHWC
_WEIGHTED = {"CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "TRANSPOSE_CONV"}


def spread(values: Shape, filler: int) -> Shape:
    placed = dict(zip(_AXES[len(values)], values, strict=True))
    return tuple(placed.get(axis, filler) for axis in range(4))


class _Maps(dict[Tensor, Tensor]):
    """The delegate's tensor for each of the model's. It keeps the index in the file."""

    def __init__(self, computed: Set[Tensor]) -> None:
        self.computed = computed

    def __missing__(self, tensor: Tensor) -> Tensor:
        if is_stored(tensor, self.computed):
            return tensor
        self[tensor] = replace(tensor, shape=(1, *spread(tensor.shape, 1)[1:]), data=None)
        return self[tensor]


def parse(part: Partition, trace: Trace) -> tuple[Graph[Operator], dict[Tensor, Tensor]]:
    """The graph, and the model's tensor for each of the graph's."""
    maps, batch = _Maps(part.computed), _shared_batch(part, trace)
    nodes: list[Operator] = []
    inputs = list(part.inputs)
    for operator in part.operators:
        parsed = list(_parsed(operator, batch, maps, trace))
        nodes += (replace(node, label=_label(node.op)) for node in parsed)
        if not parsed:  # the importer has folded it, so its result is taken as right
            inputs += operator.outputs
    graph = Graph((maps[t] for t in inputs), (maps[t] for t in part.outputs), nodes)
    return graph, {mapped: tensor for tensor, mapped in maps.items()}


def _runtime_tensors(operator: FileOperator, computed: Set[Tensor]) -> list[Tensor]:
    tensors = dict.fromkeys((*operator.inputs, *operator.outputs))
    return [tensor for tensor in tensors if tensor and not is_stored(tensor, computed)]


def _shared_batch(part: Partition, trace: Trace) -> int:
    """The batch size that every tensor must have. Where they differ, all but 1 are blamed."""
    used = {
        t: operator
        for operator in part.operators[::-1]
        for t in _runtime_tensors(operator, part.computed)
    }
    edges = [tensor for tensor in (*part.inputs, *part.outputs) if tensor in used and tensor.rank]
    if not edges or edges[0].shape[0] <= 1 or len({tensor.shape[:1] for tensor in used}) > 1:
        return 1
    fault, effect, tensor = BATCH_IGNORED, Effect.UNWRITTEN_OUTPUT, edges[0]
    complaint, reason = "but only the first batch item is computed", ""
    if odd := [tensor for tensor in edges if spread(tensor.shape, 1)[3] != LANES]:
        fault, effect, tensor = UNSUPPORTED, Effect.NO_START, odd[0]
        reason = "a batch needs exactly four channels"
        complaint = f"and {reason}"
    message = f"{tensor.name!r} is {tensor.describe()}, {complaint}"
    trace.hazards.append(Hazard(fault, used[tensor].origin, tensor, message, effect, reason=reason))
    return edges[0].shape[0]


def _failure(operator: FileOperator, batch: int, computed: Set[Tensor]) -> str | None:
    name, tensors = operator.origin.name, _runtime_tensors(operator, computed)
    if name in WITHOUT_KERNEL or (name in SPLITS and len(operator.outputs) > 1):
        return f"the OpenGL back end has no shader for {name}"
    if name == "CONCATENATION" and getattr(operator.options, "fusedActivationFunction", None):
        return "it has a fused activation"
    if name == "LSTM" and getattr(operator.options, "kernelType", None) != LSTMKernelType.BASIC:
        return "the OpenGL back end runs only its basic kernel"
    if len(tensors) == len(operator.outputs):
        if name == "DEQUANTIZE":
            return "it unpacks a constant of integers, and the delegate folds only half floats"
        return "it reads only constants, and there is no shader for a constant"
    if foreign := [part.op for part in operator.parts if isinstance(part.op, ops.Foreign)]:
        return foreign[0].reason
    if name in _WEIGHTED and operator.inputs[1] in tensors:
        return "its weights are not stored in the file as they are used"
    if name == "LSTM" and any(isinstance(part.op, ops.ReadVariable) for part in operator.parts):
        return "it keeps its state in variable tensors"
    for tensor in tensors:
        if tensor.is_per_axis:
            return "a tensor that is no constant has a scale for each channel"
        if not is_real(tensor):
            return "it takes integers that were computed from shapes"
        if not tensor.rank or not tensor.size:
            return "a tensor is a scalar or empty"
        if tensor.shape[0] != batch:
            return f"a tensor's first axis is not {batch}"
    return None


def _parsed(operator: FileOperator, batch: int, maps: _Maps, trace: Trace) -> Iterator[Operator]:
    name, parts = operator.origin.name, operator.parts
    if reason := _failure(operator, batch, maps.computed):
        tensors = _runtime_tensors(operator, maps.computed)
        read = tuple(maps[tensor] for tensor in tensors if tensor not in operator.outputs)
        op, written = ops.Unrunnable(name.lower(), reason), (maps[t] for t in operator.outputs)
        yield Operator(op.label, read, tuple(written), (operator.origin,), op)
        return
    if not parts:
        return
    if name in SPLITS:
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
        parts = (mediapipe.unpooling(parts[0].op, parts[0], operator, maps, trace),)
    elif isinstance(parts[0].op, ops.TransposedConvolution) and name != "TRANSPOSE_CONV":
        parts = (mediapipe.transposed(parts[0].op, parts[0], operator, maps, trace),)
    for part in parts:
        inputs, outputs = (tuple(maps[t] for t in side) for side in (part.inputs, part.outputs))
        yield from _converted(replace(part, inputs=inputs, outputs=outputs), part, operator, trace)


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
        case ops.Slice() if miscounts(op, operator):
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


def miscounts(op: ops.Slice, operator: FileOperator) -> bool:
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
        if begin < 0:
            return True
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
