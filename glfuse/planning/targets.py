"""What the portable modes assume about the GPU that they plan for."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from glfuse.fusion.tuned.costs import Costs
from glfuse.ir import ops
from glfuse.ir.ops import Operator
from glfuse.ir.plan import Access, Crew
from glfuse.ir.trace import Refusal
from glfuse.kernels.portable.tiled import Tile
from glfuse.planning import tiles

# Measured on Mesa 22's llvmpipe, where a fetch is eight scattered loads and a shuffle, and a store
# goes a word at a time.
SOFTWARE = Costs(
    store=4.5,
    product=0.27,
    invocation=5,
    dispatch=130_000,  # mostly the time to wake its threads
    lanes=6,
    compiling=400,
    most_sums=64,
    most_literals=2400,
    relay_lines=700,
    access=Access(paired_lanes=True),
)
# Faster shaders that take longer to compile, the fastest first. llvmpipe calls a function for
# texelFetch, but inlines imageLoad.
SOFTWARE_EFFORTS = tuple(
    replace(SOFTWARE, compiling=compiling, access=Access(images, paired_lanes=True))
    for compiling, images in ((40, True), (100, True), (200, True), (120, False), (240, False))
)
# Not measured: small tiles, which any GPU's registers hold, and little recomputation.
HARDWARE = Costs(
    store=2,
    product=0.1,
    invocation=2,
    dispatch=20_000,
    lanes=4096,
    compiling=50,
    most_sums=8,
    most_literals=0,
    relay_lines=0,
    access=Access(),
)

# About what the real delegate spends on compiling one operator, in statements.
_STATEMENTS_PER_OPERATOR = 170
_STATEMENTS_PER_SHADER = 60  # the cost of an empty one
_IMAGE_FACTOR = 1.55


@dataclass(frozen=True)
class Target:
    costs: Costs = HARDWARE
    # Measured choices, by signature. None keeps a depthwise and a pointwise convolution apart.
    choices: Mapping[str, Tile | None] = field(default_factory=dict)
    efforts: tuple[Costs, ...] = ()  # to take in place of `costs`, if compile time allows
    crew: Crew | None = None  # of a renderer that can run relays
    _estimates: dict[str, dict[Tile, tiles.Estimate]] = field(default_factory=dict, compare=False)

    def for_model(self, nodes: Iterable[Operator]) -> "Target":
        """With the greatest effort that starts about as soon as the delegate would.

        A model that was tuned gets the greatest of all.
        """
        kinds = ops.Convolution, ops.Depthwise, ops.FullyConnected, ops.MatMul
        tiled = [node for node in nodes if isinstance(node.op, kinds)]
        distinct = {tiles.signature(node): node for node in tiled}
        for costs in self.efforts if tiled else ():
            target = replace(self, costs=costs, efforts=())
            each = (
                target.estimate(n).statements + _STATEMENTS_PER_SHADER for n in distinct.values()
            )
            statements = sum(each) * (_IMAGE_FACTOR if costs.access.images else 1)
            if (
                statements <= _STATEMENTS_PER_OPERATOR * len(tiled)
                or distinct.keys() <= self.choices.keys()
            ):
                return target
        return replace(self, efforts=())

    def estimates(self, node: Operator) -> dict[Tile, tiles.Estimate]:
        key = tiles.signature(node)
        if key not in self._estimates:
            options = tiles.candidates(node, self.costs)
            self._estimates[key] = {
                tile: tiles.estimate(node, tile, self.costs) for tile in options
            }
        return self._estimates[key]

    def tile(self, node: Operator) -> Tile:
        chosen, estimates = self.choices.get(tiles.signature(node)), self.estimates(node)
        if chosen and replace(chosen, workgroup=None) in estimates:
            return chosen
        return min(estimates, key=lambda tile: estimates[tile].total(self.costs))

    def estimate(self, node: Operator) -> tiles.Estimate:
        return self.estimates(node)[replace(self.tile(node), workgroup=None)]

    def separable_refusal(self, joined: Operator, *apart: Operator) -> Refusal | None:
        if (key := tiles.signature(joined)) in self.choices:
            slower = Refusal("measured_slower", "`tune` found them faster apart")
            return None if self.choices[key] else slower
        together = self.estimate(joined).total(self.costs)
        separate = sum(self.estimate(node).total(self.costs) for node in apart)
        message = f"one shader would cost {together:,.0f} fetches, two cost {separate:,.0f}"
        return Refusal("too_costly", message) if together > separate else None


def unfused_target() -> Target:
    """`none` is run a few times at most, so it takes the small tiles that compile quickly."""
    return Target(replace(SOFTWARE, compiling=4000, most_sums=8, most_literals=0, access=Access()))
