"""Gives an operator's results their identity in the file, and folds what reads only constants."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from glfuse.importers.tflite.reader import Reader, require
from glfuse.ir import ops
from glfuse.ir.builder import substituted
from glfuse.ir.deferred import deferred
from glfuse.ir.layout import Array
from glfuse.ir.ops import Operator
from glfuse.ir.tensor import Tensor, is_float, require_size
from glfuse.reference import evaluate_operator


def finished(
    reader: Reader, results: Sequence[Tensor]
) -> tuple[tuple[Operator, ...], tuple[Tensor, ...]]:
    """The parts and the outputs. An operator that has no output in the file is lent one."""
    if not reader.declared:
        results = results or [Tensor.constant(np.zeros(0, np.uint8), reader.name)]
        outputs = list(results)
    else:
        complaint = f"it lists {len(reader.declared)} outputs, but has {len(results)}"
        require(len(results) == len(reader.declared), complaint)
        results = _each_its_own(reader, results)
        outputs = [_as_declared(*pair) for pair in zip(results, reader.declared, strict=True)]
    final = {old: new for old, new in zip(results, outputs, strict=True) if old.data is None}
    parts = []
    for draft in reader.nodes:
        part = substituted(draft, final)
        for tensor in part.outputs:
            require_size(tensor.shape, tensor.name)
        if not _folds(part):
            parts.append(part)
            continue
        for drafted, tensor, values in zip(draft.outputs, part.outputs, _folded(part), strict=True):
            final[drafted] = replace(tensor, data=values)
    reader.scope.state.substitute(final)
    return tuple(parts), tuple(final.get(*pair) for pair in zip(results, outputs, strict=True))


def _each_its_own(reader: Reader, results: Sequence[Tensor]) -> list[Tensor]:
    """A call can return an operand, one tensor twice, or a result that lies on no grid yet."""
    written = {tensor for node in reader.nodes for tensor in node.outputs}
    distinct = []
    for result, declared in zip(results, reader.declared, strict=True):
        has_own_grid = result.quantization or (declared.quantization and reader.scope.inlined)
        needs_copy = result not in written or has_own_grid
        written.discard(result)
        is_copied = needs_copy and result.data is None
        distinct.append(reader.elementwise("copy", result) if is_copied else result)
    return distinct


def _as_declared(result: Tensor, declared: Tensor) -> Tensor:
    if result.data is not None:
        return replace(
            result, name=declared.name, index=declared.index, file_type=declared.file_type
        )
    if declared.quantization and result.dtype.kind != "f":
        declared = replace(declared, quantization=None)  # its integers are computed as such
    are_floats = is_float(result.dtype) and is_float(declared.value_dtype)
    require(
        result.dtype == declared.value_dtype or are_floats,
        f"it computes {result.dtype}, but its output {declared.name!r} is {declared.dtype}",
    )
    return replace(declared, shape=result.shape)


def _folded(part: Operator) -> list[Array]:
    """Weights that are only rearranged stay as they are stored. Any other operator could fail."""
    operands = [x.data for x in part.inputs if x.data is not None]
    if isinstance(part.op, ops.Reshape | ops.Transpose):
        result = part.output
        return [deferred(result.shape, result.value_dtype, _sole_result, part, *operands)]
    return _results(part, operands)


def _sole_result(part: Operator, *operands: Array) -> Array:
    return _results(part, operands)[0]


def _results(part: Operator, operands: Sequence[Array]) -> list[Array]:
    pairs = zip(part.outputs, evaluate_operator(part, operands), strict=True)
    return [values.astype(tensor.value_dtype) for tensor, values in pairs]


def _folds(part: Operator) -> bool:
    """A FILL or a TILE can ask for any size; a large one is left to the GPU."""
    if isinstance(part.op, ops.ReadVariable | ops.Foreign):
        return False
    largest = max(sum(tensor.size for tensor in part.inputs), 1 << 20)
    return all(x.data is not None for x in part.inputs) and part.output.size <= largest
