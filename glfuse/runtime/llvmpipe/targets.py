"""What things cost on llvmpipe, with and without relays."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from glfuse.ir.ops import Operator
from glfuse.ir.plan import Access, Plan, Relay
from glfuse.native.costs import Costs
from glfuse.native.kernels.tiled import Tile
from glfuse.native.targets import Target
from glfuse.runtime.llvmpipe.relay_planning import form_relays
from glfuse.runtime.llvmpipe.threads import ThreadPool

# Measured on Mesa 22's llvmpipe, where a fetch is eight scattered loads and a shuffle, and a store
# goes a word at a time.
SOFTWARE = Costs(
    store=4,
    product=0.21,
    invocation=2,
    dispatch=130_000,  # mostly the time to wake its threads
    lanes=6,
    compiling=500,
    most_sums=64,
    most_literals=2400,
    relay_lines=800,
    access=Access(paired_lanes=True),
)
# Faster shaders that take longer to compile, the fastest first.
_EFFORTS = tuple(
    replace(SOFTWARE, compiling=compiling, access=Access(images, True), relay_lines=lines)
    for compiling, images, lines in (
        (60, True, 4000),
        (100, True, 2500),
        (200, True, 2000),
        (240, True, 1400),
        (240, False, 1400),
        (320, False, 1000),
    )
)
_TASK = 20_000  # a dispatch within a relay, with its share of the launch
_LINES_THAT_DOUBLE = 2500  # in a relay of this length, each statement takes twice as long


@dataclass(frozen=True)
class RelayTarget(Target):
    pool: ThreadPool = field(kw_only=True)

    def relays(self, plan: Plan) -> tuple[Relay, ...]:
        return form_relays(plan, self.pool, self.costs.relay_lines)

    def without_relays(self) -> Target:
        base, *efforts = (
            replace(costs, dispatch=SOFTWARE.dispatch) for costs in (self.costs, *self.efforts)
        )
        return Target(base, self.choices, tuple(efforts))

    @property
    def has_free_workgroups(self) -> bool:
        return False  # a relay's is always one vector

    def _compile_time(self, nodes: Iterable[Operator]) -> float:
        slowdown = 1 + self.costs.relay_lines / _LINES_THAT_DOUBLE
        return super()._compile_time(nodes) * slowdown / min(self.pool.threads, 2)


def software_target(choices: Mapping[str, Tile | None], pool: ThreadPool | None) -> Target:
    if pool is None:
        return Target(SOFTWARE, choices, _EFFORTS)
    # At the end of a task, about half the threads wait for the last vector.
    idle = (pool.threads + 1) * pool.lanes // 2
    base, *efforts = (replace(c, dispatch=_TASK, lanes=idle) for c in (SOFTWARE, *_EFFORTS))
    return RelayTarget(base, choices, tuple(efforts), pool=pool)
