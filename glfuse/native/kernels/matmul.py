"""The kernel of a matrix product."""

from dataclasses import replace
from functools import partial

from glfuse.glsl.kernels import indexing
from glfuse.glsl.kernels.precision import Sums
from glfuse.glsl.library import render
from glfuse.ir import ops
from glfuse.ir.code import Template
from glfuse.ir.kernel import Kernel, Structure, input_name
from glfuse.ir.layout import LANES, Layout, divide_up
from glfuse.ir.ops import Operator
from glfuse.ir.tensor import Tensor
from glfuse.native.kernels.tiled import Tile, Tiling, slices_of, with_workload
from glfuse.native.views import View, ViewedMatMul


def matmul_kernel(node: Operator, tiling: Tiling, sums: Sums) -> Kernel:
    plain = ViewedMatMul(*(View.of(tensor.shape) for tensor in (*node.inputs, node.output)))
    op = node.op if isinstance(node.op, ViewedMatMul) else plain
    tile, layout = tiling(_as_plain(op, node)), Layout.of(op.result.shape)
    is_swapped = not op.right.keeps_slices
    views = op.left, op.right.with_last_axes_swapped() if is_swapped else op.right
    batch = indexing.own_coordinates(op.result.shape)[:-2]

    def read(position: int, row: str, slice_index: str) -> str:
        place = _place(node.inputs[position], views[position], batch, row, slice_index)
        return str(Template(input_name(position), place))

    def place(row: str, slice_index: str) -> tuple[str, str, str]:
        if op.result == plain.result:
            return row, "gid.y", slice_index
        return _place(node.output, op.result, batch, row, slice_index)

    is_function = tile == Tile() and op.result == plain.result
    depth = op.left.shape[-1]
    code = render(
        "tiled/matmul.glsl",
        T=node.inputs[0].storage.vector,
        tile=tile,
        sums=sums,
        layout=layout,
        depth=depth,
        slices=slices_of(layout, tile),
        left=partial(read, 0),
        right=partial(read, 1),
        place=place,
        is_swapped=is_swapped,
        is_function=is_function,
    )
    kernel = Kernel(code, Structure.ONLY_DEFINITIONS, iterations=divide_up(depth, LANES))
    groups = (
        divide_up(layout.width, tile.columns),
        layout.height,
        divide_up(layout.slices, tile.slices),
    )
    return kernel if is_function else with_workload(kernel, groups, tile)


def _as_plain(op: ViewedMatMul, node: Operator) -> Operator:
    """The same product without views, which takes the same tile."""
    left, right, result = (Tensor("", view.shape) for view in (op.left, op.right, op.result))
    return replace(node, op=ops.MatMul(), inputs=(left, right), outputs=(result,))


def _place(
    tensor: Tensor, view: View, batch: indexing.Coordinates, row: str, slice_index: str
) -> tuple[str, str, str]:
    """Where a tensor has this slice of this row of a view's matrix."""
    channels = tensor.rank - 1
    units = [*[1] * channels, LANES]
    terms = [
        [str(first // unit)] if first else [] for first, unit in zip(view.start, units, strict=True)
    ]
    coordinates = [*indexing.broadcast_to(batch, view.shape[:-2]), row]
    for coordinate, (axis, stride) in zip(coordinates, view.steps[:-1], strict=True):
        if stride and coordinate != "0":
            factor = stride // units[axis]
            terms[axis].append(coordinate if factor == 1 else f"({coordinate}) * ({factor})")
    terms[channels].append(str(slice_index))
    *pixel, slice_at = (" + ".join(summands) or "0" for summands in terms)
    return *indexing.pixel_place(tensor, pixel), slice_at
