"""A relay on llvmpipe: one workgroup for each thread, which take the work in chunks."""

from dataclasses import dataclass

from glfuse.ir.plan import Plan, Relay
from glfuse.runtime.llvmpipe.relay_codegen import RelaySource, generate_relay
from glfuse.runtime.llvmpipe.relay_tasks import Block
from glfuse.runtime.llvmpipe.threads import ThreadPool


@dataclass(frozen=True, eq=False)
class ChunkedRelay(Relay):
    blocks: tuple[Block, ...]
    pool: ThreadPool
    max_wait: int  # loop iterations that a workgroup may spend on waiting

    def source(self, plan: Plan) -> RelaySource:
        return generate_relay(plan, self.blocks, self.pool.lanes, self.max_wait)

    def glsl(self, plan: Plan) -> str:
        return self.source(plan).text
