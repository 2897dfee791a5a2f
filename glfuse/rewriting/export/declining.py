"""Makes the delegate decline what is meant for the CPU.

It claims some operators that it then cannot run, and that stops all of it. But it never claims
EXPAND_DIMS, SQUEEZE, a tensor of rank 5, or one of 64-bit integers.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from glfuse.ir import ops
from glfuse.ir.builder import Builder, integer_dtype
from glfuse.ir.graph import Origin
from glfuse.ir.layout import Shape
from glfuse.ir.model import FileOperator
from glfuse.ir.ops import Operator
from glfuse.ir.tensor import BOOL, FLOAT32, INT32, INT64, DType, Tensor, is_float
from glfuse.module.operators import Builtin, Stored
from glfuse.module.tables import options
from glfuse.rewriting.export.builtins import whole_numbers
from glfuse.rewriting.legality import Legality, would_stop

_DECLINED_RANK = 5
_WITH_AXES = ("CUMSUM", "MEAN", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD", "SUM")
_LIFTED = (*_WITH_AXES, "BATCH_MATMUL", "SELECT_V2", "TRANSPOSE")
_INDEX_SLOTS = {"GATHER": 1, "ONE_HOT": 0}
CAN_BE_DECLINED = (*_LIFTED, *_INDEX_SLOTS)


@dataclass
class _CpuBuilder(Builder):
    def reshaped(self, x: Tensor, shape: Shape) -> Tensor:
        if x.shape == shape:
            return x
        op = Builtin("RESHAPE", options("Reshape", newShape=list(shape)))
        return self.emit_like(x, op, [x, whole_numbers(shape)], shape)

    def converted(self, x: Tensor, dtype: DType) -> Tensor:
        if x.data is not None:
            return Tensor.constant(x.data.astype(dtype), x.name)
        return self.emit(Builtin("CAST"), [x], x.shape, dtype)

    def stored(self, node: Operator, operands: Sequence[Tensor], shape: Shape) -> Tensor:
        result = replace(node.output, shape=shape, name=f"{node.output.name}/cpu", index=None)
        self.nodes.append(replace(node, inputs=tuple(operands), outputs=(result,)))
        return result


def _needs_border(x: Tensor) -> bool:
    return x.rank < _DECLINED_RANK and x.shape[:1] != (1,)


def _is_real(x: Tensor) -> bool:
    return x.dtype.itemsize == 1 if x.quantization else is_float(x.dtype)


def reason_for_cpu(node: Operator) -> str:
    """Of an operator that lowering itself puts there."""
    if any(tensor.rank >= _DECLINED_RANK for tensor in (*node.inputs, *node.outputs)):
        return "the GPU stops at rank 4, so the CPU reshapes what comes in or goes out"
    if any(tensor.dtype in (BOOL, INT64) for tensor in node.inputs):
        return "the delegate has no booleans, so the CPU turns its condition into a mask"
    if any(t.quantization and not _is_real(t) for t in (*node.inputs, *node.outputs)):
        return "the GPU has no 16-bit integers, so the CPU converts what comes in or goes out"
    return "the delegate needs a first axis of 1, so the CPU reshapes what comes in or goes out"


def declined(
    nodes: Sequence[Operator],
    left: Collection[Origin],
    fatal: Collection[Origin],
    legality: Legality,
) -> list[Operator]:
    """Of the file's operators, some are `left` to the CPU; the `fatal` would stop a target."""
    result = []
    for node in nodes:
        origin = node.origins[0]
        if isinstance(node.op, Stored) and origin not in left:
            result.append(node)
            continue
        if isinstance(node.op, Stored) and origin.name in ("IF", "WHILE") and origin in fatal:
            result.append(replace(node, op=replace(node.op, hides_subgraphs=True)))
            continue
        builder = _CpuBuilder(node.outputs[0].name if node.outputs else "", node.origins)
        new = _declined(builder, node, origin in fatal, legality)
        result += [node] if new is None else builder.finish([new], node.outputs)
    return result


