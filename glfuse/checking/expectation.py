"""The right values on one sample, and how far a run may be from them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from glfuse.checking.inconclusive import why_inconclusive
from glfuse.ir.graph import Graph
from glfuse.ir.layout import Array
from glfuse.ir.model import AnyModel, Model, graph_of
from glfuse.ir.tensor import Tensor, Values
from glfuse.reference import evaluate
from glfuse.reference.compare import TOLERANCES, error_of, largest_magnitude
from glfuse.reference.noise import deviations
from glfuse.reference.pieces import pieces_of
from glfuse.runtime.edges import resized

NEGLIGIBLE = 1e-4  # an error that rounding alone stays far below
_HIGHEST_FLOOR = 1e-3
_NOISE_MARGIN = 100  # a long sum rounds many times, where the estimate rounds once


@dataclass(frozen=True, eq=False)
class Expectation:
    model: AnyModel
    inputs: Sequence[Array]
    values: Values
    tolerances: Mapping[Tensor, float]  # of the model's outputs
    is_half: bool = False
    source: object = None  # the session that gave the values, if there is no reference
    rounds: bool = True  # false once the rounding of quantized tensors is undone

    @property
    def graph(self) -> Graph[Any]:
        return graph_of(self.model)

    @property
    def least_tolerance(self) -> float:
        return min(self.tolerances.values())

    @property
    def is_quantized(self) -> bool:
        """Whether there is rounding to steps that could be undone."""
        return self.rounds and any(node.output.quantization for node in self.graph)

    @cached_property
    def unrounded(self) -> "Expectation":
        return replace(self, values=evaluate(self.graph, self.inputs, rounds=False), rounds=False)

    def in_fp16(self) -> "Expectation":
        tolerances = {t: max(given, TOLERANCES["fp16"]) for t, given in self.tolerances.items()}
        return replace(self, tolerances=tolerances, is_half=True)

    def error(
        self, actual: Array, tensor: Tensor, wanted: Array | None = None, steps: int = 1
    ) -> float:
        """Of values for one of the model's tensors: against `wanted`, or else the right ones."""
        wanted = self.values[tensor] if wanted is None else wanted
        steps = steps if self.rounds else 0
        parts = [(actual, wanted, tensor)]
        if wanted.shape == tensor.shape and (pieces := self._pieces.get(tensor)):
            parts += ((actual[mask], wanted[mask], piece) for piece, mask in pieces.items())
        errors = []
        for ours, right, own in parts:
            error = error_of(ours, right, own, steps)
            if error > min(NEGLIGIBLE, self.least_tolerance) and (floor := self.floor(own)):
                error = error_of(ours, right, own, steps, floor)
            errors.append(error)
        return max(errors)

    @cached_property
    def _pieces(self) -> dict[Tensor, dict[Tensor, Array]]:
        """Only in fp32: a half float or a step cannot be asked to serve a small piece as well."""
        if self.is_half or any(node.output.quantization for node in self.graph):
            return {}
        return {tensor: pieces_of(self.graph, tensor) for tensor in self.graph.outputs}

    def fails(self, actual: Array, tensor: Tensor, wanted: Array | None = None) -> bool:
        tolerance = self.tolerances.get(tensor, self.least_tolerance)
        return self.error(actual, tensor, wanted) > tolerance

    def failing(self, values: Values) -> list[Tensor]:
        return [tensor for tensor, actual in values.items() if self.fails(actual, tensor)]

    def floor(self, tensor: Tensor, tolerance: float = TOLERANCES["fp32"]) -> float:
        """The least magnitude that a tensor's error is a share of, so that noise is no error."""
        values = self.values.get(tensor)
        if values is None or not isinstance(self.model, Model):
            return 0
        if largest_magnitude(values) >= _HIGHEST_FLOOR:
            return 0
        if self.is_half and why_inconclusive(self.graph, tensor, self.values):
            return _HIGHEST_FLOOR  # a half float makes 0 of a probability of 1e-9, rightly
        return min(_NOISE_MARGIN * self._noise.get(tensor, 0) / tolerance, _HIGHEST_FLOOR)

    def why_inconclusive(self, tensor: Tensor) -> str | None:
        if why := why_inconclusive(self.graph, tensor, self.values):
            return why
        values = self.values[tensor]
        if values.dtype.kind == "f" and not self.fails(np.zeros_like(values), tensor):
            return "so small that zeros would pass"
        return None

    @cached_property
    def _noise(self) -> dict[Tensor, float]:
        noise = dict.fromkeys(self.values, 0.0)
        for run in islice(deviations(self.graph, self.inputs, self.values, 1, self.rounds), 2):
            noise = {tensor: max(noise[tensor], moves.max(initial=0)) for tensor, moves in run}
        return noise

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
