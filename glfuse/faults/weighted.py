"""Faults of convolutions and matrix products."""

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from glfuse.base.text import counted
from glfuse.editing import idioms
from glfuse.editing.editor import Editor, options
from glfuse.ir import ops
from glfuse.ir.fault import ON_BOTH, ON_DRIFT, Fault, Hazard
from glfuse.ir.layout import Array
from glfuse.ir.tensor import Tensor


def _separate_activation(editor: Editor, hazard: Hazard) -> str | None:
    codes = vars(schema.ActivationFunctionType)
    code = editor.operator.options.fusedActivationFunction
    name = next(name for name, value in codes.items() if value == code)
    editor.set_options(fusedActivationFunction=0)
    editor.emit(name, [editor.divert_output()], editor.output)
    return f"made its {name} an operator of its own"


ACTIVATION_IGNORED = Fault(
    "activation_ignored",
    summary="TRANSPOSE_CONV drops its fused activation",
    remedy="Make the activation an operator of its own",
    repair=_separate_activation,
    engines=ON_BOTH,
)


def ungrouped(weights: Array, channels: int) -> Array:
    """A grouped convolution's weights over all the input's channels, with zeros between groups."""
    depth = weights.shape[3]
    groups = channels // depth
    own = np.eye(groups, dtype=weights.dtype).repeat(len(weights) // groups, 0).repeat(depth, 1)
    return np.asarray(np.tile(weights, groups) * own[:, None, None])


def ungroup(editor: Editor, hazard: Hazard) -> str | None:
    op, x = editor.operator.parts[0].op, editor.operator.parts[0].inputs[0]
    if not isinstance(op, ops.Convolution):
        return None
    weights, scales = ungrouped(op.weights, x.shape[3]), editor.input(1).scales
    if x.dtype == "uint8":
        is_grouped = x.shape[3] != op.weights.shape[3]
        is_pointwise = op.window.size == op.window.stride == (1, 1)
        return _groups_as_pixels(editor) if is_grouped and is_pointwise else None
    if scales is not None:  # with float weights, the CPU would no longer round a float input
        editor.set_input(1, editor.int8_weights(weights, scales))
    elif x.quantization:
        return None
    else:
        editor.set_input(1, editor.constant(weights, like=x))
    return "wrote its groups out as one convolution"


def _groups_as_pixels(editor: Editor) -> str:
    """Keeps uint8 weights as they are stored: all of them are applied to every group."""
    x, output, (channels, _, _, depth) = editor.input(), editor.output, editor.input(1).shape
    (batch, height, width, _), groups = x.shape, x.shape[3] // depth
    editor.set_input(0, idioms.reshape(editor, x, (batch, height, width * groups, depth)))
    products = editor.divert_output((batch, height, width * groups, channels))
    products = idioms.reshape(editor, products, (batch, height, width, groups * channels))
    size = channels // groups
    pieces = [
        idioms.crop(editor, products, (0, 0, 0, n * (channels + size)), (*x.shape[:3], size))
        for n in range(groups)
    ]
    editor.emit("CONCATENATION", pieces, output, options("Concatenation", axis=3))
    return "ran it on each group as a pixel, and picked the group's own channels"


GROUPS_IGNORED = Fault(
    "groups_ignored",
    summary="a grouped pointwise convolution runs as if it had one group",
    remedy="Write the groups out as one convolution with zeros between them",
    repair=ungroup,
    engines=ON_BOTH,
)


def _stride_as_slice(editor: Editor, hazard: Hazard) -> str:
    x, output, table = editor.input(), editor.output, editor.operator.options
    steps = 1, table.strideH, table.strideW, 1

    def subsampled(whole: Tensor, result: idioms.Target) -> Tensor:
        bounds = map(editor.constant, ((0,) * 4, whole.shape, steps))
        return editor.emit("STRIDED_SLICE", [whole, *bounds], result, options("StridedSlice"))

    editor.set_options(strideH=1, strideW=1)
    if x.quantization:
        editor.set_input(0, subsampled(x, (*output.shape[:3], x.shape[3])))
        return "moved its stride into a STRIDED_SLICE before it"
    # The CPU quantizes a float input by its range, which leaving out pixels would change.
    subsampled(editor.divert_output((*x.shape[:3], output.shape[3])), output)
    return "moved its stride into a STRIDED_SLICE after it"


STRIDE_IGNORED = Fault(
    "stride_ignored",
    summary="a pointwise convolution with int8 weights ignores its stride",
    remedy="Give it a stride of 1, and take the pixels with a STRIDED_SLICE",
    repair=_stride_as_slice,
    engines=ON_DRIFT,
)


def _transpose_constant(editor: Editor, hazard: Hazard) -> str | None:
    if (matrix := editor.input(1).data) is None or not editor.operator.options.adjY:
        return None
    editor.set_input(1, editor.constant(matrix.T, like=editor.input()))
    editor.set_options(adjY=False)
    return "stored its constant transposed"


MATMUL_TRANSPOSE_IGNORED = Fault(
    "matmul_transpose_ignored",
    summary="BATCH_MATMUL by a constant ignores `adj_x` and `adj_y`",
    remedy="Store the constant transposed, and clear the flag",
    repair=_transpose_constant,
)


def flatten_first(editor: Editor, hazard: Hazard) -> str:
    x, (channels, depth) = editor.input(), editor.input(1).shape
    editor.set_input(0, idioms.reshape(editor, x, (x.size // depth, depth)))
    idioms.compute_as(editor, (x.size // depth, channels))
    return "flattened its input with a RESHAPE"


IMPLICIT_FLATTEN = Fault(
    "implicit_flatten",
    summary="FULLY_CONNECTED does not flatten its input",
    remedy="Put a RESHAPE to rows as wide as the weights before it",
    repair=flatten_first,
    engines=ON_DRIFT,
)


def _add_bias_afterwards(editor: Editor, hazard: Hazard) -> str | None:
    bias = editor.input(2)
    if editor.output.quantization:
        return None
    if editor.name == "FULLY_CONNECTED":
        editor.table.inputs = list(editor.table.inputs[:2])
    else:  # the CPU's convolutions insist on one
        editor.set_input(2, editor.constant(np.zeros(bias.shape), like=bias))
    activation = getattr(editor.operator.options, "fusedActivationFunction", 0)
    if activation:
        editor.set_options(fusedActivationFunction=0)
    table = options("Add", fusedActivationFunction=activation)
    editor.emit("ADD", [editor.divert_output(), bias], editor.output, table)
    return "moved its bias into an ADD"


RUNTIME_OPERAND_BIAS = Fault(
    "runtime_operand_bias",
    summary="a layer loses its bias, or crashes, unless weights and bias are both constants",
    remedy="Leave the bias out, and add it with an ADD",
    repair=_add_bias_afterwards,
    engines=ON_DRIFT,
)


def _copy_second_operand(editor: Editor, hazard: Hazard) -> str:
    editor.set_input(1, idioms.copy(editor, editor.input(1)))
    return "gave its second operand a copy of its own"


MATMUL_SAME_OPERAND = Fault(
    "matmul_same_operand",
    summary="BATCH_MATMUL of a tensor with itself crashes",
    remedy="Put a SUB of 0 before one of the two operands",
    repair=_copy_second_operand,
    engines=ON_DRIFT,
)


def _store_dense(editor: Editor, hazard: Hazard) -> str:
    """All of the model's, since a single DENSIFY keeps the CPU in the run."""
    sparse = [own for own in editor.model.file_operators if own.origin.name == "DENSIFY"]
    for operator in sparse:
        editor.at(operator.origin.position)
        assert editor.output.data is not None
        editor.redirect_readers(editor.output, editor.constant(editor.output.data, editor.output))
        editor.remove()
    return f"stored {counted(len(sparse), 'sparse constant')} dense"


SPARSE_WEIGHTS_LOST = Fault(
    "sparse_weights_lost",
    summary="DENSIFY stays on the CPU, and the GPU never gets its weights",
    remedy="Convert the model without sparsity, so that its weights are stored dense",
    repair=_store_dense,
    engines=ON_DRIFT,
)
