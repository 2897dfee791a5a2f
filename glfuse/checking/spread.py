"""How far right engines can be from the reference on one sample, learnt by running it again."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from glfuse.checking.folded import folded_constants
from glfuse.checking.hybrid import hybrid_layers
from glfuse.faults.precision import FINER_STEPS
from glfuse.ir import ops, xla
from glfuse.ir.layout import Array
from glfuse.ir.model import Model
from glfuse.ir.ops import Operator
from glfuse.ir.tensor import Tensor
from glfuse.reference import evaluate
from glfuse.reference.kinds import can_jump
from glfuse.reference.noise import Arithmetic, Roundings, noisy_run

_STAND_INS = (-np.inf, 0, np.inf)  # what `max`, `min` and a cast may take a NaN for
HIDING = xla.Control, xla.Fold, ops.Foreign  # the reference does not see their roundings


@dataclass
class Moves:
    """What rounding did to one tensor in the runs so far."""

    right: Array
    largest: Array  # of each value
    total: float = 0  # the largest sum of the squared moves of one run
    runs: int = 0

    def add(self, moved: Array) -> None:
        if self.right.dtype.kind == "f":
            with np.errstate(invalid="ignore"):
                distances = np.nan_to_num(np.abs(moved - self.right), nan=0, posinf=0)
        else:
            distances = np.asarray(moved != self.right, np.float64)
        self.largest = np.maximum(self.largest, distances)
        self.total = max(self.total, float(np.vdot(distances, distances)))
        self.runs += 1


@dataclass(eq=False)
class Spread:
    """Runs are made only when they are asked for, and serve every engine."""

    model: Model
    inputs: Sequence[Array]
    rounds: bool = True
    watched: dict[Tensor, Array] = field(default_factory=dict)  # with their right values
    _moves: dict[Arithmetic, dict[Tensor, Moves]] = field(default_factory=dict)
    _without_nans: dict[Tensor, list[Array]] = field(default_factory=dict)

    @cached_property
    def _hybrid(self) -> Collection[Operator]:
        operators = self.model.file_operators if self.rounds else ()
        return {layer for operator in operators for layer in hybrid_layers(operator)}

    @cached_property
    def _roundings(self) -> Roundings:
        return Roundings(
            self._hybrid, folded_constants(self.model), 1 if self.rounds else FINER_STEPS
        )

    def _sources(self, tensor: Tensor) -> list[Operator]:
        graph = self.model.graph
        upstream = graph.upstream_of([tensor]) if tensor in graph.dag else set()
        return [graph[key] for key in upstream if isinstance(key, int)]

    def is_quantized(self, tensor: Tensor) -> bool:
        """Whether anything is rounded to steps on the way to it."""
        return self.rounds and any(
            node in self._hybrid or any(result.quantization for result in node.outputs)
            for node in self._sources(tensor)
        )

    def has_steps(self, tensor: Tensor) -> bool:
        """Whether a tensor on the way to it is stored as integers."""
        return any(x.quantization for node in self._sources(tensor) for x in node.inputs)

    def can_jump(self, tensor: Tensor) -> bool:
        return any(map(can_jump, self._sources(tensor)))

    def is_known(self, tensor: Tensor) -> bool:
        """Not behind operators whose roundings the reference does not see."""
        return not any(isinstance(node.op, HIDING) for node in self._sources(tensor))

    def moves(self, arithmetic: Arithmetic, tensor: Tensor) -> Iterator[Moves]:
        """Of a watched tensor: what is known already, and then after each further run."""
        known = self._moves.setdefault(arithmetic, {})
        for other, right in self.watched.items():
            known.setdefault(other, Moves(right, np.zeros(())))
        if known[tensor].runs:
            yield known[tensor]
        while True:
            seed = known[tensor].runs
            due = {other: moves for other, moves in known.items() if moves.runs == seed}
            moved = noisy_run(self.model.graph, self.inputs, arithmetic, self._roundings, seed, due)
            for other, moves in due.items():
                moves.add(moved[other])
            yield known[tensor]

    def without_nans(self, tensor: Tensor) -> list[Array]:
        """What a watched tensor becomes if every NaN is taken for one number or another."""
        if tensor not in self._without_nans:
            runs = list(self._runs_without_nans())
            self._without_nans = {t: [run[t] for run in runs] for t in self.watched}
        return self._without_nans[tensor]

    def _runs_without_nans(self) -> Iterator[dict[Tensor, Array]]:
        met_nan = False
        for stand_in in _STAND_INS:

            def replaced(tensor: Tensor, values: Array, number: float = stand_in) -> Array:
                nonlocal met_nan
                if values.dtype.kind != "f" or not (is_nan := np.isnan(values)).any():
                    return values
                met_nan = True
                return np.where(is_nan, number, values)

            run = evaluate(self.model.graph, self.inputs, self.rounds, replaced, self.watched)
            if not met_nan:
                return
            yield run
