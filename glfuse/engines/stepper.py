"""Runs a plan one dispatch at a time, with every tensor readable and replaceable."""

from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from glfuse.base.progress import Progress, silent
from glfuse.ir.kernel import Shader
from glfuse.ir.layout import Array
from glfuse.ir.plan import Plan
from glfuse.ir.tensor import Tensor, Values
from glfuse.runtime.context import Context
from glfuse.runtime.edges import resized
from glfuse.runtime.executable import Executable


class Stepper:
    """Dispatches that `runs` rejects are left out, and their results taken as they should be.

    `right` always stands for the right values, by the model's tensors.
    """

    def __init__(
        self,
        context: Context,
        plan: Plan,
        runs: Callable[[Shader], bool],
        progress: Progress = silent,
    ) -> None:
        self.plan, self._context, self._progress = plan, context, progress
        kept = tuple(dispatch for dispatch in plan.dispatches if runs(dispatch.shader))
        self._positions = {dispatch.shader: i for i, dispatch in enumerate(kept)}
        singly = replace(plan, dispatches=kept, relays=())
        self._executable = Executable(
            context, singly, keep_all=True, progress=progress, spares_memory=True
        )
        self.buffers = self._executable.buffers

    def close(self) -> None:
        self._executable.close()

    def runs(self, shader: Shader) -> bool:
        return shader in self._positions

    def counterpart(self, tensor: Tensor) -> Tensor:
        return self.plan.counterparts.get(tensor, tensor)

    def run(
        self,
        right: Values,
        corrected: Container[Shader] = (),
        keep: Callable[[Iterable[tuple[Tensor, Array]]], Values] = dict,
    ) -> Values:
        """What each of the plan's tensors holds after a run. `right` has at least the inputs."""
        with self.walk(right, "running") as shaders:
            for shader in shaders:
                self.dispatch(shader)
                if shader in corrected:
                    self.correct(shader, right)
            written = (tensor for shader in self._positions for tensor in shader.outputs)
            stored = dict.fromkeys((*written, *self.plan.graph.outputs))
            return keep((t, self.buffers.read(t)) for t in stored if t in self.buffers)

    @contextmanager
    def walk(self, right: Values, description: str) -> Iterator[Iterator[Shader]]:
        """The dispatches that can run, in order. Only within it may `buffers` be used."""

        def shaders() -> Iterator[Shader]:
            unknown: set[Tensor] = set()
            for shader in self._progress(list(self.plan.graph), description):
                if self.runs(shader) and unknown.isdisjoint(shader.inputs):
                    yield shader
                else:
                    self.correct(shader, right)
                    unknown.update(t for t in shader.outputs if self.counterpart(t) not in right)

        with self._context.current():
            self._executable.begin([self._given(t, right) for t in self.plan.graph.inputs])
            yield shaders()

    def _given(self, tensor: Tensor, right: Values) -> Array:
        """The CPU may hand the delegate what the importer has folded into a constant."""
        in_model = self.counterpart(tensor)
        return resized(right[in_model] if in_model.data is None else in_model.data, tensor)

    def dispatch(self, shader: Shader) -> None:
        self._executable.dispatch(self._positions[shader])

    def correct(self, shader: Shader, right: Values) -> None:
        """Put a dispatch's results right. Spare lanes stay as it wrote them."""
        for tensor in shader.outputs:
            values = right.get(self.counterpart(tensor))
            if values is None or tensor not in self.buffers:
                continue
            texels = self.buffers.read_texels(tensor)
            if not self.runs(shader):
                texels[:] = 0
            with np.errstate(over="ignore"):
                packed = tensor.layout.pack(resized(values, tensor), texels)
            self.buffers.write_texels(tensor, packed)
