"""The right values on one sample, and the standard that each tensor is held to."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from glfuse.checking.inconclusive import why_inconclusive
from glfuse.checking.next_token import by_next_token
from glfuse.checking.spread import Spread
from glfuse.checking.verdict import Standard, Verdict
from glfuse.ir.fault import Fault
from glfuse.ir.graph import Graph
from glfuse.ir.layout import Array
from glfuse.ir.model import AnyModel, Model, graph_of
from glfuse.ir.tensor import Tensor, Values
from glfuse.reference import evaluate
from glfuse.reference.compare import TOLERANCES, error_of
from glfuse.reference.noise import HALF, SINGLE
from glfuse.reference.scales import Scales, Sizes
from glfuse.runtime.edges import resized

NEGLIGIBLE = 1e-4  # an error that rounding alone stays far below
_LEAST_HALF_SCALE = 1e-3


@dataclass(frozen=True, eq=False)
class Expectation:
    model: AnyModel
    inputs: Sequence[Array]
    values: Values
    chosen: Mapping[Tensor, float] = field(default_factory=dict)  # a caller's tolerances
    is_half: bool = False
    source: object = None  # the session that gave the values, if there is no reference
    rounds: bool = True  # false once the rounding of quantized tensors is undone
    refused: frozenset[Fault] = frozenset()  # excuses that do not count
    # By `rounds`. Its copies share these, since each costs several runs of the reference.
    spreads: dict[bool, Spread] = field(default_factory=dict, repr=False)
    # What the model gives without fusion, by whether that is in halves. Engines share it.
    unfused: dict[bool, Values] = field(default_factory=dict, repr=False)
    # What the worst arithmetic does to these results. Engines that hold the same halves share it.
    risks: dict[Hashable, Any] = field(default_factory=dict, repr=False)
    # The right results on inputs that are made from these, by the description of those.
    varied: dict[str, Values] = field(default_factory=dict, repr=False)
    # By `rounds` and `is_half`. They take a look at many tensors, which may have to be recomputed.
    known_scales: dict[tuple[bool, bool], Scales] = field(default_factory=dict, repr=False)
    sizes: dict[bool, Sizes] = field(default_factory=dict, repr=False)  # by `rounds`

    @property
    def graph(self) -> Graph[Any]:
        return graph_of(self.model)

    @property
    def least_tolerance(self) -> float:
        return min(map(self.tolerance_of, self.graph.outputs))

    def tolerance_of(self, tensor: Tensor) -> float:
        return self._chosen_for(tensor) or TOLERANCES["fp16" if self.is_half else "fp32"]

    def _chosen_for(self, tensor: Tensor) -> float | None:
        """A tolerance for all outputs holds for the tensors on the way to them too."""
        is_for_all = self.chosen.keys() >= set(self.graph.outputs)
        return self.chosen.get(tensor, min(self.chosen.values()) if is_for_all else None)

    @property
    def is_quantized(self) -> bool:
        """Whether there is rounding to steps that could be undone."""
        return self.rounds and any(node.output.quantization for node in self.graph)

    @cached_property
    def unrounded(self) -> "Expectation":
        return replace(self, values=evaluate(self.graph, self.inputs, rounds=False), rounds=False)

    def in_fp16(self) -> "Expectation":
        """A tolerance that was chosen for fp32 holds only if half floats can meet it."""
        chosen = {t: given for t, given in self.chosen.items() if given >= TOLERANCES["fp16"]}
        return replace(self, chosen=chosen, is_half=True)

    @property
    def scales(self) -> Scales:
        if (key := (self.rounds, self.is_half)) not in self.known_scales:
            least = partial(_least_scale, self.graph, self.values, self.is_half)
            sizes = self.sizes.setdefault(self.rounds, Sizes())
            self.known_scales[key] = Scales(self.graph, self.values, least, sizes)
        return self.known_scales[key]

    def error(
        self, actual: Array, tensor: Tensor, wanted: Array | None = None, steps: int = 1
    ) -> float:
        """Of values for one of the model's tensors: against `wanted`, or else the right ones."""
        wanted = self.values[tensor] if wanted is None else wanted
        scale = self.scales[tensor] if tensor in self.values else None
        if scale is not None and scale.ndim and wanted.shape != tensor.shape:
            # An engine stores a tensor in a shape of its own, and perhaps only its first items.
            scale = np.resize(np.broadcast_to(scale, tensor.shape), wanted.shape)
        return error_of(actual, wanted, tensor, steps if self.rounds else 0, scale)

    def verdict(self, actual: Array, tensor: Tensor, wanted: Array | None = None) -> Verdict:
        """On values for one of the model's tensors: against `wanted`, or else the right ones."""
        standard = Standard(
            tensor=tensor,
            right=self.values[tensor] if wanted is None else wanted,
            scale=self.scales[tensor],
            is_half=self.is_half,
            chosen=self._chosen_for(tensor),
            spread=self._watching([tensor]),
            rounds=self.rounds,
            refused=self.refused,
        )
        verdict = standard.verdict_on(actual)
        if isinstance(self.model, Model) and tensor is self.model.logits:
            may_differ = self.is_half and standard.chosen is None  # in fp32 that is a fault
            return by_next_token(verdict, actual, standard.right, may_differ)
        return verdict

    def verdicts(self, values: Values) -> dict[Tensor, Verdict]:
        self._watching(values)  # so that one run of the reference serves them all
        return {tensor: self.verdict(actual, tensor) for tensor, actual in values.items()}

    def estimate_rounding(self) -> None:
        """Make now the first of the runs that a verdict on the outputs is likely to ask for."""
        if spread := self._watching([]):
            next(spread.moves(HALF if self.is_half else SINGLE, self.graph.outputs[0]))

    def _watching(self, tensors: Iterable[Tensor]) -> Spread | None:
        if not isinstance(self.model, Model):
            return None
        spread = self.spreads.setdefault(self.rounds, Spread(self.model, self.inputs, self.rounds))
        for tensor in (*self.graph.outputs, *tensors):
            if tensor not in spread.watched:
                spread.watched[tensor] = self.values[tensor]
        return spread

    def fails(self, actual: Array, tensor: Tensor, wanted: Array | None = None) -> bool:
        return self.verdict(actual, tensor, wanted).is_wrong

    def failing(self, values: Values) -> list[Tensor]:
        return [tensor for tensor, verdict in self.verdicts(values).items() if verdict.is_wrong]

    def why_inconclusive(self, tensor: Tensor) -> str | None:
        if why := why_inconclusive(self.graph, tensor, self.values):
            return why
        values = self.values[tensor]
        if values.dtype.kind != "f":
            return None
        zeros = np.zeros_like(values)
        is_faint = self.error(zeros, tensor) <= self.tolerance_of(tensor)
        return "so small that zeros would pass" if is_faint else None

    def completed(self, values: Array, tensor: Tensor) -> Array:
        """The delegate stores one batch item; the others are taken as they should be."""
        if values.size == tensor.size and values.dtype == np.float32:
            return values.reshape(tensor.shape)
        return resized(np.append(values, self.values[tensor].ravel()[values.size :]), tensor)

    def failing_after(self, wrong: Values, tensors: Sequence[Tensor]) -> list[Tensor]:
        """Which of `tensors` fail if these values are wrong and all that follows is exact."""
        if not isinstance(self.model, Model):
            return []
        values = evaluate(self.graph, self.inputs, self.rounds, wrong.get, set(tensors))
        return self.failing({tensor: values[tensor] for tensor in tensors})


def _least_scale(
    graph: Graph[Any], values: Values, is_half: bool, tensor: Tensor, largest: float
) -> float:
    """A half float makes 0 of a probability of 1e-9, and rightly so."""
    is_faint = is_half and largest < _LEAST_HALF_SCALE
    return _LEAST_HALF_SCALE if is_faint and why_inconclusive(graph, tensor, values) else 0
