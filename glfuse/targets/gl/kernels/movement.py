"""The delegate's kernels that move elements. They differ in what becomes of the spare lanes."""

from dataclasses import replace
from itertools import accumulate

from glfuse.glsl.kernels import indexing
from glfuse.glsl.kernels.remap import Moves, keeps_slices, remap_kernel, sources_of
from glfuse.glsl.library import render
from glfuse.ir import ops
from glfuse.ir.kernel import Kernel, Structure
from glfuse.ir.layout import LANES
from glfuse.ir.ops import Operator
from glfuse.targets.gl.kernels.context import NoKernel


def movement_kernel(node: Operator) -> Kernel:
    op, channels = node.op, [tensor.shape[3] for tensor in node.inputs]
    if isinstance(op, ops.Concat):
        if len(channels) == 1:
            raise NoKernel("it has only one operand, and no rewrite could drop it")
        is_aligned = len(channels) == 2 and all(count % LANES == 0 for count in channels)
        return (
            remap_kernel(node, Moves.SLICES) if op.axis < 3 or is_aligned else _concat_kernel(node)
        )
    if copies_spare_lanes(node):
        return remap_kernel(node, Moves.SLICES)
    if node.output.shape[3] % LANES == 0 and keeps_slices(node):
        return remap_kernel(node, Moves.SLICES)
    return remap_kernel(
        node, Moves.CHANNELS if isinstance(op, ops.Reshape | ops.Slice) else Moves.LANES
    )


def copies_spare_lanes(node: Operator) -> bool:
    """Quirk: a pad moves whole slices when it can, trusting their spare lanes to be zero."""
    op = node.op
    if not isinstance(op, ops.Pad):
        return False
    if op.mode == "constant":
        return op.before[3] % LANES == 0 and not op.value
    return node.inputs[0].shape[3] == node.output.shape[3]


def _concat_kernel(node: Operator) -> Kernel:
    """One invocation fills a whole pixel.

    Quirk: its spare lanes carry on from the operand that began the last slice. If that one had to
    be shifted, only one lane does, and the others keep what the slice before held.
    """
    layout, channels = node.output.layout, [tensor.shape[3] for tensor in node.inputs]
    *pixel, channel = indexing.own_coordinates(node.output.shape)
    sources = sources_of(node.op, node, [*pixel, channel])
    last_slice = (layout.slices - 1) * LANES
    beginner, end = next((i, end) for i, end in enumerate(accumulate(channels)) if end > last_slice)
    if layout.channels % LANES and (end - channels[beginner]) % LANES:
        sources.append(sources[beginner]._replace(condition=f"{channel} == {end}"))
        sources += sources_of(node.op, node, [*pixel, f"{channel} - {LANES}"])
    elif layout.channels % LANES:
        sources.append(sources[beginner]._replace(condition=""))
    kernel = remap_kernel(node, Moves.LANES, sources)
    body = "\n".join(line.text for line in kernel.source)
    return replace(
        kernel,
        source=render("delegate/concat.glsl", slices=layout.slices, body=body),
        output=Structure.ONLY_DEFINITIONS,
        workload=(layout.width, layout.height, 1),
        iterations=layout.slices,
    )
