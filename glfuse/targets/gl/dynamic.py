"""Tensors whose size the interpreter learns only while it runs. One makes it refuse the delegate.

Before the delegate is asked, the interpreter works out sizes from stored constants, and from the
results of the few operators that it evaluates ahead of time.
"""

from collections.abc import Sequence, Set

from glfuse.ir import ops
from glfuse.ir.model import FileOperator
from glfuse.ir.tensor import Tensor
from glfuse.targets.gl.support import is_folded, is_stored

_OF_SHAPES = {"RANK", "SHAPE"}
# These are evaluated ahead of time if all their operands are known by then.
_EVALUATED_EARLY = {
    *["BROADCAST_ARGS", "CONCATENATION", "GATHER", "MUL", "REDUCE_PROD"],
    *["RESHAPE", "STRIDED_SLICE", "TILE"],
}
_REDUCTIONS = "MEAN SUM REDUCE_ALL REDUCE_ANY REDUCE_MAX REDUCE_MIN REDUCE_PROD"
# The operands that decide the size of an operator's result.
_SIZED_BY = {
    **dict.fromkeys(["FILL", "SPLIT", "TRANSPOSE_CONV", "UNIQUE", "WHERE"], (0,)),
    **dict.fromkeys(_REDUCTIONS.split(), (1,)),
    **dict.fromkeys(["ARG_MAX", "ARG_MIN", "BROADCAST_TO", "EXPAND_DIMS", "ONE_HOT"], (1,)),
    **dict.fromkeys(["MIRROR_PAD", "PAD", "PADV2", "RESHAPE", "TILE", "TOPK_V2"], (1,)),
    **dict.fromkeys(["RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR", "RFFT2D", "TRANSPOSE"], (1,)),
    **dict.fromkeys(["BATCH_TO_SPACE_ND", "SPACE_TO_BATCH_ND", "SPLIT_V"], (1, 2)),
    "RANGE": (0, 1, 2),
    "SLICE": (2,),
    "STRIDED_SLICE": (1, 2, 3),
}
_ONLY_BY_STORED = {"TRANSPOSE_CONV"}


def known_early(operators: Sequence[FileOperator], computed: Set[Tensor]) -> set[Tensor]:
    """The computed tensors whose values the interpreter has before the delegate is asked."""
    early: set[Tensor] = set()
    for operator in operators:
        name, operands = operator.origin.name, filter(None, operator.inputs)
        is_known = all(tensor in early or is_stored(tensor, computed) for tensor in operands)
        if name in _OF_SHAPES or (name in _EVALUATED_EARLY and is_known):
            early.update(operator.outputs)
    return early


def has_dynamic_size(operator: FileOperator, computed: Set[Tensor], early: Set[Tensor]) -> bool:
    if any(isinstance(p.op, ops.Foreign) and p.op.values.is_dynamic for p in operator.parts):
        return True
    return _is_sized_late(operator, computed, early) or _calls_dynamic_subgraph(operator)


def _calls_dynamic_subgraph(operator: FileOperator) -> bool:
    """One such tensor anywhere in a body makes all the results of its caller dynamic."""
    pairs = zip(operator.inputs, operator.outputs, strict=False)
    if operator.origin.name == "WHILE" and any(x and x.shape != y.shape for x, y in pairs):
        return True
    inner = [callee for callee in operator.inlined if not is_folded(callee)]
    # To a subgraph, even a constant is an input like any other.
    computed = {*filter(None, operator.inputs), *(t for callee in inner for t in callee.outputs)}
    early = known_early(inner, computed)
    return any(_is_sized_late(callee, computed, early) for callee in inner)


def _is_sized_late(operator: FileOperator, computed: Set[Tensor], early: Set[Tensor]) -> bool:
    name = operator.origin.name
    slots = _SIZED_BY.get(name, ())
    sizes = [tensor for slot, tensor in enumerate(operator.inputs) if tensor and slot in slots]
    late = {tensor for tensor in sizes if not is_stored(tensor, computed)}
    return bool(late if name in _ONLY_BY_STORED else late - early)
