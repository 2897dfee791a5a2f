"""Recipes that replace an operator which the delegate declines with ones that it runs."""

from glfuse.editing import idioms
from glfuse.editing.editor import Editor, options
from glfuse.ir import ops


def as_reshape(editor: Editor) -> str | None:
    if editor.name not in ("SQUEEZE", "EXPAND_DIMS"):
        return None
    idioms.reshape(editor, editor.input(), editor.output)
    editor.remove()
    return "replaced it with RESHAPE"


def flatten_first(editor: Editor) -> str | None:
    if editor.name != "FULLY_CONNECTED":
        return None
    x, depth = editor.input(), editor.input(1).shape[1]
    editor.set_input(0, idioms.reshape(editor, x, (x.size // depth, depth)))
    return "flattened its input with a RESHAPE"


def split_as_slices(editor: Editor) -> str | None:
    if editor.name not in ("SPLIT", "SPLIT_V"):
        return None
    for part in editor.operator.parts:
        if isinstance(part.op, ops.Slice):
            idioms.crop(editor, part.inputs[0], part.op.start, part.output)
    editor.remove()
    return "replaced it with a SLICE for each piece"


def shrink_as_reshape(editor: Editor) -> str | None:
    first, *rest = editor.operator.parts
    if editor.name != "STRIDED_SLICE" or not isinstance(first.op, ops.Slice) or not rest:
        return None
    if set(first.op.step) != {1}:
        return None
    piece = idioms.crop(editor, first.inputs[0], first.op.start, first.output.shape)
    idioms.reshape(editor, piece, editor.output)
    editor.remove()
    return "replaced it with SLICE and RESHAPE"


def scale_logits(editor: Editor) -> str | None:
    if editor.name != "SOFTMAX":
        return None
    scaled = idioms.binary(editor, "MUL", editor.input(), float(editor.operator.options.beta))
    editor.emit("SOFTMAX", [scaled], editor.output, options("Softmax", beta=1.0))
    editor.remove()
    return "moved its beta into a MUL"
