"""Runs a plan one dispatch at a time, with every tensor readable and replaceable."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import numpy as np

from glfuse.base.minimize import minimize
from glfuse.base.progress import Progress, silent
from glfuse.ir.kernel import Shader
from glfuse.ir.layout import Array
from glfuse.ir.plan import Plan
from glfuse.ir.tensor import Tensor
from glfuse.reference.compare import error_of
from glfuse.runtime.context import Context
from glfuse.runtime.edges import resized
from glfuse.runtime.executable import Executable

Values = Mapping[Tensor, Array]  # by the model's tensors

_FIRST_SUSPICION = 1e-4  # an own error above this is looked at; rounding alone stays far below


@dataclass(frozen=True)
class Isolated:
    """A dispatch that was given the right inputs."""

    shader: Shader
    error: float
    # The inputs whose spare lanes must be cleared to make the error go away, and a value there.
    dirt: Mapping[Tensor, float] = field(default_factory=dict)


class Replay:
    """Dispatches that `runs` rejects are left out, and their results taken as they should be."""

    def __init__(
        self,
        context: Context,
        plan: Plan,
        runs: Callable[[Shader], bool] = lambda shader: True,
        progress: Progress = silent,
    ) -> None:
        self.plan, self._context, self._progress = plan, context, progress
        kept = tuple(dispatch for dispatch in plan.dispatches if runs(dispatch.shader))
        self._positions = {dispatch.shader: i for i, dispatch in enumerate(kept)}
        singly = replace(plan, dispatches=kept, relays=())
        self._executable = Executable(context, singly, True, progress)
        self._buffers = self._executable.buffers

    def close(self) -> None:
        self._executable.close()

    def runs(self, shader: Shader) -> bool:
        return shader in self._positions

    def counterpart(self, tensor: Tensor) -> Tensor:
        return self.plan.counterparts.get(tensor, tensor)

    def run(self, given: Values) -> dict[Tensor, Array]:
        """What each of the plan's tensors holds after a run. `given` has at least its inputs."""
        with self._walk(given, "running") as shaders:
            for shader in shaders:
                self._dispatch(shader)
            stored = (*(t for s in self._positions for t in s.outputs), *self.plan.graph.outputs)
            return {t: self._buffers.read(t) for t in dict.fromkeys(stored) if t in self._buffers}

    def isolate(self, expected: Values) -> list[Isolated]:
        """Put each result right before the next dispatch reads it, so that no error is inherited.

        Spare lanes are left as the dispatches wrote them.
        """
        results = []
        with self._walk(expected, "locating") as shaders:
            for shader in shaders:
                self._dispatch(shader)
                result = Isolated(shader, self._error(shader, expected))
                if result.error > _FIRST_SUSPICION:
                    result = self._with_clean_lanes(result, expected)
                results.append(result)
                self._put_right(shader, expected)
        return results

    @contextmanager
    def _walk(self, given: Values, description: str) -> Iterator[Iterator[Shader]]:
        def shaders() -> Iterator[Shader]:
            unknown: set[Tensor] = set()
            for shader in self._progress(list(self.plan.graph), description):
                if shader in self._positions and unknown.isdisjoint(shader.inputs):
                    yield shader
                else:
                    self._put_right(shader, given)
                    unknown.update(t for t in shader.outputs if self.counterpart(t) not in given)

        with self._context.current():
            inputs = self.plan.graph.inputs
            self._executable.begin([resized(given[self.counterpart(t)], t) for t in inputs])
            yield shaders()

    def _dispatch(self, shader: Shader) -> None:
        self._executable.dispatch(self._positions[shader])

    def _put_right(self, shader: Shader, expected: Values) -> None:
        for tensor in shader.outputs:
            if (
                tensor in self._buffers
                and (right := expected.get(self.counterpart(tensor))) is not None
            ):
                texels = self._buffers.read_texels(tensor)
                if shader not in self._positions:
                    texels[:] = 0
                with np.errstate(over="ignore"):
                    self._buffers.write_texels(
                        tensor, tensor.layout.pack(resized(right, tensor), texels)
                    )

    def _error(self, shader: Shader, expected: Values) -> float:
        errors = [
            error_of(
                self._buffers.read(tensor), resized(right, tensor), tensor, len(shader.origins)
            )
            for tensor in shader.outputs
            if (right := expected.get(self.counterpart(tensor))) is not None
        ]
        return max(errors, default=0.0)

    def _with_clean_lanes(self, result: Isolated, expected: Values) -> Isolated:
        shader = result.shader
        stored = {tensor: self._buffers.read_texels(tensor) for tensor in shader.inputs}
        spare = {tensor: tensor.layout.spare_lanes(texels) for tensor, texels in stored.items()}
        dirty = [tensor for tensor in stored if spare[tensor].any()]

        def cured_by(cleared: list[Tensor]) -> bool:
            for tensor in cleared:
                self._buffers.write(tensor, self._buffers.read(tensor))
            self._dispatch(shader)
            for tensor in cleared:
                self._buffers.write_texels(tensor, stored[tensor])
            return self._error(shader, expected) < min(result.error, 1) / 10

        culprits = minimize(dirty, cured_by)[0] if dirty and cured_by(dirty) else []
        return replace(
            result, dirt={t: float(spare[t].flat[abs(spare[t]).argmax()]) for t in culprits}
        )
