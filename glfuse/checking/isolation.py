"""Each dispatch's own error: what it makes of the right inputs."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

from glfuse.base.minimize import minimize
from glfuse.checking.expectation import NEGLIGIBLE, Expectation
from glfuse.engines.stepper import Stepper
from glfuse.ir.kernel import Shader
from glfuse.ir.layout import Array
from glfuse.ir.tensor import Tensor, Values
from glfuse.runtime.edges import resized


@dataclass(frozen=True, eq=False)
class Isolated:
    shader: Shader
    error: float
    error_with_clean_lanes: float
    residual: float  # with NaNs out of the picture too
    # The inputs whose spare lanes change its result, and a value in those lanes.
    spare_values: Mapping[Tensor, float] = field(default_factory=dict)
    results: Values = field(default_factory=dict, repr=False)  # by the model's tensors, if it errs


def isolate(stepper: Stepper, expectation: Expectation) -> list[Isolated]:
    """Put each result right before the next dispatch reads it, so that no error is inherited."""
    isolated = []
    with stepper.walk(expectation.values, "locating") as shaders:
        for shader in shaders:
            isolated.append(_Probe(stepper, shader, expectation).measure())
            stepper.correct(shader, expectation.values)
    return isolated


class _Probe:
    """Runs one dispatch again and again, on variations of its inputs."""

    def __init__(self, stepper: Stepper, shader: Shader, expectation: Expectation) -> None:
        self._stepper, self._shader, self._expectation = stepper, shader, expectation
        self._right = {
            tensor: resized(values, tensor)
            for tensor in shader.outputs
            if (values := expectation.values.get(stepper.counterpart(tensor))) is not None
        }

    def measure(self) -> Isolated:
        results = self._run()
        error = self._error(results, self._right)
        if error <= min(NEGLIGIBLE, self._expectation.least_tolerance / 10):
            return Isolated(self._shader, error, error, error)
        spare = self._spare_values()
        clean = self._run(cleared=spare) if spare else results
        clean_error = self._error(clean, self._right) if spare else error

        def matches_clean(cleared: list[Tensor]) -> bool:
            return self._error(self._run(cleared), clean) <= NEGLIGIBLE

        matters = spare and self._error(results, clean) > NEGLIGIBLE
        culprits = minimize(list(spare), matches_clean)[0] if matters else []
        without_nans = list(self._errors_without_nans(clean))
        if spare or without_nans:
            self._run()  # later dispatches must meet the spare lanes that it really writes
        in_model = {self._stepper.counterpart(t): values for t, values in results.items()}
        return Isolated(
            shader=self._shader,
            error=error,
            error_with_clean_lanes=clean_error,
            residual=min([clean_error, *without_nans]),
            spare_values={tensor: spare[tensor] for tensor in culprits},
            results={t: self._expectation.completed(x, t) for t, x in in_model.items()},
        )

    def _spare_values(self) -> dict[Tensor, float]:
        """The worst value in the spare lanes of each input that has any but zeros there."""
        buffers = self._stepper.buffers
        lanes = {t: t.layout.spare_lanes(buffers.read_texels(t)) for t in self._shader.inputs}
        return {t: float(x.flat[abs(x).argmax()]) for t, x in lanes.items() if x.any()}

    def _errors_without_nans(self, results: Values) -> Iterator[float]:
        """Where the right result is no NaN, it does not depend on one. So only that is compared.

        A kernel may spread a NaN further, so it also runs with numbers in their place.
        """
        if any(np.isnan(values).any() for values in self._right.values()):
            for given in (results, self._run(self._shader.inputs, replaces_nans=True)):
                masked = {t: np.where(np.isnan(x), x, given[t]) for t, x in self._right.items()}
                yield self._error(masked, self._right)

    def _run(self, cleared: Iterable[Tensor] = (), replaces_nans: bool = False) -> Values:
        with self._altered(cleared, replaces_nans):
            self._stepper.dispatch(self._shader)
        return {tensor: self._stepper.buffers.read(tensor) for tensor in self._right}

    @contextmanager
    def _altered(self, inputs: Iterable[Tensor], replaces_nans: bool) -> Iterator[None]:
        buffers = self._stepper.buffers
        stored = {tensor: buffers.read_texels(tensor) for tensor in inputs}
        for tensor in stored:
            values = buffers.read(tensor)
            if replaces_nans and values.dtype.kind == "f":
                values = np.where(np.isnan(values), 1, values)
            buffers.write(tensor, values)  # with zeros in the spare lanes
        yield
        for tensor, texels in stored.items():
            buffers.write_texels(tensor, texels)

    def _error(self, actual: Values, wanted: Mapping[Tensor, Array]) -> float:
        steps = len(self._shader.origins)
        errors = (
            self._expectation.error(values, self._stepper.counterpart(t), wanted[t], steps)
            for t, values in actual.items()
        )
        return max(errors, default=0.0)
