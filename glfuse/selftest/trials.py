"""Runs one operator case on a driver, and judges it by the float64 reference."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from glfuse.base.errors import GlfuseError
from glfuse.base.progress import Progress, silent
from glfuse.engines.shaders import ShaderSession
from glfuse.ir.model import Model
from glfuse.ir.options import PlanOptions
from glfuse.reference.compare import TOLERANCES
from glfuse.runtime.context import Context
from glfuse.selftest.case import TOLERANCE
from glfuse.selftest.cases import CASES

Status = Literal["passed", "failed", "not run"]

AFTER_RESET = "the driver was reset earlier"

_STORED_HALVES_TOLERANCE = 2e-3
_DELEGATE_GELU_TOLERANCE = 5e-4  # the delegate has only the tanh form, which is off by that much


class Trial(NamedTuple):
    case: str
    fusion: str
    precision: str = "fp32"


@dataclass(frozen=True)
class Result:
    case: str
    fusion: str
    precision: str
    status: Status
    reason: str = ""  # unless it passed

    def __str__(self) -> str:
        return f"{self.case} ({self.fusion}, {self.precision}): {self.reason or self.status}"


def run_trials(
    context: Context, trials: Sequence[Trial], progress: Progress = silent
) -> list[Result]:
    results = []
    for trial in progress(trials, "operator cases"):
        try:
            status, reason = _run(context, trial)
        except Exception as error:  # whatever a driver provokes, the other cases must still run
            status, reason = "failed", described(error)
        results.append(Result(*trial, status, reason))
    return results


def described(error: Exception) -> str:
    return str(error) if isinstance(error, GlfuseError) else f"{type(error).__name__}: {error}"


def why_unfit(session: ShaderSession) -> str:
    """Where the emulation errs or refuses on purpose, its numbers say nothing of the driver."""
    return "the delegate refuses it, or may get it wrong" if session.hazards else ""


def _run(context: Context, trial: Trial) -> tuple[Status, str]:
    if context.is_lost:
        return "not run", AFTER_RESET
    case = CASES[trial.case]()
    model, options = case.model(), PlanOptions(trial.fusion, precision=trial.precision)
    with ShaderSession(context, model, options, silent) as session:
        if trial.fusion == "delegate" and (reason := why_unfit(session)):
            return "not run", reason
        outputs = session.run(case.inputs)
    difference = case.difference(outputs, case.reference_outputs(), _tolerance(model, options))
    return ("failed", difference) if difference else ("passed", "")


def _tolerance(model: Model, options: PlanOptions) -> float:
    if options.fp16:
        # The delegate also rounds its inputs and its sums, so it is judged as `check` judges it.
        return TOLERANCES["fp16"] if options.fusion == "delegate" else _STORED_HALVES_TOLERANCE
    has_gelu = any(operator.origin.name == "GELU" for operator in model.file_operators)
    return _DELEGATE_GELU_TOLERANCE if has_gelu and options.fusion == "delegate" else TOLERANCE
