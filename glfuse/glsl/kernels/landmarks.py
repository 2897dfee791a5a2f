"""Kernels for MediaPipe's geometry on landmarks."""

from collections.abc import Callable

from glfuse.glsl.kernels import indexing
from glfuse.glsl.library import render
from glfuse.ir import ops
from glfuse.ir.kernel import Kernel, Structure
from glfuse.ir.ops import Operator
from glfuse.ir.tensor import Tensor


def _element(position: int, tensor: Tensor, index: str) -> str:
    return indexing.read_element(position, tensor, indexing.split_index(index, tensor.shape))


def _point_reader(node: Operator, dimensions: int) -> Callable[[str], str]:
    def point(landmark: str) -> str:
        x, y = (_element(0, node.inputs[0], f"{dimensions} * {landmark} + {i}") for i in (0, 1))
        return f"vec2({x}, {y})"

    return point


def matrix_rows(node: Operator) -> list[str]:
    """The first two rows of the matrix that is the node's second operand."""
    elements = [_element(1, node.inputs[1], str(index)) for index in range(8)]
    return [f"vec4({', '.join(elements[start : start + 4])})" for start in (0, 4)]


def to_matrix_kernel(
    op: ops.LandmarksToMatrix, node: Operator, no_slope: str = "axis == vec2(0.0)"
) -> Kernel:
    """`no_slope` is the condition under which the axis counts as level."""
    code = render(
        "landmarks.glsl#to_matrix",
        subset=op.subset,
        left=op.left,
        right=op.right,
        point=_point_reader(node, 3),
        no_slope=no_slope,
    )
    return Kernel(
        code,
        Structure.ONLY_DEFINITIONS,
        Structure.ONLY_DEFINITIONS,
        workload=(1, 1, 1),
        workgroup=(1, 1, 1),
        parameters={
            "multiplier": float(op.multiplier),
            "target_rotation": float(op.target_rotation),
            "scale": tuple(map(float, op.scale)),
            "crop": tuple(map(float, op.crop)),
        },
        iterations=len(op.subset),
    )


def transform_kernel(op: ops.TransformLandmarks, node: Operator) -> Kernel:
    code = render(
        "landmarks.glsl#transform",
        layout=node.output.layout,
        lanes=indexing.used_lanes(node.output),
        last=node.output.size - 1,
        dimensions=op.dimensions,
        point=_point_reader(node, op.dimensions),
        matrix=matrix_rows(node),
        texel=indexing.read_at_gid(0),
    )
    return Kernel(code, input=Structure.ONLY_DEFINITIONS)
