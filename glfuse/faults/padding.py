"""Faults at the border of a map."""

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from glfuse.editing import idioms
from glfuse.editing.editor import Editor
from glfuse.faults.fusion import copy_before
from glfuse.ir import ops
from glfuse.ir.fault import ON_BOTH, ON_DRIFT, Fault, Hazard

_CUSTOM_VALID = 2  # the padding that a custom operator's options start with

PAD_MERGED_INTO_POOL = Fault(
    "pad_merged_into_pool",
    summary="a pool takes over the PAD before it, and skips the zeros",
    remedy="Put a SUB of 0 between the PAD and the pool",
    repair=copy_before,
    engines=ON_BOTH,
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
    engines=ON_BOTH,
)


INFINITE_PAD_VALUE = Fault(
    "infinite_pad_value",
    summary="PADV2 with an infinite value does not compile",
    remedy="Pad with zeros, and add a constant that holds the border",
    repair=_add_border,
    engines=ON_DRIFT,
)


def _crop_transposed(editor: Editor, hazard: Hazard) -> str | None:
    op, x = editor.operator.parts[0].op, editor.operator.parts[0].inputs[0]
    if not isinstance(op, ops.TransposedConvolution):
        return None
    window = op.window
    # Without padding, a window below the stride would leave the last rows and columns out.
    size = tuple(map(max, window.size, window.stride))
    if size != window.size:
        zeros = [(0, new - old) for new, old in zip(size, window.size, strict=True)]
        editor.set_input(1, editor.constant(np.pad(op.weights, [(0, 0), *zeros, (0, 0)]), like=x))
    sides = zip(x.shape[1:3], window.stride, size, strict=True)
    whole = x.shape[0], *((n - 1) * stride + taps for n, stride, taps in sides), len(op.weights)
    if editor.name == "TRANSPOSE_CONV":
        editor.set_input(0, editor.constant(whole))
        editor.set_options(padding=schema.Padding.VALID)
    else:
        fields = _CUSTOM_VALID.to_bytes(4, "little") + editor.operator.options[4:]
        editor.table.customOptions = np.frombuffer(fields, np.uint8)
    if whole != editor.output.shape:
        idioms.crop(editor, editor.divert_output(whole), (0, *window.before, 0), editor.output)
    return "made its padding VALID, and cropped the result"


TRANSPOSE_CONV_PADDING = Fault(
    "transpose_conv_padding",
    summary="a transposed convolution with SAME padding shifts its result",
    remedy="Use VALID padding and crop the result",
    repair=_crop_transposed,
    engines=ON_BOTH,
)


def _pad_as_map(editor: Editor, hazard: Hazard) -> str | None:
    x, output, amounts = editor.input(), editor.output, editor.input(1).data
    if amounts is None:
        return None
    if x.rank < 4:
        editor.set_input(0, idioms.reshape(editor, x, idioms.as_map(x.shape)))
        editor.set_input(1, editor.constant(np.pad(amounts, [(4 - x.rank, 0), (0, 0)])))
        idioms.compute_as(editor, idioms.as_map(output.shape))
        return "padded it as a map of rank 4"
    if amounts[1:].any():
        within = editor.constant([(0, 0), *amounts[1:]])
        value = filter(None, editor.operator.inputs[2:])
        x = editor.emit(editor.name, [x, within, *value], (x.shape[0], *output.shape[1:]))
    item = x.shape[1] * x.shape[2], x.shape[3]
    editor.set_input(0, idioms.reshape(editor, x, (1, x.shape[0], *item)))
    editor.set_input(1, editor.constant([(0, 0), amounts[0], (0, 0), (0, 0)]))
    idioms.compute_as(editor, (1, output.shape[0], *item))
    return "padded its batch as the height of a map"


PAD_AXES_SHIFTED = Fault(
    "pad_axes_shifted",
    summary="PAD is wrong at rank 3 with several rows, and when it pads a batch of one",
    remedy="Reshape to rank 4 with a batch of 1 before the PAD, and back after it",
    repair=_pad_as_map,
    engines=ON_DRIFT,
)
