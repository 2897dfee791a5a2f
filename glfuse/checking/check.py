"""One whole check: every sample of a model, summed up in a report."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from glfuse.base.progress import Progress, silent
from glfuse.checking.litert import InterpreterFailed, interpreter_outputs
from glfuse.checking.programs import Programs
from glfuse.checking.report import Report
from glfuse.checking.trial import Outcome, judge
from glfuse.checking.verdict import Verdict
from glfuse.importers import ModelFile
from glfuse.importers.samples import Sample
from glfuse.ir.graph import Graph
from glfuse.ir.kernel import Shader
from glfuse.ir.layout import Array
from glfuse.ir.model import Model
from glfuse.ir.options import PlanOptions
from glfuse.ir.plan import Plan
from glfuse.ir.tensor import Tensor
from glfuse.reference.compare import Tolerance, error_of
from glfuse.runtime.context import Context


@dataclass(frozen=True)
class Checked:
    """A report, with the plan and the numbers of the sample that fared worst."""

    report: Report
    plan: Plan
    sample: Sample
    outcome: Outcome
    model: Model | Graph[Shader]  # whose tensors the plan and the outcome name
    first: tuple[list[Array], list[Array]]  # one sample's inputs and outputs, the same in every run


def check_model(
    context: Context,
    file: ModelFile,
    samples: Sequence[Sample],
    options: PlanOptions,
    tolerance: Tolerance = None,
    progress: Progress = silent,
    thorough: bool = True,
) -> Checked:
    """`thorough` adds the search for operators to keep in fp32, and the check against LiteRT."""
    verdict = Verdict()
    worst: tuple[Outcome, Sample, Programs] | None = None
    keep_fp32 = first = None
    for shapes, alike in groupby(sorted(samples, key=lambda s: s.shapes), lambda s: s.shapes):
        with closing(
            Programs(context, file.model(shapes), options, tolerance, progress)
        ) as programs:
            for sample in alike:
                outcome = judge(programs, sample.arrays, verdict, thorough and keep_fp32 is None)
                results = [t.from_values(outcome.actual[t]) for t in programs.graph.outputs]
                first = first or (sample.arrays, results)
                keep_fp32 = keep_fp32 or outcome.keep_fp32
                if worst is None or outcome.severity > worst[0].severity:
                    worst = outcome, sample, programs
    assert worst
    assert first
    outcome, sample, programs = worst
    litert_error, notes = (
        _cross_check(file, sample, programs.graph.outputs, outcome) if thorough else (None, [])
    )
    notes += (
        f"on these inputs the right value of {tensor.name!r} holds NaNs, which hide any error there"
        for tensor in programs.graph.outputs
        if np.isnan(outcome.expected[tensor]).any()
    )
    report = Report(
        file.name,
        options.fusion,
        options.precision,
        options.device,
        context.renderer.name,
        tuple(sample.description for sample in samples),
        len({origin for node in programs.graph for origin in node.origins}),
        len(programs.plan.dispatches),
        outcome.outputs,
        outcome.tensors,
        next(
            (tensor for tensor in outcome.tensors if tensor.error > programs.least_tolerance), None
        ),
        verdict.findings,
        verdict.warnings,
        keep_fp32,
        litert_error,
        tuple(notes),
    )
    return Checked(report, programs.plan, sample, outcome, programs.model, first)


def _cross_check(
    file: ModelFile, sample: Sample, outputs: Sequence[Tensor], outcome: Outcome
) -> tuple[float | None, list[str]]:
    if not file.is_tflite:
        return None, []
    try:
        answers = interpreter_outputs(file, sample.arrays)
    except InterpreterFailed as failure:
        return None, [f"the reference was not checked against LiteRT's interpreter: {failure}"]
    pairs = list(zip(outputs, answers, strict=True))
    if any(answer.shape != tensor.shape for tensor, answer in pairs):
        return None, ["LiteRT's interpreter gives outputs of other shapes than the reference"]
    return max(error_of(t.to_values(answer), outcome.expected[t], t) for t, answer in pairs), []
