"""The buffers by which the workgroups of a relay find their tensors and share out their work."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack

import numpy as np

from glfuse.ir.layout import LANES
from glfuse.ir.plan import Plan, Relay
from glfuse.runtime import functions
from glfuse.runtime.buffers import Buffers
from glfuse.runtime.context import Context
from glfuse.runtime.launches import Launch
from glfuse.runtime.llvmpipe.relay_codegen import generate_relay
from glfuse.runtime.ranges import Range

_WORD = 4


def can_relay(context: Context, plan: Plan, buffers: Buffers) -> bool:
    """A relay binds whole arenas, which may be too long where each tensor is not."""
    limits, longest = context.limits, buffers.longest_arena_bytes
    least_texel_bytes = 2 * LANES
    return bool(plan.relays) and longest <= min(
        limits.storage_block_bytes, limits.texture_texels * least_texel_bytes
    )


class Relays:
    def __init__(self, context: Context, plan: Plan, buffers: Buffers, cleanup: ExitStack) -> None:
        self._context, self._plan, self._buffers, self._cleanup = context, plan, buffers, cleanup
        self._tallies = self._range([0] * (1 + len(plan.dispatches)))
        self._numbers = {dispatch: number for number, dispatch in enumerate(plan.dispatches)}
        self.reset = self._tallies.clearing()

    def overran(self) -> bool:
        """Whether the driver cut a loop short in the last run, whose results are then wrong."""
        return any(self._tallies.buffer.read(_WORD))

    def launch(self, relay: Relay) -> Launch:
        source, arena = generate_relay(self._plan, relay), self._buffers.arena
        schedule = [word for row in self._schedule(relay) for word in (*row, 0, 0, 0)[:LANES]]
        bindings = [self._tallies.storage_binding(0), *self._range(schedule).texture_binding(0)]
        for unit, region in enumerate(source.read, 1):
            if self._plan.access.images:
                bindings.append(arena(*region).image_binding(unit))
            else:
                bindings += arena(*region).texture_binding(unit)
        bindings += (arena(*r).storage_binding(slot) for slot, r in enumerate(source.written, 1))
        return Launch(relay.legs[0].dispatch.shader, source, bindings, (relay.crew.threads, 1, 1))

    def _schedule(self, relay: Relay) -> Iterator[Sequence[int]]:
        """Its rows, in the order in which llvmpipe/relay.glsl reads them."""
        yield [self._numbers[relay.legs[0].dispatch]]
        for circuit in relay.circuits:
            if circuit.is_loop:
                yield [len(circuit.rounds)]
            for leg in (leg for legs in circuit.rounds for leg in legs):
                starts = [
                    self._buffers.range_of(tensor).offset // self._plan.texel_bytes(tensor)
                    for tensor in leg.dispatch.shader.bindings.values()
                ]
                yield from (starts[row * LANES :][:LANES] for row in range(leg.rows))

    def _range(self, words: Sequence[int]) -> Range:
        buffer = self._context.gl.buffer(np.array(words, np.int32), dynamic=True)
        self._cleanup.callback(buffer.release)
        whole = buffer, 0, buffer.size, functions.RGBA32I
        return Range(self._context.functions, self._cleanup, *whole)
