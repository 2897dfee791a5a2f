"""Joins dispatches into relays, since waking a software renderer's threads outlasts a small one."""

import math
import re
from collections.abc import Hashable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from glfuse.ir.code import Code
from glfuse.ir.kernel import MAX_ITERATIONS
from glfuse.ir.layout import divide_up
from glfuse.ir.options import RELAY
from glfuse.ir.plan import Dispatch, Plan
from glfuse.ir.trace import SWITCHED_OFF, Refusal
from glfuse.runtime.llvmpipe.relay_tasks import Block, Task
from glfuse.runtime.llvmpipe.relays import ChunkedRelay
from glfuse.runtime.llvmpipe.threads import ThreadPool

# One workgroup may have to do all the work. The margin is for loops that test first, and so take
# one more turn than their kernel counts.
_MAX_WAIT = 15_000
_MOST_ITERATIONS = (MAX_ITERATIONS - _MAX_WAIT) * 4 // 5
_CHUNKS_PER_THREAD = 16
_LEAST_LINES_PER_CHUNK = 400  # executed; asking for a chunk can take as long
_LINES_PER_TASK = 40  # what a task's own loops cost to compile
_LONGEST_ROUND = 8
_LOOP = re.compile(r"\b(?:for|while) \(")


class _Piece(NamedTuple):
    block: Block
    lines: int
    iterations: int
    is_alone: bool  # one of several with the same code, which would not be shared otherwise


def form_relays(plan: Plan, pool: ThreadPool, most_lines: int) -> tuple[ChunkedRelay, ...]:
    relays: list[ChunkedRelay] = []
    runs = [
        (refusal, [_task(dispatch, pool) for dispatch in run] if refusal is None else [])
        for refusal, run in groupby(plan.dispatches, lambda d: _refusal(plan, d, pool))
    ]
    for (_, tasks), (after, _) in zip(runs, [*runs[1:], (None, [])], strict=False):
        taken: list[_Piece] = []
        for piece in _pieces(plan, tasks, pool):
            if taken and (end := _end(taken, piece, most_lines)):
                relays.append(_relay(taken, pool, end))
                taken = []
            taken.append(piece)
        if taken:
            relays.append(_relay(taken, pool, after))
    return tuple(filter(_pays, relays))


def _pays(relay: ChunkedRelay) -> bool:
    """One dispatch alone gains only if its chunks balance the threads."""
    return len(relay.dispatches) > 1 or relay.blocks[0].tasks[0].chunks > _CHUNKS_PER_THREAD


def _refusal(plan: Plan, dispatch: Dispatch, pool: ThreadPool) -> Refusal | None:
    shader = dispatch.shader
    if not plan.trace.allows(RELAY, shader):
        return SWITCHED_OFF
    is_plain = all(t.size and t.storage.vector != "dvec4" for t in shader.bindings.values())
    if not (dispatch.flat and is_plain):
        return Refusal("opaque_kernel", f"the kernel of {shader} must run as it is written")
    if (iterations := _iterations(_task(dispatch, pool), pool)) > _MOST_ITERATIONS:
        return Refusal("loop_limit", f"{shader} would take {iterations:,} loop iterations")
    return None


def _code(dispatch: Dispatch) -> Code:
    return dispatch.shader.kernel.functions + dispatch.shader.kernel.source


def _task(dispatch: Dispatch, pool: ThreadPool) -> Task:
    code, iterations = _code(dispatch), dispatch.shader.kernel.iterations
    vectors = max(
        divide_up(
            math.prod(dispatch.shader.workload), pool.lanes * pool.threads * _CHUNKS_PER_THREAD
        ),
        divide_up(_LEAST_LINES_PER_CHUNK, max(len(code), 1) * max(iterations, 1)),
    )
    loops = sum(len(_LOOP.findall(line.text)) for line in code)
    return Task(dispatch, vectors * pool.lanes, idle_iterations=2 + loops)


def _iterations(task: Task, pool: ThreadPool) -> int:
    each = task.dispatch.shader.kernel.iterations + 1
    return divide_up(task.invocations, pool.lanes) * each + task.chunks + task.idle_iterations


def _identity(plan: Plan, task: Task) -> Hashable:
    """All that a task's code depends on."""
    shader = task.dispatch.shader
    kernel = shader.kernel
    buffers = (
        (name, t.layout, t.storage, t.data is None, t in plan.halves)
        for name, t in shader.bindings.items()
    )
    return (
        *(line.text for line in _code(task.dispatch)),
        *buffers,
        repr(kernel.parameters),
        (kernel.input, kernel.output, shader.workload, task.chunk_size),
    )


def _pieces(plan: Plan, tasks: Sequence[Task], pool: ThreadPool) -> Iterator[_Piece]:
    numbers: dict[Hashable, int] = {}
    kinds = [numbers.setdefault(_identity(plan, task), len(numbers)) for task in tasks]
    iterations = [_iterations(task, pool) for task in tasks]
    start = 0
    while start < len(tasks):
        period, count = _repetition(kinds, iterations, start)
        starts = range(start, start + period * count, period)
        rounds = tuple(tuple(tasks[first : first + period]) for first in starts)
        lines = sum(len(_code(task.dispatch)) + _LINES_PER_TASK for task in rounds[0])
        each = sum(iterations[start : start + period])
        most = _MOST_ITERATIONS // each
        for first in range(0, count, most):
            block = Block(rounds[first : first + most], is_loop=count > 1)
            yield _Piece(block, lines, each * len(block.rounds), is_alone=count > most)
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
    shader = piece.block.rounds[0][0].dispatch.shader
    iterations = sum(part.iterations for part in (*taken, piece))
    if taken[-1].is_alone or piece.is_alone or iterations > _MOST_ITERATIONS:
        return Refusal("loop_limit", f"with {shader}, a workgroup could run out of loop iterations")
    if (lines := sum(part.lines for part in (*taken, piece))) > most_lines:
        message = f"with {shader} it would have {lines:,} lines; the limit is {most_lines:,}"
        return Refusal("code_size", message)
    return None


def _relay(pieces: Sequence[_Piece], pool: ThreadPool, end: Refusal | None) -> ChunkedRelay:
    blocks = tuple(piece.block for piece in pieces)
    dispatches = tuple(task.dispatch for block in blocks for task in block.tasks)
    return ChunkedRelay(dispatches, end, blocks, pool, _MAX_WAIT)
