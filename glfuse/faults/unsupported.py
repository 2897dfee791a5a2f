"""Operators that the delegate does not run, and ones that it runs in their place."""

from glfuse.editing import idioms
from glfuse.editing.editor import Editor, options
from glfuse.faults.broadcasting import EXPANSIONS
from glfuse.faults.weighted import ungroup
from glfuse.ir import ops
from glfuse.ir.fault import Fault, Hazard


def _as_reshape(editor: Editor, hazard: Hazard) -> str | None:
    idioms.reshape(editor, editor.input(), editor.output)
    editor.remove()
    return "replaced it with RESHAPE"


def _flatten_first(editor: Editor, hazard: Hazard) -> str | None:
    x, depth = editor.input(), editor.input(1).shape[1]
    editor.set_input(0, idioms.reshape(editor, x, (x.size // depth, depth)))
    return "flattened its input with a RESHAPE"


def _split_as_slices(editor: Editor, hazard: Hazard) -> str | None:
    for part in editor.operator.parts:
        if isinstance(part.op, ops.Slice):
            idioms.crop(editor, part.inputs[0], part.op.start, part.output)
    editor.remove()
    return "replaced it with a SLICE for each piece"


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
    summary="the delegate leaves an operator to the CPU, or fails on it",
    remedy="Rewrite it with operators that the delegate has",
    repair={
        **EXPANSIONS,
        "CONV_2D": ungroup,
        "EXPAND_DIMS": _as_reshape,
        "FULLY_CONNECTED": _flatten_first,
        "SOFTMAX": _scale_logits,
        "SPLIT": _split_as_slices,
        "SPLIT_V": _split_as_slices,
        "SQUEEZE": _as_reshape,
        "STRIDED_SLICE": _shrink_as_reshape,
    },
)
