"""The kernels of `none` and `tuned`: right for every rank, batch and dtype.

None of them trusts the spare lanes of its inputs, so none has to keep its own clean.
"""

from dataclasses import replace

from glfuse.glsl.kernels import landmarks, spatial
from glfuse.glsl.kernels.precision import Sums
from glfuse.glsl.kernels.remap import Moves, keeps_slices, remap_kernel
from glfuse.ir import ops, xla
from glfuse.ir.code import Line, Template
from glfuse.ir.kernel import Kernel, Structure, input_name
from glfuse.ir.ops import Operator
from glfuse.native import steps
from glfuse.native.kernels import counting, elementwise, matmul, ordering, reductions, rows, tiled
from glfuse.native.views import ViewedMatMul


def portable_kernel(node: Operator, tiling: tiled.Tiling, sums: Sums = Sums.FLOATS) -> Kernel:
    if isinstance(node.op, steps.SuppressRun):
        return ordering.suppress_kernel(node.op, node)
    return replace(_kernel(node, tiling, sums), portable=True)


def placeholder_kernel(node: Operator) -> Kernel:
    """Never compiled: it tells the fusion passes that every operand must be stored."""
    reads = (Template(input_name(i), ("0", "0", "0")) for i in range(len(node.inputs)))
    manual = Structure.ONLY_DEFINITIONS
    return Kernel(tuple(Line(f"{read};") for read in reads), manual, manual, (1, 1, 1))


def _kernel(node: Operator, tiling: tiled.Tiling, sums: Sums) -> Kernel:
    match op := node.op:
        case ops.Elementwise():
            return elementwise.elementwise_kernel(op, node)
        case ops.Depthwise():
            return tiled.depthwise_kernel(op, node, tiling(node), sums)
        case ops.Separable():
            return tiled.separable_kernel(op, node, tiling(node))
        case ops.Convolution() | ops.FullyConnected():
            return tiled.convolution_kernel(op, node, tiling(node), sums)
        case ops.Reduce():
            return reductions.reduce_kernel(op, node, tiling(node))
        case ops.MatMul() | ViewedMatMul():
            return matmul.matmul_kernel(node, tiling, sums)
        case ops.Rows():
            return rows.rows_kernel(op, node)
        case ops.Pool():
            return tiled.pool_kernel(op, node, tiling(node))
        case ops.Softmax():
            return tiled.softmax_kernel(op, node, tiling(node))
        case ops.MaxUnpool():
            return spatial.unpool_kernel(op, node)
        case ops.Resize():
            return spatial.resize_kernel(op, node)
        case ops.TransformTensor() | ops.Resample():
            return spatial.warp_kernel(node)
        case ops.LandmarksToMatrix():
            return landmarks.to_matrix_kernel(op, node)
        case ops.TransformLandmarks():
            return landmarks.transform_kernel(op, node)
        case xla.Iota():
            return counting.iota_kernel(op, node)
        case xla.RandomBlocks():
            return counting.blocks_kernel(op, node)
        case xla.Fold():
            return ordering.fold_kernel(op, node)
        case steps.SortRecords():
            return ordering.records_kernel(op, node)
        case steps.MergeRuns():
            return ordering.merge_kernel(op, node)
        case steps.ChunkMaxima():
            return ordering.maxima_kernel(node)
        case steps.TakeBest():
            return ordering.take_kernel(node)
        case steps.SelectBest():
            return ordering.select_kernel(node)
        case ops.Reshape() if node.inputs[0].layout == node.output.layout:
            return elementwise.elementwise_kernel(ops.Elementwise("copy"), node)
    return remap_kernel(node, Moves.SLICES if keeps_slices(node) else Moves.CHANNELS)
