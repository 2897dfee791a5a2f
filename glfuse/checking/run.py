"""One run of a plan, dispatch by dispatch, beside the right values."""

from collections.abc import Container, Iterable
from functools import cached_property

from glfuse.checking.expectation import Expectation
from glfuse.checking.isolation import Isolated, isolate
from glfuse.checking.recomputed import fits_in_memory
from glfuse.checking.spilled import Spilled
from glfuse.engines.inspector import Inspector
from glfuse.engines.stepper import Stepper
from glfuse.faults.precision import QUANTIZATION_ROUNDING
from glfuse.ir.kernel import Shader
from glfuse.ir.tensor import Tensor, Values
from glfuse.runtime.edges import resized


class Run:
    def __init__(
        self,
        inspector: Inspector,
        expectation: Expectation,
        switches: frozenset[str] = frozenset(),
        stepper: Stepper | None = None,
        corrected: Container[Shader] = (),
    ) -> None:
        self.inspector, self.expectation, self.switches = inspector, expectation, switches
        self.stepper = stepper or inspector.stepper(switches)
        self.plan = self.stepper.plan
        keep = dict if fits_in_memory(expectation.graph) else Spilled
        self.stored = self.stepper.run(expectation.values, corrected, keep)  # by the plan's tensors

    def without(self, switch: str) -> "Run":
        return Run(self.inspector, self.expectation, self.switches | {switch})

    def once_without(self, switches: Iterable[str]) -> "Run":
        """For a variant that is not worth keeping. It cannot be isolated."""
        together = self.switches.union(switches)
        with self.inspector.excerpt(together) as stepper:
            return Run(self.inspector, self.expectation, together, stepper)

    def unrounded(self) -> "Run":
        switches = self.switches | {QUANTIZATION_ROUNDING.code}
        return Run(self.inspector, self.expectation.unrounded, switches)

    def correcting(self, shaders: Container[Shader]) -> "Run":
        return Run(self.inspector, self.expectation, self.switches, self.stepper, shaders)

    @cached_property
    def isolated(self) -> list[Isolated]:
        return isolate(self.stepper, self.expectation)

    @cached_property
    def ends(self) -> Values:
        """Where the GPU's work ends: at its outputs, and before a dispatch that was left out."""
        left_out = (shader for shader in self.plan.graph if not self.stepper.runs(shader))
        ends = (*self.plan.graph.outputs, *(t for shader in left_out for t in shader.inputs))
        pairs = ((self.stepper.counterpart(t), self.stored[t]) for t in ends if t in self.stored)
        return {tensor: values for tensor, values in pairs if tensor in self.expectation.values}

    @cached_property
    def results(self) -> Values:
        """By the model's tensors, with zeros where nothing wrote."""
        return {tensor: resized(values, tensor) for tensor, values in self.ends.items()}

    @cached_property
    def written(self) -> dict[Tensor, int]:
        """How many elements of each result some dispatch is meant to write."""
        graph = self.plan.graph
        lost = (t for t in graph.outputs if graph.producer(t) is None and t not in graph.inputs)
        counts = {tensor: values.size for tensor, values in self.ends.items()}
        return counts | {self.stepper.counterpart(t): 0 for t in lost if t.data is None}

    @cached_property
    def completed(self) -> Values:
        """The results, with the right values where nothing wrote."""
        return {
            tensor: self.expectation.completed(values.ravel()[: self.written[tensor]], tensor)
            for tensor, values in self.ends.items()
        }

    @cached_property
    def failing(self) -> list[Tensor]:
        """The results that dispatches got wrong."""
        return self.expectation.failing(self.completed)
