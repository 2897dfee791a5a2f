"""Kernels that compute in half floats, as a phone's do. OpenGL has only floats, so they round."""

from collections.abc import Container
from dataclasses import replace

import numpy as np

from glfuse.glsl.dispatches import shader_of
from glfuse.glsl.kernels.precision import Sums, rounded_to_half
from glfuse.ir import ops
from glfuse.ir.code import Line, Template, edited, expand
from glfuse.ir.kernel import Kernel, Shader, Structure, value_name
from glfuse.ir.ops import Operator
from glfuse.ir.options import PlanOptions
from glfuse.ir.tensor import FLOAT32, Tensor
from glfuse.native.kernels import portable_kernel
from glfuse.native.kernels.elementwise import is_literal
from glfuse.native.kernels.tiled import Tiling
from glfuse.reference.kinds import only_moves


def shader_in_halves(
    node: Operator,
    tiling: Tiling,
    results: Container[Tensor],
    operands: Container[Tensor],
    options: PlanOptions,
) -> Shader:
    """Of the parts of one operation, only the one that writes one of the `results` rounds it.

    A number is a half only if it is among the plan's `operands`, which a mean's count is not.
    """
    is_last = node.output in results and node.output.value_dtype == FLOAT32
    halved = {x for x in node.inputs if is_last and is_literal(x) and x in operands}
    literals = tuple(_halved(x) if x in halved else x for x in node.inputs)
    kernel = portable_kernel(replace(node, inputs=literals), tiling, _sums_of(node, options))
    return shader_of(node, _rounding(kernel) if is_last and not only_moves(node.op) else kernel)


def constants_of(shader: Shader) -> list[Tensor]:
    return [tensor for tensor in shader.inputs if tensor.data is not None]


def _sums_of(node: Operator, options: PlanOptions) -> Sums:
    if not options.sums_in_halves:
        return Sums.FLOATS
    is_one_row = isinstance(node.op, ops.FullyConnected) and node.output.layout.pixels == 1
    return Sums.HALVES_BY_SLICE if is_one_row else Sums.HALVES


def _halved(literal: Tensor) -> Tensor:
    assert literal.data is not None
    if literal.value_dtype != FLOAT32:
        return literal
    with np.errstate(over="ignore"):
        return replace(literal, data=literal.data.astype(np.float16).astype(FLOAT32))


def _rounding(kernel: Kernel) -> Kernel:
    if kernel.output is Structure.AUTO:
        rounding = Line(f"{value_name(0)} = {rounded_to_half(value_name(0))};")
        return replace(kernel, source=(*kernel.source, rounding))

    def rounded(template: Template) -> Template:
        value = template.value
        return template._replace(value=value and rounded_to_half(value))

    return replace(kernel, source=edited(kernel.source, lambda text: expand(text, rounded)))
