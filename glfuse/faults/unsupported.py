"""Operators that the delegate does not run, and ones that it runs in their place."""

from collections.abc import Sequence

from glfuse.editing import idioms
from glfuse.editing.editor import Editor, options
from glfuse.faults.broadcasting import EXPANSIONS
from glfuse.faults.splitting import split_as_slices
from glfuse.faults.weighted import flatten_first, ungroup
from glfuse.ir import ops
from glfuse.ir.fault import ON_BOTH, Effect, Fault, Hazard
from glfuse.ir.graph import Origin
from glfuse.ir.model import FileOperator
from glfuse.ir.tensor import Tensor

_MOST_OPERANDS = 3


def _as_reshape(editor: Editor, hazard: Hazard) -> str | None:
    idioms.reshape(editor, editor.input(), editor.output)
    editor.remove()
    return "replaced it with RESHAPE"


def _shrink_as_reshape(editor: Editor, hazard: Hazard) -> str | None:
    first, *rest = editor.operator.parts
    if not isinstance(first.op, ops.Slice) or not rest:
        return None
    if set(first.op.step) != {1}:
        return None
    piece = idioms.crop(editor, first.inputs[0], first.op.start, first.output.shape)
    idioms.reshape(editor, piece, editor.output)
    editor.remove()
    return "replaced it with SLICE and RESHAPE"


def _scale_logits(editor: Editor, hazard: Hazard) -> str | None:
    scaled = idioms.binary(editor, "MUL", editor.input(), float(editor.operator.options.beta))
    editor.emit("SOFTMAX", [scaled], editor.output, options("Softmax", beta=1.0))
    editor.remove()
    return "moved its beta into a MUL"


UNSUPPORTED = Fault(
    "unsupported",
    summary="the engine leaves an operator to the CPU, or fails on it",
    remedy="Rewrite it with operators that the engine has",
    repair={
        **EXPANSIONS,
        "CONV_2D": ungroup,
        "EXPAND_DIMS": _as_reshape,
        "FULLY_CONNECTED": flatten_first,
        "SOFTMAX": _scale_logits,
        "SPLIT": split_as_slices,
        "SPLIT_V": split_as_slices,
        "SQUEEZE": _as_reshape,
        "STRIDED_SLICE": _shrink_as_reshape,
    },
    engines=ON_BOTH,
    is_lowered=True,
)


def with_operands(origin: Origin, operands: Sequence[Tensor | None]) -> str:
    types = [tensor.describe() for tensor in operands if tensor]
    listing = ", ".join(types[:_MOST_OPERANDS]) + (", ..." if types[_MOST_OPERANDS:] else "")
    return f"{origin} of {listing}" if types else str(origin)


def blocker(operator: FileOperator, reason: str, effect: Effect, engine: str = "gl") -> Hazard:
    """An operator that an engine declines, or that stops it."""
    origin, verb = operator.origin, "declines" if effect is Effect.LEFT_TO_CPU else "fails on"
    title = "the delegate" if engine == "gl" else "ML Drift"
    message = f"{title} {verb} {with_operands(origin, operator.inputs)}: {reason}"
    result = next(iter(operator.outputs), Tensor(str(origin), ()))
    return Hazard(UNSUPPORTED, origin, result, message, effect, engine=engine, reason=reason)
