"""The repairs for each fault, cheapest first.

A recipe edits the faulty operator and says what it did, or returns None if it does not apply. It
need not foresee everything: its result is kept only if it is equivalent and the fault is gone.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from glfuse.editing import idioms
from glfuse.editing.editor import Editor, options
from glfuse.ir import ops
from glfuse.ir.layout import LANES, with_size
from glfuse.ir.tensor import Tensor
from glfuse.repair import substitutes
from glfuse.repair.rescaling import rescale

Recipe = Callable[[Editor], str | None]

_BROADCASTING = {
    *("ADD", "DIV", "FLOOR_DIV", "FLOOR_MOD", "MAXIMUM", "MINIMUM"),
    *("MUL", "POW", "SQUARED_DIFFERENCE", "SUB"),
}
_LARGEST_WINDOW = 1 << 15  # some drivers cut long loops short
_HIGHEST_POWER = 8
_MOST_JOINED = 15  # with the output, the 16 buffers of a device


def copy_output(editor: Editor) -> str | None:
    slots = [
        n
        for n, tensor in enumerate(editor.operator.outputs)
        if editor.model.graph.is_output(tensor)
    ]
    for slot in slots:
        output, own = editor.operator.outputs[slot], editor.divert_output(slot=slot)
        editor.redirect_readers(output, own)
        idioms.copy(editor, own, output)
    return "gave the model output a copy of its own" if slots else None


def copy_before(editor: Editor) -> str:
    editor.set_input(0, idioms.copy(editor, editor.input()))
    return "put a copy before it"


def copy_after(editor: Editor) -> str:
    idioms.copy(editor, editor.divert_output(), editor.output)
    return "put a copy after it"


def store_result(editor: Editor) -> str:
    idioms.stored_copy(editor, editor.divert_output(), editor.output)
    return "split the shader after it, with a copy that is not fused"


def concatenate_in_stages(editor: Editor) -> str | None:
    concat, operands = editor.operator.parts[0].op, editor.operator.parts[0].inputs
    if editor.name != "CONCATENATION" or not isinstance(concat, ops.Concat) or len(operands) < 3:
        return None
    count = min(len(operands) - 1, _MOST_JOINED)
    first, rest = operands[:count], operands[count:]
    shape = with_size(editor.output.shape, concat.axis, sum(x.shape[concat.axis] for x in first))
    table = options("Concatenation", axis=concat.axis)
    joined = editor.emit("CONCATENATION", first, editor.tensor(editor.output, shape), table)
    editor.table.inputs = [x.index for x in (joined, *rest)]
    return f"joined its first {len(first)} operands beforehand"


def expand_operands(editor: Editor) -> str | None:
    if editor.name not in _BROADCASTING:
        return None
    operands, shape = {slot: editor.input(slot) for slot in (0, 1)}, editor.output.shape
    for slot, x in operands.items():
        is_plain_constant = x.data is not None and x.size in (1, x.layout.channels)
        if x.shape != shape and not is_plain_constant:
            editor.set_input(slot, idioms.expand(editor, x, shape))
    return "expanded its operands to the shape of its result"


def clear_lanes(how: Callable[[Editor, Tensor], Tensor], editor: Editor) -> str:
    for x in dict.fromkeys(editor.operator.inputs):
        if x and x.data is None and x.layout.channels % LANES:
            editor.redirect_readers(x, how(editor, x), start=editor.operator.origin.position)
    return "cleared the spare lanes of its input"


def mean_as_pool(editor: Editor) -> str | None:
    x, output = editor.input(), editor.output
    if x.quantization != output.quantization:  # a quantized pool does not rescale
        return None
    if x.layout.pixels > _LARGEST_WINDOW:
        x = idioms.average_pool(editor, x, (8, 8))
    pooled = idioms.average_pool(editor, x, x.shape[1:3], output if output.rank == 4 else None)
    if pooled is not output:
        idioms.reshape(editor, pooled, output)
    editor.remove()
    return "replaced it with AVERAGE_POOL_2D"


def mean_of_a_row(editor: Editor) -> str:
    batch, height, width, channels = editor.input().shape
    editor.set_input(
        0, idioms.reshape(editor, editor.input(), (batch, 1, height * width, channels))
    )
    return "reshaped its input to one row, which is not tiled"


def crop_transposed(editor: Editor) -> str | None:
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


def separate_activation(editor: Editor) -> str | None:
    codes = vars(schema.ActivationFunctionType)
    code = editor.operator.options.fusedActivationFunction
    name = next(name for name, value in codes.items() if value == code)
    editor.set_options(fusedActivationFunction=0)
    editor.emit(name, [editor.divert_output()], editor.output)
    return f"made its {name} an operator of its own"


def add_border(editor: Editor) -> str | None:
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


def leaky_as_prelu(editor: Editor) -> str:
    x = editor.input()
    slopes = np.full((1, 1, x.shape[-1])[-max(x.rank - 1, 1) :], editor.operator.options.alpha)
    editor.emit("PRELU", [x, editor.constant(slopes, like=x)], editor.output)
    editor.remove()
    return "replaced it with PRELU"


def ungroup(editor: Editor) -> str | None:
    op, x = editor.operator.parts[0].op, editor.operator.parts[0].inputs[0]
    if not isinstance(op, ops.Convolution) or x.quantization:
        return None
    groups = x.shape[3] // op.weights.shape[3]
    own = np.eye(groups).repeat(len(op.weights) // groups, 0).repeat(op.weights.shape[3], 1)
    editor.set_input(1, editor.constant(np.tile(op.weights, groups) * own[:, None, None], like=x))
    return "wrote its groups out as one convolution"


def transpose_constant(editor: Editor) -> str | None:
    if (matrix := editor.input(1).data) is None or not editor.operator.options.adjY:
        return None
    editor.set_input(1, editor.constant(matrix.T, like=editor.input()))
    editor.set_options(adjY=False)
    return "stored its constant transposed"


def multiply_out(editor: Editor) -> str | None:
    x, exponent = editor.input(), editor.input(1).data
    if exponent is None or exponent.size > 1 or exponent.item() not in range(2, _HIGHEST_POWER + 1):
        return None
    power = x
    for left in reversed(range(int(exponent.item()) - 1)):
        power = idioms.binary(editor, "MUL", power, x, None if left else editor.output)
    editor.remove()
    return "replaced it with multiplications"


RECIPES: dict[str, tuple[Recipe, ...]] = {
    "activation_ignored": (separate_activation,),
    "broadcast_operand_rebound": (expand_operands,),
    "constant_broadcast": (expand_operands,),
    "duplicate_input": (copy_after,),
    "fp16_overflow": (rescale,),
    "groups_ignored": (ungroup,),
    "inplace_redeclaration": (copy_before,),
    "leaky_relu_slope": (leaky_as_prelu,),
    "matmul_transpose_ignored": (transpose_constant,),
    "output_fused_away": (copy_output,),
    "pad_merged_into_pool": (copy_before,),
    "pad_value_ignored": (add_border,),
    "pow_negative_base": (multiply_out,),
    "small_operand_first": (expand_operands,),
    "spare_lanes": tuple(
        partial(clear_lanes, how)
        for how in (
            idioms.times_ones,
            idioms.sliced_whole,
            idioms.reshaped_twice,
            idioms.shifted_twice,
        )
    ),
    "tiled_mean": (mean_as_pool, mean_of_a_row),
    "too_many_buffers": (store_result, concatenate_in_stages),
    "transpose_conv_padding": (crop_transposed,),
    "unsupported": (
        expand_operands,
        substitutes.as_reshape,
        substitutes.flatten_first,
        substitutes.split_as_slices,
        substitutes.shrink_as_reshape,
        substitutes.scale_logits,
        ungroup,
    ),
}
