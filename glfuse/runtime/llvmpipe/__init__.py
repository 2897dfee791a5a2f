"""All that is particular to Mesa's software renderer. Only `runtime/opening.py` imports it."""

from collections.abc import Collection, Mapping
from contextlib import ExitStack
from dataclasses import dataclass

from glfuse.base.progress import Progress
from glfuse.ir.kernel import MAX_ITERATIONS
from glfuse.ir.plan import Dispatch, Plan
from glfuse.native.kernels.tiled import Tile
from glfuse.native.targets import Target
from glfuse.runtime.buffers import Buffers
from glfuse.runtime.context import Context
from glfuse.runtime.driver import Driver
from glfuse.runtime.launches import launch_of
from glfuse.runtime.llvmpipe.relay_buffers import RelayBuffers, require_room
from glfuse.runtime.llvmpipe.relays import ChunkedRelay
from glfuse.runtime.llvmpipe.second_context import record_together, second_context_for
from glfuse.runtime.llvmpipe.targets import software_target
from glfuse.runtime.llvmpipe.threads import ThreadPool, naming_new_threads, pool_of, spread_workers
from glfuse.runtime.relaying import LoadedRelays, NoRelays, RunsRelays

__all__ = ["naming_new_threads", "recognise"]

_ALIKE_IN_COST = ("softpipe", "swiftshader")


@dataclass
class SoftwareDriver(Driver):
    is_software = True
    pool: ThreadPool | None = None  # where it can run relays

    def facts(self) -> dict[str, object]:
        return vars(self.pool) if self.pool else {}

    def target(self, choices: Mapping[str, Tile | None]) -> Target:
        return software_target(choices, self.pool)


class Llvmpipe(SoftwareDriver, RunsRelays):
    max_loop_iterations = MAX_ITERATIONS

    def prepare(self) -> None:
        if self.pool:
            spread_workers()

    def load_relays(
        self, context: Context, plan: Plan, buffers: Buffers, cleanup: ExitStack, progress: Progress
    ) -> LoadedRelays:
        if self.pool is None:
            raise NoRelays.on(context)
        require_room(context, buffers)
        relays = RelayBuffers(context, plan, buffers, cleanup)
        launches = []
        for part in plan.launches:
            if isinstance(part, Dispatch):
                launches.append(launch_of(context, plan, buffers, part))
            else:
                assert isinstance(part, ChunkedRelay)
                launches.append(relays.launch(part))
        if second := second_context_for(context, self.pool, launches, cleanup):
            steps = [record_together(context, second, launches, cleanup, progress)]
        else:
            steps = [x.recorded(context, cleanup) for x in progress(launches, "compiling")]
        return LoadedRelays([[relays.reset], *steps], relays.verify)


def recognise(renderer: str, extensions: Collection[str]) -> Driver | None:
    if "llvmpipe" not in renderer:
        is_software = any(name in renderer.lower() for name in _ALIKE_IN_COST)
        return SoftwareDriver() if is_software else None
    return Llvmpipe(pool_of(renderer, extensions))
