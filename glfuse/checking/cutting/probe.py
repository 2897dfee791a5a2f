"""Cuts operators out of a model, feeds them the right values, and judges what an engine gives."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property

from glfuse.base.errors import DelegateError, InputError, NotDelegated
from glfuse.checking.cutting.runner import Runner
from glfuse.checking.expectation import Expectation
from glfuse.importers import ModelFile
from glfuse.ir.layout import Array
from glfuse.ir.model import FileOperator, Model
from glfuse.ir.tensor import Tensor, Values
from glfuse.module.extraction import Extract, Extractor
from glfuse.module.joining import side_by_side
from glfuse.module.module import Module
from glfuse.reference.rounding import widened

_ROUNDING = 1e-5  # an error below this is not followed to the outputs

Window = Sequence[FileOperator]


class Symptom(Enum):
    NONE = auto()
    WRONG = auto()  # enough to spoil an output of the whole model, were all else exact
    FAILS = auto()
    NOT_RUN = auto()  # the cut is no model that glfuse can hand to this engine


class NotRepeated(Exception):
    """One model gave two results on the same inputs, so no run of this engine proves a cause."""


@dataclass(frozen=True)
class CutResult:
    symptom: Symptom
    failure: str = ""  # the engine's words
    error: float = 0  # the largest of the cut's own results
    results: Values = field(default_factory=dict, repr=False)


class Probe:
    """For one sample. `targets` are the outputs of the whole model that are in question."""

    def __init__(
        self,
        runner: Runner,
        file: ModelFile,
        expectation: Expectation,
        targets: Sequence[Tensor],
        on_gpu: Window,
    ) -> None:
        assert isinstance(expectation.model, Model)
        self.runner, self.expectation, self.model = runner, expectation, expectation.model
        self.on_gpu, self._file, self._targets = on_gpu, file, targets
        self._trials: dict[frozenset[FileOperator], CutResult] = {}
        self._of_whole_file: frozenset[FileOperator] | None = None  # its trial was of no cut

    @cached_property
    def _extractor(self) -> Extractor:
        return Extractor(self._file.module, self.model)

    def cut(self, window: Collection[FileOperator]) -> Extract:
        """It is to be fused as in the whole model.

        So a tensor that the GPU reads outside gets a reader in the cut too, and one that the CPU
        reads is an output.
        """
        inside, on_gpu = set(window), set(self.on_gpu)
        on_cpu = set(self.model.file_operators) - on_gpu
        watched, exposed = (
            {tensor for reader in others if reader.parts for tensor in reader.inputs if tensor}
            for others in (on_gpu - inside, on_cpu)
        )
        return self._extractor.extract(inside, watched, exposed)

    def remember(self, window: Window, trial: CutResult) -> None:
        self._of_whole_file = frozenset(window)
        self._trials[self._of_whole_file] = trial

    def confirms(self, window: Window) -> bool:
        """Runs it again. False if only the file showed the symptom, and its cut does not."""
        first, key = self.trial(window), frozenset(window)
        del self._trials[key]
        if key != self._of_whole_file:
            require_same([first], [self.trial(window)])
        return self.trial(window).symptom is first.symptom

    def trial(self, window: Window) -> CutResult:
        if (key := frozenset(window)) not in self._trials:
            (self._trials[key],) = self.together([self.cut(window)])
        return self._trials[key]

    def together(self, cuts: Sequence[Extract]) -> list[CutResult]:
        """In one run. If that fails, it fails for them all."""
        if cuts[1:] and not all(cut.can_be_joined for cut in cuts):
            return [trial for cut in cuts for trial in self.together([cut])]
        values = self.expectation.values
        inputs = [tensor.from_values(values[tensor]) for cut in cuts for tensor in cut.inputs]
        try:
            outputs = iter(self._run([cut.module for cut in cuts], inputs))
        except (NotDelegated, InputError):
            return [CutResult(Symptom.NOT_RUN)] * len(cuts)
        except DelegateError as failure:
            return [CutResult(Symptom.FAILS, str(failure))] * len(cuts)
        return [self.judged({t: t.to_values(next(outputs)) for t in cut.outputs}) for cut in cuts]

    def _run(self, modules: Sequence[Module], inputs: Sequence[Array]) -> list[Array]:
        if len(modules) == 1:
            return self.runner.run(modules[0], inputs)
        joined, order = side_by_side(modules)
        by_place = dict(zip(order, self.runner.run(joined, inputs), strict=True))
        return [by_place[place] for place in sorted(by_place)]

    def judged(self, results: Values) -> CutResult:
        expectation = self.expectation
        errors = {t: expectation.error(x, t) for t, x in results.items() if t in expectation.values}
        off = {t: widened(results[t]) for t, error in errors.items() if error > _ROUNDING}
        is_wrong = off and expectation.failing_after(off, self._targets)
        symptom = Symptom.WRONG if is_wrong else Symptom.NONE
        return CutResult(symptom, error=max(errors.values(), default=0), results=off)


def require_same(first: Sequence[CutResult], second: Sequence[CutResult]) -> None:
    for before, after in zip(first, second, strict=True):
        if before.symptom is not after.symptom:
            failure = before.failure or after.failure
            what = f"failed ({failure})" if failure else "was wrong"
            raise NotRepeated(f"a part of the model {what} in only one of two equal runs")
