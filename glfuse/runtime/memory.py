"""Places tensors in one buffer, so that those that are never alive together share their room."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from glfuse.ir.layout import divide_up
from glfuse.ir.plan import Plan
from glfuse.ir.tensor import Tensor

Lifetime = tuple[int, int]  # the first and the last dispatch during which a tensor holds its value

MOST_HELD_BYTES = 128 << 20  # of one plan's weights; a check has several plans loaded at once


@dataclass(frozen=True)
class Arena:
    ranges: Mapping[Tensor, tuple[int, int]]  # offset and size
    size: int


def lifetimes(plan: Plan) -> dict[Tensor, Lifetime]:
    """Of every tensor but the constants."""
    first: dict[Tensor, int] = dict.fromkeys(plan.graph.inputs, 0)
    last = dict(first)
    for step, dispatch in enumerate(plan.dispatches):
        shader = dispatch.shader
        for tensor in shader.inputs:
            first.setdefault(tensor, 0)
        # An output with gaps is cleared before the first dispatch.
        first.update(dict.fromkeys(shader.outputs, 0 if shader.kernel.may_leave_gaps else step))
        last.update(dict.fromkeys(shader.inputs + shader.outputs, step))
    last.update(dict.fromkeys(plan.graph.outputs, len(plan.dispatches)))
    return {t: (first.get(t, 0), end) for t, end in last.items() if t.data is None}


def passing_weights(plan: Plan) -> dict[Tensor, Lifetime]:
    """The kernels' own constants, if they are too many to hold at once; else none.

    A plan with relays has none, since no upload can come between the dispatches of one launch.
    """
    alive: dict[Tensor, Lifetime] = {}
    for step, dispatch in enumerate(plan.dispatches):
        for tensor in dispatch.shader.kernel.objects.values():
            alive[tensor] = alive.get(tensor, (step,))[0], step
    operands = (tensor for dispatch in plan.dispatches for tensor in dispatch.shader.inputs)
    for tensor in (*operands, *plan.graph.outputs):  # the host reads these at any time
        alive.pop(tensor, None)
    is_large = sum(map(plan.stored_bytes, alive)) > MOST_HELD_BYTES
    return alive if is_large and not plan.relays else {}


def peak_bytes(plan: Plan) -> int:
    """The largest set of tensors alive at once: the least that any placement needs."""
    changes = np.zeros(len(plan.dispatches) + 2, np.int64)
    for tensor, (first, last) in lifetimes(plan).items():
        changes[[first, last + 1]] += plan.stored_bytes(tensor) * np.array([1, -1])
    return int(changes.cumsum().max())


def place(plan: Plan, alive: Mapping[Tensor, Lifetime], alignment: int) -> Arena:
    """Largest first, each in the lowest gap that is free throughout its life."""
    tensors = sorted(alive, key=plan.stored_bytes, reverse=True)
    sizes = [max(plan.stored_bytes(tensor), plan.texel_bytes(tensor)) for tensor in tensors]
    room = np.array([divide_up(size, alignment) * alignment for size in sizes], np.int64)
    first, last = np.array([alive[tensor] for tensor in tensors], np.int64).reshape(-1, 2).T
    offsets = np.zeros_like(room)
    for new in range(1, len(tensors)):
        rivals = np.flatnonzero((first[:new] <= last[new]) & (last[:new] >= first[new]))
        rivals = rivals[np.argsort(offsets[rivals])]
        starts = np.maximum.accumulate(np.append(0, offsets[rivals] + room[rivals]))
        fits = np.append(offsets[rivals] - starts[:-1] >= room[new], True)
        offsets[new] = starts[fits.argmax()]
    ranges = dict(zip(tensors, zip(offsets.tolist(), sizes, strict=True), strict=True))
    return Arena(ranges, int((offsets + room).max(initial=alignment)))
