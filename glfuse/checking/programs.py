"""The programs that one check runs, and what their runs are held to."""

from collections.abc import Callable, Collection
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from glfuse.base.progress import Progress, silent
from glfuse.checking.replay import Replay, Values
from glfuse.engines.modes import make_plan
from glfuse.ir.graph import Graph
from glfuse.ir.kernel import Shader
from glfuse.ir.layout import Array
from glfuse.ir.model import Model
from glfuse.ir.options import KEEP_FP32, PlanOptions
from glfuse.ir.plan import Plan
from glfuse.ir.tensor import Tensor
from glfuse.ir.trace import Fault
from glfuse.native.tiling.cache import target_for
from glfuse.reference import evaluate
from glfuse.reference.compare import TOLERANCES, Tolerance, error_of, tolerances_of
from glfuse.runtime.context import Context
from glfuse.runtime.edges import resized


@dataclass(frozen=True)
class Run:
    replay: Replay
    stored: Values  # by the plan's tensors
    outputs: Values  # by the model's: its own outputs, and what the delegate hands to the CPU


class Programs:
    """Each is compiled on first use, and serves any number of samples."""

    def __init__(
        self,
        context: Context,
        model: Model | Graph[Shader],
        options: PlanOptions,
        tolerance: Tolerance = None,
        progress: Progress = silent,
    ) -> None:
        self._context, self.model, self.options = context, model, options
        self._progress, self._target = progress, target_for(context.renderer)
        self._cleanup = ExitStack()
        self.graph = model if isinstance(model, Graph) else model.graph
        self.has_reference = isinstance(model, Model)
        outputs = self.graph.outputs
        allowed = tolerances_of([t.name for t in outputs], tolerance, TOLERANCES[options.precision])
        self.tolerances = dict(zip(outputs, allowed, strict=True))
        self.least_tolerance = min(self.tolerances.values())
        self.plan = make_plan(model, options, self._target)
        # What would stop the delegate is undone in every run, so that it hides nothing else.
        self._stoppers = {f.switch for f in self.plan.trace.faults if f.fatal and f.switch}

    def close(self) -> None:
        self._cleanup.close()

    @cached_property
    def fused(self) -> Replay:
        return self._kept(self.replan(()) if self._stoppers else self.plan)

    @cached_property
    def fused_in_fp32(self) -> Replay:
        return self._kept(self.replan({KEEP_FP32})) if self.options.fp16 else self.fused

    @cached_property
    def unfused(self) -> Replay:
        return self._kept(
            make_plan(self.model, PlanOptions("none", precision=self.options.precision))
        )

    @cached_property
    def _unfused_in_fp32(self) -> Replay:
        return self._kept(make_plan(self.model, PlanOptions("none")))

    def replan(self, switches: Collection[str]) -> Plan:
        switched_off = self.options.switched_off | self._stoppers | set(switches)
        return make_plan(self.model, replace(self.options, switched_off=switched_off), self._target)

    def _kept(self, plan: Plan) -> Replay:
        return self._cleanup.enter_context(self.open(plan, progress=self._progress))

    def open(
        self,
        plan: Plan,
        wanted: Callable[[Shader], bool] = lambda shader: True,
        progress: Progress = silent,
    ) -> closing[Replay]:
        overfull = {fault.tensor for fault in plan.trace.faults if fault.code == "too_many_buffers"}

        def runs(shader: Shader) -> bool:
            fits = len(shader.bindings) <= self._context.limits.texture_units
            return wanted(shader) and (fits or shader.output not in overfull)

        return closing(Replay(self._context, plan, runs, progress))

    def expected(self, arrays: list[Array]) -> Values:
        """The reference's values. A graph written by hand has only its unfused run to go by."""
        if isinstance(self.model, Model):
            return evaluate(self.model.graph, arrays)
        given = dict(zip(self.graph.inputs, arrays, strict=True))
        return given | self._unfused_in_fp32.run(given)

    def run(self, replay: Replay, expected: Values) -> Run:
        """What the CPU computes behind the delegate is taken as right."""
        stored, plan = replay.run(expected), replay.plan
        produced = {replay.counterpart(t): stored[t] for t in plan.graph.outputs if t in stored}
        if not any(fault.code == "batch_ignored" for fault in plan.trace.faults):
            # Any other batch is refused, which is a finding already; only its first item counts.
            produced = {t: np.append(x, expected[t].ravel()[x.size :]) for t, x in produced.items()}
        tensors = (*self.graph.outputs, *produced)
        return Run(replay, stored, {t: resized(produced.get(t, expected[t]), t) for t in tensors})

    def failing(self, values: Values, expected: Values) -> list[Tensor]:
        return [
            tensor
            for tensor, actual in values.items()
            if error_of(actual, expected[tensor], tensor)
            > self.tolerances.get(tensor, self.least_tolerance)
        ]

    @property
    def is_quantized(self) -> bool:
        return any(node.output.quantization for node in self.graph)

    def fault_at(self, code: str, tensor: Tensor, message: str) -> Fault:
        key = self.graph.producer(tensor)
        node = next(iter(self.graph)) if key is None else self.graph[key]
        return Fault(code, node.origins[0], tensor, message)
