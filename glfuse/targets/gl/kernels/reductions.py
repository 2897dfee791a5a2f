"""The delegate's mean and softmax."""

from glfuse.faults.operators import TILED_MEAN
from glfuse.glsl.library import render
from glfuse.ir import ops
from glfuse.ir.fault import Effect
from glfuse.ir.kernel import Kernel, Structure
from glfuse.ir.layout import LANES, Layout, divide_up
from glfuse.ir.ops import Operator
from glfuse.targets.gl.kernels.context import KernelContext, NoKernel

_FILE = "delegate/reductions.glsl"
_OWN = Structure.ONLY_DEFINITIONS
_TILE = 8  # pixels along a tile's side, and also threads along the workgroup's
_SHARED_BYTES = 32768
_LARGEST_ARRAY_THAT_ABORTS = 3
_UNROLLED = 16  # keeps the plain mean of a large map under `MAX_ITERATIONS`
_SOFTMAX_THREADS = 32


def mean_kernel(op: ops.Reduce, node: Operator, context: KernelContext) -> Kernel:
    source = node.inputs[0].layout
    if op.axes != (1, 2):
        raise NoKernel("it averages over other axes than height and width")
    if not _is_tiled(source):
        code = render(f"{_FILE}#mean", source=source, unrolled=_UNROLLED)
        return Kernel(
            code, _OWN, workgroup=(1, 1, 4), iterations=divide_up(source.pixels, _UNROLLED)
        )
    across, down = source.width // _TILE, source.height // _TILE
    _note_tiling(node, context, across, down)
    tiles = {"across": across, "down": down, "side": _TILE}
    covers_map = not context.trace.emulates(TILED_MEAN, node)
    return Kernel(
        render(f"{_FILE}#tiled_mean", source=source, covers_map=covers_map, **tiles),
        _OWN,
        _OWN,
        workload=(_TILE, _TILE, source.slices),
        workgroup=(_TILE, _TILE, 1),
        shared={"partial": across * down * source.slices},
        iterations=across * down + _TILE * _TILE,
    )


def _is_tiled(source: Layout) -> bool:
    divides = source.height % _TILE == source.width % _TILE == source.channels % LANES == 0
    return divides and source.pixels // _TILE**2 * source.channels * 4 <= _SHARED_BYTES


def _note_tiling(node: Operator, context: KernelContext, across: int, down: int) -> None:
    """Quirk: it always launches 8x8 threads, one for each tile, however many tiles there are."""
    start = f"{node} launches {_TILE}x{_TILE} threads for {down}x{across} tiles"
    if max(across, down) > _TILE:
        message = f"{start}, so part of the map is never summed"
        breaks_memory = min(across, down) < _TILE
    elif min(across, down) < _TILE:
        # The stray writes do no harm on Mesa, unless the array is so small that they hit its heap.
        breaks_memory = across * down * node.inputs[0].layout.slices <= _LARGEST_ARRAY_THAT_ABORTS
        message = f"{start}, so the other threads write outside their part of the shared array"
    else:
        return
    effect = Effect.BROKEN_MEMORY if breaks_memory else Effect.WRONG_NUMBERS
    context.trace.hazard(TILED_MEAN, node, message, effect)


def softmax_kernel(node: Operator) -> Kernel:
    """Quirk: spare lanes are left out of the sum by a zero factor, which a NaN survives."""
    layout = node.output.layout
    parameters = {"last_channels": float((layout.channels - 1) % LANES + 1)}
    if layout.pixels > 1:
        code = render(f"{_FILE}#softmax", threads=1, slices=layout.slices)
        workload = layout.width, layout.height, 1
        return Kernel(code, _OWN, _OWN, workload, None, parameters, iterations=3 * layout.slices)
    return Kernel(
        render(f"{_FILE}#softmax", threads=_SOFTMAX_THREADS, slices=layout.slices),
        _OWN,
        _OWN,
        workload=(layout.slices, 1, 1),
        workgroup=(_SOFTMAX_THREADS, 1, 1),
        parameters=parameters,
        shared={"partial": _SOFTMAX_THREADS},
        iterations=2 * divide_up(layout.slices, _SOFTMAX_THREADS) + 2 * _SOFTMAX_THREADS,
    )