def _declined(
    builder: _CpuBuilder, node: Operator, is_fatal: bool, legality: Legality
) -> Tensor | None:
    if isinstance(node.op, ops.Reshape):
        is_fatal = any(map(would_stop, legality.blockers(node)))
        return _reshape(builder, node.inputs[0], node.output) if is_fatal else None
    if legality.abilities.comparisons and not (is_fatal and isinstance(node.op, Stored)):
        return None
    if node.label == "cast":  # of booleans that the CPU made, to a mask
        return builder.converted(builder.converted(node.inputs[0], INT64), node.output.dtype)
    if not isinstance(node.op, Stored):
        return None
    name = node.op.operator.origin.name
    if name == "CAST":
        return _cast(builder, node.inputs[0], node.output)
    if name == "LOGICAL_AND":
        return _conjunction(builder, node)
    # ML Drift claims a ONE_HOT that the delegate declines, and gets it wrong.
    if name != "ONE_HOT" and not is_fatal:
        return None
    if name == "GATHER" and _looks_up_rows(node.op.operator):  # ML Drift has this one
        return builder.emit(
            Builtin("EMBEDDING_LOOKUP"), node.inputs[::-1], node.output.shape, FLOAT32
        )
    if (slot := _INDEX_SLOTS.get(name)) is not None:
        operands = list(node.inputs)
        operands[slot] = builder.converted(operands[slot], INT64)
        return builder.stored(node, operands, node.output.shape)
    return _at_rank_five(builder, node, node.op.operator) if name in _LIFTED else None


def _looks_up_rows(gather: FileOperator) -> bool:
    table, indices = filter(None, gather.inputs)
    is_table = table.data is not None and table.dtype == FLOAT32 and table.rank == 2
    is_vector = indices.rank == 1 and indices.dtype == INT32
    return is_table and is_vector and not gather.options.axis


def _reshape(builder: _CpuBuilder, x: Tensor, output: Tensor) -> Tensor | None:
    if max(x.rank, output.rank) >= _DECLINED_RANK:
        return None
    if not (_needs_border(x) or _needs_border(output)):
        return None
    if _needs_border(x):
        x = builder.emit_like(x, Builtin("EXPAND_DIMS"), [x, whole_numbers(0)], (1, *x.shape))
    if not _needs_border(output):
        return builder.reshaped(x, output.shape)
    squeeze = Builtin("SQUEEZE", options("Squeeze", squeezeDims=[0]))
    return builder.emit_like(x, squeeze, [builder.reshaped(x, (1, *output.shape))], output.shape)


def _cast(builder: _CpuBuilder, x: Tensor, output: Tensor) -> Tensor | None:
    if x.quantization or output.quantization:
        return None
    if is_float(x.dtype) and output.dtype == BOOL:
        zero = Tensor.constant(np.zeros(1 if x.rank else (), x.dtype))
        return builder.emit(Builtin("NOT_EQUAL"), [x, zero], x.shape, BOOL)
    others = {dtype for dtype in (x.dtype, output.dtype) if not is_float(dtype)}
    if len(others) == 1 and others <= {BOOL, integer_dtype("i", 4)}:
        return builder.converted(builder.converted(x, INT64), output.dtype)
    return None


def _conjunction(builder: _CpuBuilder, node: Operator) -> Tensor:
    def negated(x: Tensor) -> Tensor:
        if x.data is not None:
            return Tensor.constant(np.asarray(~x.data), x.name)
        return builder.emit(Builtin("LOGICAL_NOT"), [x], x.shape, BOOL)

    operands = list(map(negated, node.inputs))
    return negated(builder.emit(Builtin("LOGICAL_OR"), operands, node.output.shape, BOOL))


def _at_rank_five(builder: _CpuBuilder, node: Operator, operator: FileOperator) -> Tensor | None:
    slot = next(n for n, tensor in enumerate(node.inputs) if tensor.data is None)
    x, operands, name = node.inputs[slot], list(node.inputs), operator.origin.name
    added = _DECLINED_RANK - x.rank
    operands[slot] = builder.reshaped(x, (1,) * added + x.shape)
    shape = (1,) * (_DECLINED_RANK - node.output.rank) + node.output.shape
    if name == "TRANSPOSE" or name in _WITH_AXES:
        given: Any = node.inputs[1].data
        if given is None:
            return None
        axes = given % x.rank + added
        operands[1] = whole_numbers([*range(added), *axes] if name == "TRANSPOSE" else axes)
        shape = (1,) * added + node.output.shape
    return builder.reshaped(builder.stored(node, operands, shape), node.output.shape)
