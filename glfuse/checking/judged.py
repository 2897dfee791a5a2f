"""All that one sample has shown of one engine."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from glfuse.checking.expectation import Expectation
from glfuse.checking.outcome import Outcome
from glfuse.checking.report import KeepFp32, OutputErrors, TensorErrors
from glfuse.checking.spilled import Spilled
from glfuse.engines.engine import Session
from glfuse.engines.partition import Partition
from glfuse.importers.samples import Sample
from glfuse.ir.tensor import Values


class Fp16Try(NamedTuple):
    is_ok: bool
    partition: Partition
    outputs: tuple[OutputErrors, ...] = ()  # if it fails
    tensors: tuple[TensorErrors, ...] = ()  # if it was also looked into
    sample: str = ""  # its description; it need not be the sample that fared worst


@dataclass(frozen=True)
class Judged:
    sample: Sample
    session: Session
    expectation: Expectation
    results: Values
    outcome: Outcome
    keep_fp32: KeepFp32 | None
    fp16: Fp16Try | None
    litert_error: float | None
    notes: list[str]

    @property
    def severity(self) -> tuple[float, ...]:
        """A report shows the worst sample, and one that does not even start is the worst."""
        return not self.session.starts, *self.outcome.severity

    def set_aside(self) -> "Judged":
        """The same with its tensors out of memory, to wait while further samples are judged."""
        right, actual = (
            Spilled(values.items()) if isinstance(values, dict) else values
            for values in (self.expectation.values, self.outcome.actual)
        )
        outcome = replace(self.outcome, expected=right, actual=actual)
        expectation = replace(self.expectation, values=right, known_scales={})
        return replace(self, expectation=expectation, outcome=outcome)
