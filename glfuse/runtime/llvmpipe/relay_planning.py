"""Joins dispatches into relays, since waking a software renderer's threads outlasts a small one."""

import math
import re
from collections.abc import Hashable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from glfuse.ir.code import Code
from glfuse.ir.kernel import MAX_ITERATIONS
from glfuse.ir.layout import divide_up
from glfuse.ir.plan import Circuit, Crew, Dispatch, Leg, Plan, Relay
from glfuse.ir.trace import SWITCHED_OFF, Refusal

# One workgroup may have to do all the work. The margin is for loops that test first, and so take
# one more turn than their kernel counts.
_PATIENCE = 15_000
_MOST_ITERATIONS = (MAX_ITERATIONS - _PATIENCE) * 4 // 5
_CHUNKS_PER_THREAD = 16
_LEAST_LINES_PER_CHUNK = 400  # executed; asking for a chunk can take as long
_LINES_PER_LEG = 40  # what a leg's own loops cost to compile
_LONGEST_ROUND = 8
_LOOP = re.compile(r"\b(?:for|while) \(")


class _Piece(NamedTuple):
    circuit: Circuit
    lines: int
    iterations: int
    is_alone: bool  # one of several with the same code, which would not be shared otherwise


def form_relays(plan: Plan, crew: Crew, most_lines: int) -> tuple[Relay, ...]:
    relays: list[Relay] = []
    runs = [
        (refusal, [_leg(dispatch, crew) for dispatch in run] if refusal is None else [])
        for refusal, run in groupby(plan.dispatches, lambda d: _refusal(plan, d, crew))
    ]
    for (_, legs), (after, _) in zip(runs, [*runs[1:], (None, [])], strict=False):
        taken: list[_Piece] = []
        for piece in _pieces(plan, legs, crew):
            if taken and (end := _end(taken, piece, most_lines)):
                relays.append(_relay(taken, crew, end))
                taken = []
            taken.append(piece)
        if taken:
            relays.append(_relay(taken, crew, after))
    return tuple(r for r in relays if len(r.legs) > 1 or r.legs[0].chunks > _CHUNKS_PER_THREAD)


def _refusal(plan: Plan, dispatch: Dispatch, crew: Crew) -> Refusal | None:
    shader = dispatch.shader
    if not plan.trace.allows("relay", shader):
        return SWITCHED_OFF
    is_plain = all(t.size and t.storage.vector != "dvec4" for t in shader.bindings.values())
    if not (dispatch.flat and is_plain):
        return Refusal("opaque_kernel", f"the kernel of {shader} must run as it is written")
    if (iterations := _iterations(_leg(dispatch, crew), crew)) > _MOST_ITERATIONS:
        return Refusal("loop_limit", f"{shader} would take {iterations:,} loop iterations")
    return None


def _code(dispatch: Dispatch) -> Code:
    return dispatch.shader.kernel.functions + dispatch.shader.kernel.source


def _leg(dispatch: Dispatch, crew: Crew) -> Leg:
    code, iterations = _code(dispatch), dispatch.shader.kernel.iterations
    vectors = max(
        divide_up(
            math.prod(dispatch.shader.workload), crew.lanes * crew.threads * _CHUNKS_PER_THREAD
        ),
        divide_up(_LEAST_LINES_PER_CHUNK, max(len(code), 1) * max(iterations, 1)),
    )
    loops = sum(len(_LOOP.findall(line.text)) for line in code)
    return Leg(dispatch, vectors * crew.lanes, idle_iterations=2 + loops)


def _iterations(leg: Leg, crew: Crew) -> int:
    each = leg.dispatch.shader.kernel.iterations + 1
    return divide_up(leg.invocations, crew.lanes) * each + leg.chunks + leg.idle_iterations


def _identity(plan: Plan, leg: Leg) -> Hashable:
    """All that a leg's code depends on."""
    shader = leg.dispatch.shader
    kernel = shader.kernel
    buffers = (
        (name, t.layout, t.storage, t.data is None, t in plan.halves)
        for name, t in shader.bindings.items()
    )
    return (
        *(line.text for line in _code(leg.dispatch)),
        *buffers,
        repr(kernel.parameters),
        (kernel.input, kernel.output, shader.workload, leg.chunk_size),
    )


def _pieces(plan: Plan, legs: Sequence[Leg], crew: Crew) -> Iterator[_Piece]:
    numbers: dict[Hashable, int] = {}
    kinds = [numbers.setdefault(_identity(plan, leg), len(numbers)) for leg in legs]
    iterations = [_iterations(leg, crew) for leg in legs]
    start = 0
    while start < len(legs):
        period, count = _repetition(kinds, iterations, start)
        starts = range(start, start + period * count, period)
        rounds = tuple(tuple(legs[first : first + period]) for first in starts)
        lines = sum(len(_code(leg.dispatch)) + _LINES_PER_LEG for leg in rounds[0])
        each = sum(iterations[start : start + period])
        most = _MOST_ITERATIONS // each
        for first in range(0, count, most):
            circuit = Circuit(rounds[first : first + most], is_loop=count > 1)
            yield _Piece(circuit, lines, each * len(circuit.rounds), is_alone=count > most)
        start += period * count


def _repetition(kinds: Sequence[int], iterations: Sequence[int], start: int) -> tuple[int, int]:
    """The length and the number of the rounds from `start` that save the most code."""
    best = 1, 1
    for period in range(1, _LONGEST_ROUND + 1):
        if sum(iterations[start : start + period]) > _MOST_ITERATIONS:
            break
        end = start + period
        while end < len(kinds) and kinds[end] == kinds[end - period]:
            end += 1
        count = (end - start) // period
        if (count - 1) * period > (best[1] - 1) * best[0]:
            best = period, count
    return best


def _end(taken: Sequence[_Piece], piece: _Piece, most_lines: int) -> Refusal | None:
    shader = piece.circuit.rounds[0][0].dispatch.shader
    iterations = sum(part.iterations for part in (*taken, piece))
    if taken[-1].is_alone or piece.is_alone or iterations > _MOST_ITERATIONS:
        return Refusal("loop_limit", f"with {shader}, a workgroup could run out of loop iterations")
    if (lines := sum(part.lines for part in (*taken, piece))) > most_lines:
        message = f"with {shader} it would have {lines:,} lines; the limit is {most_lines:,}"
        return Refusal("code_size", message)
    return None


def _relay(pieces: Sequence[_Piece], crew: Crew, end: Refusal | None) -> Relay:
    return Relay(tuple(piece.circuit for piece in pieces), crew, _PATIENCE, end)
