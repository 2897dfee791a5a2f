"""Faults at the border of a map."""

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from glfuse.editing import idioms
from glfuse.editing.editor import Editor
from glfuse.faults.fusion import copy_before
from glfuse.ir import ops
from glfuse.ir.fault import Fault, Hazard

PAD_MERGED_INTO_POOL = Fault(
    "pad_merged_into_pool",
    summary="a pool takes over the PAD before it, and skips the zeros",
    remedy="Put a SUB of 0 between the PAD and the pool",
    repair=copy_before,
)


def _add_border(editor: Editor, hazard: Hazard) -> str | None:
    op, x, output = editor.operator.parts[0].op, editor.input(), editor.output
    if not isinstance(op, ops.Pad):
        return None
    after = [new - old - n for new, old, n in zip(output.shape, x.shape, op.before, strict=True)]
    amounts = list(zip(op.before, after, strict=True))
    inside = np.zeros(
        [size if any(pair) else 1 for size, pair in zip(x.shape, amounts, strict=True)]
    )
    border = editor.constant(np.pad(inside, amounts, constant_values=op.value), like=output)
    padded = editor.emit("PAD", [x, editor.input(1)], output.shape)
    idioms.binary(editor, "ADD", padded, border, output)
    editor.remove()
    return "padded with zeros, and added the border's value"


PAD_VALUE_IGNORED = Fault(
    "pad_value_ignored",
    summary="PADV2 pads with 0, whatever its value",
    remedy="Pad with zeros, and add a constant that holds the border",
    repair=_add_border,
)


def _crop_transposed(editor: Editor, hazard: Hazard) -> str | None:
    op, x = editor.operator.parts[0].op, editor.input(2)
    if not isinstance(op, ops.TransposedConvolution):
        return None
    sides = zip(x.shape[1:3], op.window.stride, op.window.size, strict=True)
    whole = (
        x.shape[0],
        *((size - 1) * stride + taps for size, stride, taps in sides),
        len(op.weights),
    )
    editor.set_input(0, editor.constant(whole))
    editor.set_options(padding=schema.Padding.VALID)
    idioms.crop(editor, editor.divert_output(whole), (0, *op.window.before, 0), editor.output)
    return "made its padding VALID, and cropped the result"


TRANSPOSE_CONV_PADDING = Fault(
    "transpose_conv_padding",
    summary="TRANSPOSE_CONV with SAME padding shifts its result",
    remedy="Use VALID padding and crop the result",
    repair=_crop_transposed,
)
