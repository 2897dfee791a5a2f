"""Faults of convolutions and matrix products, which drop one of their options."""

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from glfuse.editing.editor import Editor
from glfuse.ir import ops
from glfuse.ir.fault import Fault, Hazard
from glfuse.ir.layout import Array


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
)


def ungrouped(weights: Array, channels: int) -> Array:
    """A grouped convolution's weights over all the input's channels, with zeros between groups."""
    depth = weights.shape[3]
    groups = channels // depth
    own = np.eye(groups, dtype=weights.dtype).repeat(len(weights) // groups, 0).repeat(depth, 1)
    return np.asarray(np.tile(weights, groups) * own[:, None, None])


def ungroup(editor: Editor, hazard: Hazard) -> str | None:
    op, x = editor.operator.parts[0].op, editor.operator.parts[0].inputs[0]
    if not isinstance(op, ops.Convolution) or x.quantization:
        return None
    editor.set_input(1, editor.constant(ungrouped(op.weights, x.shape[3]), like=x))
    return "wrote its groups out as one convolution"


GROUPS_IGNORED = Fault(
    "groups_ignored",
    summary="a grouped pointwise convolution runs as if it had one group",
    remedy="Write the groups out as one convolution with zeros between them",
    repair=ungroup,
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
