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


class CaseRun(NamedTuple):
    """An operator case, and the mode to run it in."""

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


def run_cases(
    context: Context, runs: Sequence[CaseRun], progress: Progress = silent
) -> list[Result]:
    results = []
    for run in progress(runs, "operator cases"):
        try:
            status, reason = _run(context, run)
        except Exception as error:  # whatever a driver provokes, the other cases must still run
            status, reason = "failed", described(error)
        results.append(Result(*run, status, reason))
    return results


def described(error: Exception) -> str:
    return str(error) if isinstance(error, GlfuseError) else f"{type(error).__name__}: {error}"


def why_unfit(session: ShaderSession) -> str:
    """Where the emulation errs or refuses on purpose, its numbers say nothing of the driver."""
    return "the delegate refuses it, or may get it wrong" if session.hazards else ""


def _run(context: Context, run: CaseRun) -> tuple[Status, str]:
    if context.is_lost:
        return "not run", AFTER_RESET
    case = CASES[run.case]()
    model, options = case.model(), PlanOptions(run.fusion, precision=run.precision)
    with ShaderSession(context, model, options, silent) as session:
        if run.fusion == "delegate" and (reason := why_unfit(session)):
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
