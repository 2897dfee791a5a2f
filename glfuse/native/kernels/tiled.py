"""Kernels in which one invocation computes several pixels and slices."""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakValueDictionary

from glfuse.glsl.kernels import spatial
from glfuse.glsl.kernels.precision import Sums
from glfuse.glsl.kernels.weights import grouped_by_output
from glfuse.glsl.library import render
from glfuse.ir import ops
from glfuse.ir.deferred import fingerprint
from glfuse.ir.kernel import Kernel, Structure
from glfuse.ir.layout import LANES, Layout, Size3, divide_up
from glfuse.ir.literals import literal, parameter_literal
from glfuse.ir.ops import Operator
from glfuse.ir.tensor import Tensor
from glfuse.native.kernels.elementwise import elementwise_kernel
from glfuse.native.kernels.patches import Patch, Strip

_OWN = Structure.ONLY_DEFINITIONS
_WEIGHTS: WeakValueDictionary[Hashable, Tensor] = WeakValueDictionary()


@dataclass(frozen=True)
class Tile:
    """The share of one invocation. Any tile gives the same result; only the speed differs."""

    columns: int = 1
    rows: int = 1
    slices: int = 1
    literals: bool = False  # the weights are written into the shader, so it takes all slices
    workgroup: int | None = None
    slides: bool = False  # down its rows in a loop, rather than holding them all at once


Tiling = Callable[[Operator], Tile]


def convolution_kernel(op: ops.Weighted, node: Operator, tile: Tile, sums: Sums) -> Kernel:
    layout, depth = node.output.layout, op.weights.shape[3]
    spacing, groups = divide_up(layout.pixels, tile.columns), divide_up(layout.slices, tile.slices)
    weights = _shared(grouped_by_output(op, tile.slices, with_bias=True), node)
    # With one texel an invocation it is a function of `gid`, which its readers can take in.
    is_function = tile == Tile()
    code = render(
        "tiled/convolution.glsl",
        **spatial.map_shapes(node),
        **_summing(weights, layout, tile),
        sums=sums,
        window=op.window,
        layout=layout,
        depth=depth,
        is_function=is_function,
    )
    kernel = Kernel(
        code,
        _OWN,
        objects={} if tile.literals else {"weights": weights},
        iterations=0 if tile.literals else op.window.taps * (depth // LANES + 1),
    )
    return kernel if is_function else with_workload(kernel, (spacing, 1, groups), tile)


def _shared(weights: Tensor, node: Operator) -> Tensor:
    """The rounds of a loop that was written out all read one copy of their weights."""
    if node.output.index is not None:
        return weights
    return _WEIGHTS.setdefault((node.origins, fingerprint(weights.data)), weights)


def depthwise_kernel(op: ops.Depthwise, node: Operator, tile: Tile, sums: Sums) -> Kernel:
    patch = patch_of(op, node, tile)
    template = "tiled/sliding.glsl" if tile.slides else "tiled/depthwise.glsl"
    code = render(template, patch=patch, sums=sums, tap=lambda: "$taps[next_tap++]$")
    objects = {"taps": grouped_by_output(op, 1, with_bias=True)}
    workload = patch.across, patch.down * patch.target[0], node.output.layout.slices
    return with_workload(
        Kernel(code, _OWN, objects=objects, iterations=patch.turns), workload, tile
    )


def separable_kernel(op: ops.Separable, node: Operator, tile: Tile) -> Kernel:
    patch, layout = patch_of(op.depthwise, node, tile), node.output.layout
    weights = grouped_by_output(op.pointwise, tile.slices, with_bias=True)
    between = (elementwise_kernel(f, part).source for f, part in op.between)
    code = render(
        "tiled/separable.glsl",
        **_summing(weights, layout, tile),
        sums=Sums.FLOATS,
        patch=patch,
        tap=lambda: "$taps[next_tap++]$",
        between="\n".join(line.text for source in between for line in source),
    )
    objects = {"taps": grouped_by_output(op.depthwise, 1, with_bias=True), "weights": weights}
    iterations = node.inputs[0].layout.slices * (patch.turns + 1)
    workload = patch.across, patch.down * patch.target[0], divide_up(layout.slices, tile.slices)
    return with_workload(Kernel(code, _OWN, objects=objects, iterations=iterations), workload, tile)


def pool_kernel(op: ops.Pool, node: Operator, tile: Tile) -> Kernel:
    if tile == Tile():
        return spatial.pool_kernel(op, node)
    patch = patch_of(op, node, tile)
    code = render("tiled/pool.glsl", patch=patch, function=op.function, lowest=literal(-math.inf))
    workload = patch.across, patch.down * patch.target[0], node.output.layout.slices
    return with_workload(Kernel(code, _OWN, iterations=patch.turns), workload, tile)


def softmax_kernel(op: ops.Softmax, node: Operator, tile: Tile) -> Kernel:
    layout = node.output.layout
    code = render(
        "tiled/softmax.glsl",
        tile=tile,
        layout=layout,
        lanes=["xyzw"[: layout.channels - first] for first in range(0, layout.channels, LANES)],
        beta=literal(op.beta),
        logarithm=op.logarithm,
    )
    return with_workload(Kernel(code, _OWN), (divide_up(layout.pixels, tile.columns), 1, 1), tile)


def patch_of(op: ops.Depthwise | ops.Pool, node: Operator, tile: Tile) -> Patch:
    kind = Strip if tile.slides else Patch
    return kind(op.window, node.inputs[0].shape, node.output.shape, tile.columns, tile.rows)


def _summing(weights: Tensor, layout: Layout, tile: Tile) -> dict[str, Any]:
    """What a template needs to sum over input channels, and to store each slice of a tile."""
    assert weights.data is not None
    texels = iter(weights.data.reshape(-1, LANES).tolist() if tile.literals else ())

    def weight() -> str:
        return parameter_literal(tuple(next(texels))) if tile.literals else "$weights[next++]$"

    return {
        "tile": tile,
        "weight": weight,
        "weights_per_group": weights.size // LANES // divide_up(layout.slices, tile.slices),
        "slices": slices_of(layout, tile),
    }


def slices_of(layout: Layout, tile: Tile) -> list[tuple[str, str]]:
    """Each slice of a tile, and the check that the output has it, if one is needed."""
    first = f"gid.z * {tile.slices} + " if tile.slices < layout.slices else ""
    always = layout.slices % tile.slices or tile.slices
    checks = ("" if s < always else f"{first}{s} < {layout.slices}" for s in range(tile.slices))
    return [(f"{first}{s}", check) for s, check in enumerate(checks)]


def with_workload(kernel: Kernel, workload: Size3, tile: Tile) -> Kernel:
    workgroup = (tile.workgroup, 1, 1) if tile.workgroup else None
    return replace(kernel, output=_OWN, workload=workload, workgroup=workgroup)
