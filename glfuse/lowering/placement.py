"""Decides for each operator of the file: rewrite it, keep it on the GPU, or leave it to the CPU."""

from collections import ChainMap
from collections.abc import Collection
from dataclasses import dataclass, replace

import networkx as nx

from glfuse.base.errors import InputError
from glfuse.base.progress import Progress
from glfuse.ir import ops, xla
from glfuse.ir.builder import Builder, substituted
from glfuse.ir.gather import Gather
from glfuse.ir.graph import Origin
from glfuse.ir.model import FileOperator, Model
from glfuse.ir.ops import Operator
from glfuse.ir.tensor import BOOL, FLOAT32, Tensor
from glfuse.lowering import rules
from glfuse.lowering.branches import with_both_branches
from glfuse.lowering.costs import Costs, costs_of
from glfuse.lowering.export.declining import CAN_BE_DECLINED
from glfuse.lowering.export.source import Source
from glfuse.lowering.file_ops import Original
from glfuse.lowering.rewriting import Rewriter, Unlowerable
from glfuse.lowering.rules.masks import MOVEMENTS

_ARITHMETIC = (ops.Elementwise, ops.Reduce, ops.CumulativeSum, ops.Softmax, ops.MatMul)
_ON_MAPS = (ops.Weighted, ops.Pool, ops.Resize, ops.SpaceToDepth, ops.DepthToSpace)
_REWRITABLE = (*MOVEMENTS, *_ARITHMETIC, *_ON_MAPS, Gather)
_NEGLIGIBLE_WORK = 1 << 26  # multiply-adds and bytes; a trip to the CPU costs as much
_LARGEST_END = 0.1  # the share of a model's work that is still a head or a tail


@dataclass(frozen=True)
class Placement:
    nodes: list[Operator]  # in floats, but for the originals and the conversions around them
    left: dict[Origin, str]  # why each stays on the CPU


def place(source: Source, blocked: Collection[Origin], progress: Progress) -> Placement:
    """`blocked` are the operators that the delegate does not run as they are."""
    nodes: list[Operator] = []
    left: dict[Origin, str] = {}
    reals: dict[Tensor, Tensor] = {}  # what rewritten operators read in the place of a tensor
    operators = source.model.file_operators
    # MediaPipe's own operators run only among the very neighbours that they came with.
    has_patterns = any(source.is_custom(own) and own.origin not in blocked for own in operators)
    for operator in progress(operators, "lowering"):
        has_effect = source.has_effect(operator)
        if not operator.parts and not has_effect:
            continue
        is_taken = operator.origin not in blocked and not has_effect and _has_no_batch(operator)
        if is_taken and (has_patterns or _has_own_kernel(operator)):
            nodes.append(Original(operator, on_cpu=False).node())
            continue
        opened = with_both_branches(operator)
        reason = source.reason_to_keep(operator) or _reason_in_kind(opened)
        if not reason and operator.origin in blocked:
            reason = _reason_in_cost(opened, source.model)
        if reason:
            left[operator.origin] = reason
            nodes.append(Original(operator, on_cpu=True, has_effect=has_effect).node())
            continue
        nodes += _in_floats(opened, reals)
        if _writes_booleans(operator):  # dropped later, unless the CPU or the caller needs them
            left[operator.origin] = "its booleans are needed as such, and the delegate has none"
            nodes.append(Original(operator, on_cpu=True).node())
    return Placement(nodes, left)


def _computed(operator: FileOperator) -> list[Tensor]:
    return [t for t in (*operator.inputs, *operator.outputs) if t and t.data is None]


def _writes_booleans(operator: FileOperator) -> bool:
    return any(tensor.dtype == BOOL and tensor.data is None for tensor in operator.outputs)


def _has_no_batch(operator: FileOperator) -> bool:
    return all(tensor.shape[:1] == (1,) for tensor in _computed(operator))


def _has_own_kernel(operator: FileOperator) -> bool:
    """A quantized operator that runs is not opened up, so it rounds on the CPU as it did."""
    tensors = filter(None, (*operator.inputs, *operator.outputs))
    is_quantized = any(tensor.quantization or tensor.scales is not None for tensor in tensors)
    return is_quantized or operator.origin.name == "LSTM"


