"""Searches for the fastest tiles within a time budget."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace

import numpy as np

from glfuse.base.errors import GLError
from glfuse.base.progress import Progress, silent
from glfuse.engines.modes import make_plan
from glfuse.glsl.codegen.dispatch import generate
from glfuse.ir import ops
from glfuse.ir.layout import Array
from glfuse.ir.model import Model
from glfuse.ir.options import PlanOptions
from glfuse.ir.plan import Plan
from glfuse.ir.tensor import Tensor
from glfuse.native.targets import Target
from glfuse.native.tiling.cache import store_choices
from glfuse.reference import evaluate
from glfuse.reference.compare import error_of
from glfuse.runtime.context import Context
from glfuse.runtime.edges import stored_inputs
from glfuse.runtime.executable import Executable
from glfuse.tuning.pieces import Choices, Piece, find_pieces

_TOLERANCE = 1e-4  # against the reference; tiles differ only in the order of their sums
_LEAST_GAIN = 1.03  # anything less is noise
_PROGRESS_STEPS = 100
_VERDICT_SHARE = 0.1  # of the budget, on top of it: a gain of a few percent takes many runs to see
_VERDICT_RUNS = (15, 200)


@dataclass(frozen=True)
class Tuning:
    tried: int
    rejected: int  # as wrong, or as beyond the host's limits
    improved: int
    speedup: float  # of the whole model, over what it would have used before
    is_stored: bool


@dataclass
class _Contest:
    """One piece's best program so far, and the candidates that have yet to meet it."""

    piece: Piece
    proposals: Iterator[Choices]
    inputs: list[Array]
    expected: list[Array]
    best: Executable | None = None
    seen: set[tuple[str, ...]] = field(default_factory=set)

    @property
    def promise(self) -> float:
        return self.piece.seconds / (len(self.seen) + 1)


def tune(
    context: Context,
    model: Model,
    arrays: Sequence[Array],
    budget: float,
    progress: Progress = silent,
) -> Tuning:
    start, known = time.monotonic(), context.target()
    with ExitStack() as cleanup:

        def load(plan: Plan) -> Executable:
            return cleanup.enter_context(closing(Executable(context, plan)))

        before = load(make_plan(model, PlanOptions("tuned"), known))
        inputs = stored_inputs(before.plan, arrays)
        before.run(inputs)
        # Whoever tunes a model cares more for its speed than for its start.
        utmost = known.utmost()
        seconds = np.median([before.time_dispatches(inputs) for _ in range(5)], axis=0).tolist()
        pieces = find_pieces(model, before.plan, seconds, utmost)
        search = _Search(context, utmost, pieces, evaluate(model.graph, arrays), cleanup)
        for step in progress(range(1, _PROGRESS_STEPS + 1), "tuning"):
            while search.contests and time.monotonic() < start + budget * step / _PROGRESS_STEPS:
                search.try_next()
        after = load(make_plan(model, PlanOptions("tuned"), search.target))
        runs = _verdict_runs(budget, sum(seconds))
        gain = speedup(before, after, inputs, runs) if search.tried else 1.0
    if gain > 1:
        store_choices(context.renderer, _every_tile(pieces, search.target) | search.choices)
    return Tuning(search.tried, search.rejected, search.improved, gain, gain > 1)


def speedup(old: Executable, new: Executable, inputs: Sequence[Array], runs: int) -> float:
    """How many times faster `new` is: the median over runs that take turns."""

    def seconds(executable: Executable) -> float:
        executable.begin(inputs)
        start = time.perf_counter()
        executable.execute()
        executable.context.gl.finish()
        return time.perf_counter() - start

    with old.context.current():
        ratios = [seconds(old) / seconds(new) for _ in range(1 + runs)]
    return float(np.median(ratios[1:]))


def _verdict_runs(budget: float, run_seconds: float) -> int:
    fewest, most = _VERDICT_RUNS
    affordable = _VERDICT_SHARE * budget / max(2 * run_seconds, 1e-6)
    return int(max(fewest, min(affordable, most)))


def _every_tile(pieces: list[Piece], target: Target) -> Choices:
    """Also the tiles that nothing beat, since a model counts as tuned when all its are known."""
    nodes = {key: node for piece in pieces for key, node in piece.nodes.items()}
    return {key: target.tile(n) for key, n in nodes.items() if not isinstance(n.op, ops.Separable)}


class _Search:
    def __init__(
        self,
        context: Context,
        known: Target,
        pieces: list[Piece],
        values: Mapping[Tensor, Array],
        cleanup: ExitStack,
    ) -> None:
        self._context, self._cleanup = context, cleanup
        self.choices: Choices = dict(known.choices)
        self.target = replace(known, choices=self.choices)
        self.tried = self.rejected = self.improved = 0
        self.contests = [
            _Contest(
                piece,
                piece.proposals(self.target),
                [values[tensor] for tensor in piece.model.graph.inputs],
                [values[tensor] for tensor in piece.model.graph.outputs],
            )
            for piece in pieces
        ]

    def try_next(self) -> None:
        contest = max(self.contests, key=lambda contest: contest.promise)
        contest.best = contest.best or self._load(contest, {})
        change = next(contest.proposals, None)
        if change is None or contest.best is None:
            self.contests.remove(contest)
        elif rival := self._load(contest, change):
            # The winner must win twice, since the first lead is often luck.
            if all(
                speedup(contest.best, rival, contest.inputs, runs) > _LEAST_GAIN for runs in (7, 15)
            ):
                contest.best, rival = rival, contest.best
                self.choices.update(change)
                self.improved += 1
            rival.close()

    def _load(self, contest: _Contest, change: Choices) -> Executable | None:
        """The piece with a change, unless that was tried before or does not work."""
        target = replace(self.target, choices=self.choices | change)
        plan = make_plan(contest.piece.model, PlanOptions("tuned"), target)
        sources = tuple(generate(plan, dispatch).text for dispatch in plan.dispatches)
        if sources in contest.seen:
            return None
        contest.seen.add(sources)
        self.tried += bool(change)
        try:
            executable = self._cleanup.enter_context(closing(Executable(self._context, plan)))
        except GLError:
            self.rejected += 1
            return None
        triples = zip(executable.run(contest.inputs), contest.expected, plan.outputs, strict=True)
        if max((error_of(*triple) for triple in triples), default=0) > _TOLERANCE:
            self.rejected += 1
            executable.close()
            return None
        return executable
