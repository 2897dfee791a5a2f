"""Kernels over feature maps that every fusion mode shares: pools, resizes and warps."""

import math

import numpy as np

from glfuse.glsl.kernels.landmarks import matrix_rows
from glfuse.glsl.kernels.precision import Rounding, unrounded
from glfuse.glsl.library import render
from glfuse.ir import ops
from glfuse.ir.kernel import Kernel, Structure
from glfuse.ir.layout import Shape, divide_up
from glfuse.ir.literals import literal
from glfuse.ir.ops import Operator

_MOST_TAPS_UNROLLED = 4


def map_shapes(node: Operator) -> dict[str, Shape]:
    return {"input": node.inputs[0].shape, "output": node.output.shape}


def pool_kernel(op: ops.Pool, node: Operator) -> Kernel:
    unrolled = op.window.taps <= _MOST_TAPS_UNROLLED
    code = render(
        "pool.glsl",
        **map_shapes(node),
        window=op.window,
        function=op.function,
        with_places=len(node.outputs) > 1,
        unrolled=unrolled,
        lowest=literal(-math.inf),
    )
    iterations = 0 if unrolled else op.window.taps + 2 * op.window.size[0]
    return Kernel(code, input=Structure.ONLY_DEFINITIONS, iterations=iterations)


def unpool_kernel(op: ops.MaxUnpool, node: Operator) -> Kernel:
    overlap = [divide_up(*pair) for pair in zip(op.window.size, op.window.stride, strict=True)]
    code = render("unpool.glsl", **map_shapes(node), window=op.window, overlap=overlap)
    return Kernel(code, input=Structure.ONLY_DEFINITIONS, iterations=math.prod(overlap))


def resize_kernel(op: ops.Resize, node: Operator, half: Rounding = unrounded) -> Kernel:
    def scale(axis: int) -> float:
        old, new = node.inputs[0].shape[axis], node.output.shape[axis]
        corner = op.align_corners and new > 1
        return float(np.float32(old - corner) / np.float32(new - corner))

    code = render(
        f"sampling.glsl#{op.method}",
        **map_shapes(node),
        centre=0.5 * op.half_pixel_centers,
        rounding=0.5 * op.align_corners,
        half=half,
    )
    parameters = {"scale": (scale(2), scale(1))}
    return Kernel(code, input=Structure.ONLY_DEFINITIONS, parameters=parameters)


def warp_kernel(node: Operator, half: Rounding = unrounded) -> Kernel:
    matrix = matrix_rows(node) if isinstance(node.op, ops.TransformTensor) else None
    code = render("sampling.glsl#warp", **map_shapes(node), matrix=matrix, half=half)
    return Kernel(code, input=Structure.ONLY_DEFINITIONS, iterations=4)
