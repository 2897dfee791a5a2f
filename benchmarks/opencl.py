"""Holds `--engine cl` to the real OpenCL back end on random graphs, and repairs those that fail.

python -m benchmarks.opencl --judge COMMAND [--graphs N] [--first-seed N] [--precision P] [--fix N]
python -m benchmarks.opencl --judge COMMAND --record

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
from benchmarks.record import write
from glfuse.base.choices import PRECISIONS
from glfuse.base.progress import silent
from glfuse.checking.check import check_model
from glfuse.checking.examination import as_values
from glfuse.checking.recomputed import expectation_of
from glfuse.checking.scope import BARE
from glfuse.engines.engine import Engine
from glfuse.importers import open_model
from glfuse.importers.samples import Sample
from glfuse.ir.model import Model
from glfuse.ir.plan import Plan
from glfuse.request import Request
from glfuse.selftest.case import Case
from glfuse.targets.cl.target import CL
from glfuse.targets.gl.support import is_folded
from tests.support import cl_answers
from tests.support.quirks import sketched


class Outcome(NamedTuple):
    verdict: str  # right, wrong or fails
    on_gpu: set[int]
    links: list[int]


def planned(model: Model, plan: Plan) -> tuple[set[int], list[int]]:
    """The operators on the GPU, and the count of the operations that are linked to each kernel."""
    taken = (operator for operator in model.file_operators if not is_folded(operator))
    on_gpu = {operator.origin.position for operator in taken if operator.origin not in plan.on_cpu}
    return on_gpu, [len(shader.kernel.linked) for shader in plan.graph]


def emulated(engine: Engine, case: Case) -> tuple[Outcome, list[str]]:
    """With the codes of its findings, but for operators on the CPU."""
    file = open_model(case.content)
    report = check_model(engine, file, [Sample("graph", case.inputs)], scope=BARE).report
    # The judge's driver is not the worst that a phone may have.
    of_runs = (finding for finding in report.findings if not finding.is_worst_case)
    codes = sorted({finding.code for finding in of_runs if finding.blocks in (None, "stops")})
    if not report.partition.starts:
        return Outcome("fails", set(), []), codes
    model = case.model()
    on_gpu, links = planned(model, CL.plan(model, engine.options))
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


def entry(judge: Judge, case: Case, precision: str, has_spots: bool) -> dict[str, object]:
    answer = judge.ask(case, precision)
    verdict, on_gpu, links = real(answer, case, case, precision != "fp32")
    spots = {"spots": cl_answers.spots(answer.outputs)} if has_spots and answer.outputs else {}
    return {"verdict": verdict, "on_gpu": sorted(on_gpu), "links": links, **spots}


def _can_be_judged(case: Case) -> bool:
    """The judge has no custom operators, and does not tell the kernels of two subgraphs apart."""
    file = open_model(case.content)
    operators = [operator for operator in file.model().file_operators if not is_folded(operator)]
    names = [operator.origin.name for operator in operators]
    are_builtin = [name.isupper() and not name.startswith("STABLEHLO") for name in names]
    return bool(names) and all(are_builtin) and len(file.module.root.subgraphs) == 1


def record(judge: Judge) -> None:
    entries = {
        name: entry(judge, case, "fp32", name in cl_answers.FAULTY)
        for name, build in cl_answers.MODELS.items()
        if _can_be_judged(case := build())
    }
    for name, precision in cl_answers.IN_HALVES.items():
        entries[name] = entry(judge, sketched(cl_answers.long_sum), precision, True)
    write(cl_answers.RECORD, entries)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--judge", required=True)
    parser.add_argument("--graphs", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--precision", choices=PRECISIONS, default="fp32")
    parser.add_argument("--fix", type=int, default=0, help="how many failing graphs to repair")
    parser.add_argument("--record", action="store_true", help="rewrite the tests' real answers")
    args = parser.parse_args()
    if args.record:
        with closing(Judge(args.judge)) as judge:
            record(judge)
        return 0
    request = Request(engine="cl", device="mali", precision=args.precision)
    (engine,), tally, to_fix = request.engines(), Counter[str](), args.fix
    with closing(Judge(args.judge)) as judge:
        for seed in range(args.first_seed, args.first_seed + args.graphs):
            if seed % 100 == 0:
                print(f"at seed {seed}", file=sys.stderr, flush=True)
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
