"""Borders of a map that an engine fills or places wrongly."""

from dataclasses import replace

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from glfuse.faults.padding import INFINITE_PAD_VALUE, PAD_VALUE_IGNORED, TRANSPOSE_CONV_PADDING
from glfuse.importers.tflite.windows import transposed_window
from glfuse.ir import ops
from glfuse.ir.tensor import Tensor
from glfuse.module.operators import Stored
from glfuse.rewriting.constants import stored_like
from glfuse.rewriting.export.builtins import whole_numbers
from glfuse.rewriting.rule import Site, floats, rule

_CUSTOM_VALID = 2  # the padding that a custom operator's options start with


@rule(
    Stored,
    "padded with zeros, and added the border's value",
    cures=[PAD_VALUE_IGNORED, INFINITE_PAD_VALUE],
)
def add_border(site: Site, stored: Stored) -> Tensor | None:
    op, x, shape = stored.operator.parts[0].op, site.x, site.output.shape
    if not isinstance(op, ops.Pad) or stored.operator.parts[0].inputs[1:]:
        return None
    after = np.subtract(shape, x.shape) - op.before
    amounts = list(zip(op.before, after.tolist(), strict=True))
    inside = [size if any(pair) else 1 for size, pair in zip(x.shape, amounts, strict=True)]
    border = floats(np.pad(np.zeros(inside), amounts, constant_values=op.value))
    padded = site.emit(ops.Pad(op.before), [x], shape)
    return site.emit_like(site.output, ops.Elementwise("add"), [padded, border], shape)


@rule(Stored, "made its padding VALID, and cropped the result", cures=[TRANSPOSE_CONV_PADDING])
def crop_transposed(site: Site, stored: Stored) -> Tensor | None:
    operator = stored.operator
    op, x = operator.parts[0].op, operator.parts[0].inputs[0]
    window, channels = transposed_window(operator), site.output.shape[3]
    # Without padding, a window below the stride would leave the last rows and columns out.
    size = tuple(map(max, window.size, window.stride))
    if size != window.size:
        if not isinstance(op, ops.TransposedConvolution):
            return None
        zeros = [(0, new - old) for new, old in zip(size, window.size, strict=True)]
        weights = floats(np.pad(op.weights, [(0, 0), *zeros, (0, 0)]))
        stored = stored.with_operands({1: stored_like(weights, x)})
    sides = zip(x.shape[1:3], window.stride, size, strict=True)
    whole = x.shape[0], *((n - 1) * stride + taps for n, stride, taps in sides), channels
    if isinstance(fields := stored.operator.options, bytes):
        stored = replace(stored, new_options=_CUSTOM_VALID.to_bytes(4, "little") + fields[4:])
    else:
        stored = stored.with_operands({0: whole_numbers(whole)})
        stored = stored.with_options(padding=schema.Padding.VALID)
    result = site.emit_stored(stored, whole)
    if whole == site.output.shape:
        return result
    return site.emit(ops.Slice((0, *window.before, 0), (1,) * 4), [result], site.output.shape)


RULES = (add_border, crop_transposed)
