"""The buffers by which the workgroups of a relay find their tensors and share out their work."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack

import numpy as np

from glfuse.ir.layout import LANES
from glfuse.ir.plan import Plan
from glfuse.runtime import functions
from glfuse.runtime.buffers import Buffers
from glfuse.runtime.context import Context
from glfuse.runtime.launches import Launch
from glfuse.runtime.llvmpipe.relays import ChunkedRelay
from glfuse.runtime.ranges import Range
from glfuse.runtime.relaying import NoRelays


def require_room(context: Context, buffers: Buffers) -> None:
    """A relay binds whole arenas, which may be too long where each tensor is not."""
    limits, longest = context.limits, buffers.longest_arena_bytes
    least_texel_bytes = 2 * LANES
    most = min(limits.storage_block_bytes, limits.texture_texels * least_texel_bytes)
    if longest > most:
        raise NoRelays(f"a relay would bind {longest:,} bytes at once, and the limit is {most:,}")


class RelayBuffers:
    def __init__(self, context: Context, plan: Plan, buffers: Buffers, cleanup: ExitStack) -> None:
        self._context, self._plan, self._buffers, self._cleanup = context, plan, buffers, cleanup
        self._counters = self._range([0] * (1 + len(plan.dispatches)))
        self._numbers = {dispatch: number for number, dispatch in enumerate(plan.dispatches)}
        self.reset = self._counters.clearing()

    def verify(self) -> None:
        self._counters.read_into(overrun := np.zeros(1, np.int32))
        if overrun.any():
            raise NoRelays("the driver cut a relay's loop short")

    def launch(self, relay: ChunkedRelay) -> Launch:
        source, arena = relay.source(self._plan), self._buffers.arena
        schedule = [word for row in self._schedule(relay) for word in (*row, 0, 0, 0)[:LANES]]
        bindings = [self._counters.storage_binding(0), *self._range(schedule).texture_binding(0)]
        for unit, region in enumerate(source.read, 1):
            if self._plan.access.images:
                bindings.append(arena(*region).image_binding(unit))
            else:
                bindings += arena(*region).texture_binding(unit)
        bindings += (arena(*r).storage_binding(slot) for slot, r in enumerate(source.written, 1))
        return Launch(relay.dispatches[0].shader, source, bindings, (relay.pool.threads, 1, 1))

    def _schedule(self, relay: ChunkedRelay) -> Iterator[Sequence[int]]:
        """Its rows, in the order in which llvmpipe/relay.glsl reads them."""
        yield [self._numbers[relay.dispatches[0]]]
        for block in relay.blocks:
            if block.is_loop:
                yield [len(block.rounds)]
            for task in block.tasks:
                starts = [
                    self._buffers.range_of(tensor).offset // self._plan.texel_bytes(tensor)
                    for tensor in task.dispatch.shader.bindings.values()
                ]
                yield from (starts[row * LANES :][:LANES] for row in range(task.rows))

    def _range(self, words: Sequence[int]) -> Range:
        values = np.array(words, np.int32)
        return Range.holding(self._context, self._cleanup, values, functions.RGBA32I)