def _reason_in_kind(operator: FileOperator) -> str | None:
    for part in operator.parts:
        if isinstance(part.op, xla.While):
            return "its number of rounds depends on the inputs, or is too great to write out"
        if isinstance(part.op, ops.Foreign):
            return f"glfuse cannot compute it: {part.op.reason}"
        if isinstance(part.op, Gather) and part.inputs[1].data is None:
            return "it looks values up by indices that are known only at run time"
        for tensor in (*part.inputs, *part.outputs):
            if tensor.data is None and tensor.value_dtype not in (FLOAT32, BOOL):
                return f"it works on {tensor.dtype} values, and the delegate has only floats"
        if part.output.size and part.label != "concat" and not part.inputs[0].size:
            return "it works on an empty tensor"
        if part.label in ("equal", "not_equal") and part.inputs[0] is part.inputs[1]:
            return "it tests for NaN, which a GPU need not keep"
        if isinstance(part.op, ops.Pad) and part.inputs[1:]:
            return "it pads with a value that is known only at run time"
        if not isinstance(part.op, _REWRITABLE) or len(part.outputs) > 1:
            return f"nothing that the delegate has can compute its {part.label.replace('_', ' ')}"
    if not all(tensor.size for tensor in operator.outputs if tensor.data is None):
        return "its result is empty"
    written = {tensor.dtype == BOOL for tensor in operator.outputs if tensor.data is None}
    return "it gives both numbers and booleans" if len(written) > 1 else None


def _work(costs: Costs) -> int:
    return costs.multiply_adds + costs.bytes_moved


def _reason_in_cost(operator: FileOperator, model: Model) -> str | None:
    """Rewrites it by itself, to see whether that can be done, and what it takes."""
    reals: dict[Tensor, Tensor] = {}
    nodes, outputs = _in_floats(operator, reals), operator.outputs
    if _writes_booleans(operator):
        builder = Builder("trial", (operator.origin,), nodes)
        outputs = tuple(builder.cast(reals[t], FLOAT32) for t in outputs if t in reals)
    try:
        trial = rules.lowered(nodes, Rewriter(outputs))
    except (Unlowerable, InputError) as reason:
        return str(reason)
    work = _work(costs_of(trial))
    if work < _NEGLIGIBLE_WORK or operator.origin.name not in CAN_BE_DECLINED:
        return None
    rest = _work(costs_of(model.graph)) - _work(costs_of(operator.parts))
    if work > rest and (end := _end_of(operator, model, rest)):
        times = work / max(rest, 1)
        return f"rewritten, this {end} would cost {times:,.1f} times the rest of the model"
    return None


def _end_of(operator: FileOperator, model: Model, rest: int) -> str | None:
    graph = model.graph
    for end, around, tensors in (
        ("tail", nx.descendants, operator.outputs),
        ("head", nx.ancestors, [t for t in operator.inputs if t and t.data is None]),
    ):
        keys = {key for t in tensors for key in around(graph.dag, t) if isinstance(key, int)}
        if _work(costs_of(graph[key] for key in keys)) <= _LARGEST_END * rest:
            return end
    return None


def _conversion(source: Tensor, target: Tensor, origin: Origin) -> Operator:
    return Operator("copy", (source,), (target,), (origin,), ops.Elementwise("copy"))


def _twin(tensor: Tensor) -> Tensor:
    return Tensor(f"{tensor.name}/real", tensor.shape, tensor.value_dtype)


def _in_floats(operator: FileOperator, reals: dict[Tensor, Tensor]) -> list[Operator]:
    """Its parts between a DEQUANTIZE and a QUANTIZE. Booleans get twins, which become masks."""
    nodes = []
    for part in operator.parts:
        for tensor in part.inputs:
            if tensor.quantization and tensor.data is None and tensor not in reals:
                reals[tensor] = _twin(tensor)
                nodes.append(_conversion(tensor, reals[tensor], operator.origin))
        twins = {t: _twin(t) for t in part.outputs if t.quantization or t.dtype == BOOL}
        nodes.append(_with_plain_constants(substituted(part, ChainMap(twins, reals))))
        for tensor, twin in twins.items():
            if tensor.quantization:
                nodes.append(_conversion(twin, tensor, operator.origin))
            if tensor.dtype == BOOL or _keeps_steps(operator, tensor):
                reals[tensor] = twin
            elif tensor.dtype.itemsize > 1:  # the delegate cannot round to 16 bits, only clamp
                reals[tensor], (low, high) = _twin(tensor), tensor.real_range
                clamp = ops.Elementwise("clamp", {"low": low, "high": high})
                nodes.append(Operator.of(clamp, [twin], reals[tensor], part))
    return nodes


def _with_plain_constants(node: Operator) -> Operator:
    def plain(x: Tensor) -> Tensor:
        return Tensor.constant(x.data, x.name) if x.data is not None and x.quantization else x

    return replace(node, inputs=tuple(map(plain, node.inputs)))


def _keeps_steps(operator: FileOperator, output: Tensor) -> bool:
    """Whether it only moves values that are rounded as its output would round them."""
    grids = {tensor.quantization for tensor in _computed(operator)}
    return grids == {output.quantization} and all(
        isinstance(part.op, ops.Reshape | ops.Transpose | ops.Slice | ops.Tile)
        for part in operator.parts
    )
