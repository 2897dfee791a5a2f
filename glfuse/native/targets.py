"""What `none` and `tuned` assume about the GPU that they plan for."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from glfuse.ir import ops
from glfuse.ir.ops import Operator
from glfuse.ir.plan import Access, Plan, Relay
from glfuse.ir.trace import Refusal
from glfuse.native.costs import Costs
from glfuse.native.kernels.tiled import Tile
from glfuse.native.tiling import tiles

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
)
# `none` is run a few times at most, so it takes the small tiles that compile quickly.
_UNFUSED = replace(HARDWARE, store=4, product=0.21, dispatch=130_000, lanes=6, compiling=4000)

# What one core compiles in about half the time that the real delegate spends on an operator.
_STATEMENTS_PER_OPERATOR = 105
_STATEMENTS_PER_SHADER = 60  # the cost of an empty one


@dataclass(frozen=True)
class Target:
    costs: Costs = HARDWARE
    # Measured choices, by signature. None keeps a depthwise and a pointwise convolution apart.
    choices: Mapping[str, Tile | None] = field(default_factory=dict)
    efforts: tuple[Costs, ...] = ()  # to take in place of `costs`, if compile time allows
    _estimates: dict[tuple[str, Access], dict[Tile, tiles.Estimate]] = field(
        default_factory=dict, compare=False
    )

    def for_model(self, nodes: Iterable[Operator]) -> "Target":
        """With the greatest effort that starts about as soon as the delegate would.

        A model that was tuned gets the greatest of all.
        """
        kinds = ops.Convolution, ops.Depthwise, ops.FullyConnected, ops.MatMul
        tiled = [node for node in nodes if isinstance(node.op, kinds)]
        distinct = {tiles.signature(node): node for node in tiled}
        for costs in self.efforts if tiled else ():
            target = replace(self, costs=costs, efforts=())
            if distinct.keys() <= self.choices.keys() or (
                target._compile_time(distinct.values()) <= _STATEMENTS_PER_OPERATOR * len(tiled)
            ):
                return target
        return replace(self, efforts=())

    def utmost(self) -> "Target":
        """With the fastest shaders, however long they take to compile."""
        return replace(self, costs=(*self.efforts, self.costs)[0], efforts=())

    def relays(self, plan: Plan) -> tuple[Relay, ...]:
        return ()

    def without_relays(self) -> "Target":
        return self

    @property
    def has_free_workgroups(self) -> bool:
        """Whether a kernel's choice of workgroup has any effect."""
        return True

    def _compile_time(self, nodes: Iterable[Operator]) -> float:
        return sum(self.estimate(node).statements + _STATEMENTS_PER_SHADER for node in nodes)

    def estimates(self, node: Operator) -> dict[Tile, tiles.Estimate]:
        key = tiles.signature(node), self.costs.access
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

    def rows_refusal(self, joined: Operator) -> Refusal | None:
        """Apart, the last pass is shared among the slices too, so it leaves fewer lanes idle."""
        assert isinstance(joined.op, ops.Rows)
        costs, layout = self.costs, joined.output.layout
        reductions = sum(isinstance(part.op, ops.Reduce) for part in joined.op.parts)
        idle = costs.lanes * layout.slices * (len(joined.inputs) + costs.store)
        saved = reductions * (costs.dispatch + layout.texels)
        message = f"its idle lanes would cost {idle:,.0f} fetches, and it would save {saved:,.0f}"
        return Refusal("too_costly", message) if idle > saved else None


def unfused_target() -> Target:
    return Target(_UNFUSED)
