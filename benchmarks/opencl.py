"""Holds `--engine cl` to the real OpenCL back end on random graphs, and repairs those that fail.

python -m benchmarks.opencl --judge COMMAND [--graphs N] [--first-seed N] [--precision P] [--fix N]

`opencl_judge.py` says what the command must do.
"""

import argparse
import sys
from collections import Counter
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

from benchmarks.opencl_graphs import opencl_model
from benchmarks.opencl_judge import Answer, Judge
from glfuse.base.choices import PRECISIONS
from glfuse.base.progress import silent
from glfuse.checking.check import check_model
from glfuse.checking.examination import as_values
from glfuse.checking.judge import BARE
from glfuse.checking.recomputed import expectation_of
from glfuse.engines.engine import Engine
from glfuse.importers import open_model
from glfuse.importers.samples import Sample
from glfuse.request import Request
from glfuse.selftest.case import Case
from glfuse.targets.cl.target import CL
from glfuse.targets.gl.support import is_folded


class Outcome(NamedTuple):
    verdict: str  # right, wrong or fails
    on_gpu: set[int]
    links: list[int]


def emulated(engine: Engine, case: Case) -> tuple[Outcome, list[str]]:
    """With the codes of its findings, but for operators on the CPU."""
    file = open_model(case.content)
    report = check_model(engine, file, [Sample("graph", case.inputs)], scope=BARE).report
    codes = sorted(
        {finding.code for finding in report.findings if finding.blocks in (None, "stops")}
    )
    if not report.partition.starts:
        return Outcome("fails", set(), []), codes
    model = case.model()
    plan = CL.plan(model, engine.options)
    taken = (operator for operator in model.file_operators if not is_folded(operator))
    on_gpu = {operator.origin.position for operator in taken if operator.origin not in plan.on_cpu}
    links = [len(shader.kernel.linked) for shader in plan.graph]
    return Outcome("wrong" if codes else "right", on_gpu, links), codes


def real(answer: Answer, case: Case, original: Case, is_half: bool) -> Outcome:
    """Its outputs are held to those of the `original`, by the rule that `check` has."""
    if answer.outputs is None:
        return Outcome("fails", set(), [])
    sample = Sample("graph", case.inputs)
    expectation = expectation_of(original.model(), sample, BARE.most_elements, silent)
    expectation = replace(expectation, is_half=is_half)
    is_wrong = expectation.failing(as_values(expectation, answer.outputs))
    folded = {op.origin.position for op in case.model().file_operators if is_folded(op)}
    return Outcome("wrong" if is_wrong else "right", set(answer.claimed) - folded, answer.links)


def differences(ours: Outcome, theirs: Outcome) -> list[str]:
    if (ours.verdict == "right") != (theirs.verdict == "right"):
        return ["false OK" if ours.verdict == "right" else "false alarm"]
    if ours.verdict != theirs.verdict:
        return ["wrong or fails"]
    if ours.on_gpu != theirs.on_gpu:
        return ["split"]
    return ["kernels"] if ours.links != theirs.links else []


def repaired(request: Request, judge: Judge, case: Case) -> str:
    """What the real one makes of the file that `fix` writes."""
    file = open_model(case.content)
    repair = replace(request, inputs=case.inputs).fix(file, (), False)
    if not repair.is_usable:
        return "no file"
    fixed, precision = Case(repair.content, case.inputs), request.options().precision
    answer = judge.ask(fixed, precision)
    verdict = real(answer, fixed, case, precision != "fp32").verdict
    if verdict != "right" or answer.status == "gpu":
        return verdict
    graph = case.model().graph
    has_floats = all(tensor.dtype.kind == "f" for tensor in (*graph.inputs, *graph.outputs))
    return f"right, partly on the CPU, with {'float' if has_floats else 'integer'} edges"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--judge", required=True)
    parser.add_argument("--graphs", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--precision", choices=PRECISIONS, default="fp32")
    parser.add_argument("--fix", type=int, default=0, help="how many failing graphs to repair")
    args = parser.parse_args()
    request = Request(engine="cl", device="mali", precision=args.precision)
    (engine,), tally, to_fix = request.engines(), Counter[str](), args.fix
    with closing(Judge(args.judge)) as judge:
        for seed in range(args.first_seed, args.first_seed + args.graphs):
            case = opencl_model(seed)
            answer = judge.ask(case, args.precision)
            ours, codes = emulated(engine, case)
            theirs = real(answer, case, case, engine.options.fp16)
            found = differences(ours, theirs) + ["mismatch"] * ("mismatch" in codes)
            tally.update([f"real: {theirs.verdict}", *(f"differs: {kind}" for kind in found)])
            if found:
                print(seed, found, ours, codes, theirs, answer.message[:200], flush=True)
            if to_fix and theirs.verdict != "right":
                to_fix -= 1
                tally[f"repaired: {(result := repaired(request, judge, case))}"] += 1
                if result != "right":
                    print(seed, "repaired:", result, codes, flush=True)
    for what, count in sorted(tally.items()):
        print(f"{count:6} {what}")
    return int(bool(tally["differs: false OK"]))


if __name__ == "__main__":
    sys.exit(main())
