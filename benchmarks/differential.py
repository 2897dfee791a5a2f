"""Compares `--fusion delegate` with the real delegate, and lists every difference.

python -m benchmarks.differential [--device mali] [--precision fp16] [--graphs N]
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

import glfuse
from glfuse.base.choices import COMMON_PRECISIONS
from glfuse.engines.modes import make_plan
from glfuse.ir.layout import Array
from glfuse.ir.options import PlanOptions
from glfuse.ir.plan import Plan
from glfuse.reference.compare import TOLERANCES, error_of
from glfuse.selftest.case import Case
from tests.support.dispatches import dispatch_difference
from tests.support.random_models import any_model
from tests.support.verdicts import operator_cases

REAL_DELEGATE = [sys.executable, str(Path(__file__).parent / "real_delegate" / "run.py")]
RENDERERS = {
    "generic": None,
    "amd": "AMD Radeon",
    "mali": "Mali-G78",
    "adreno630": "Adreno (TM) 630",
}
AGREEMENT = {"fp32": 1e-4, "fp16": 1e-2}  # as a share of an output's largest magnitude


@dataclass(frozen=True)
class Answer:
    """What the real delegate made of a model."""

    error: str | None = None
    dispatches: list[dict[str, object]] = field(default_factory=list)
    outputs: list[Array] = field(default_factory=list)
    log: str = ""


def ask_real_delegate(case: Case, options: PlanOptions, backend: str = "") -> Answer:
    with tempfile.TemporaryDirectory() as name:
        model, inputs, saved = (Path(name, file) for file in ("m.tflite", "in.npz", "out.npz"))
        model.write_bytes(case.content)
        np.savez(inputs, **{f"arg{i}": x for i, x in enumerate(case.inputs)})
        words = [
            *REAL_DELEGATE,
            model,
            "--backend",
            backend or options.precision,
            "--inputs",
            inputs,
        ]
        if renderer := RENDERERS[options.device]:
            words += ["--renderer", renderer]
        done = subprocess.run([*words, "--save", saved], capture_output=True, text=True)
        answer = json.loads(done.stdout.splitlines()[-1])
        if "error" in answer:
            return Answer(answer["error"], log=done.stderr)
        with np.load(saved) as arrays:
            outputs = [arrays[key] for key in arrays if key.startswith("out")]
        return Answer(None, answer["dispatches"], outputs, done.stderr)


def compare(case: Case, options: PlanOptions, answer: Answer) -> tuple[str, str | None]:
    """What the real delegate did, and how glfuse differs from that, if it does."""
    plan = make_plan(case.model(), options)
    keywords = {"precision": options.precision, "device": options.device}
    report = glfuse.check(case.content, inputs=case.inputs, engine="gl", **keywords)
    codes = sorted({finding.code for finding in report.findings})
    stoppers = [fault.message for fault in plan.trace.hazards if fault.is_certain]
    breaks_memory = any(fault.is_predicted for fault in plan.trace.hazards)
    if answer.error and breaks_memory and not stoppers:
        return "breaks memory", None if codes else "check: no finding"
    if answer.error:
        return "fails", None if stoppers else f"refusal: only the real one says {answer.error}"
    # With no CPU to fall back to, the command sometimes runs the delegate's partition alone.
    if any(fault.is_fatal for fault in plan.trace.hazards):
        return "runs", f"refusal: only glfuse says {stoppers[0]}"
    if difference := dispatch_difference(plan, answer.dispatches):
        return "runs", f"dispatches: {difference}"
    if stoppers:
        return "fails", None
    if breaks_memory:
        return "breaks memory", None if codes else "check: no finding"
    theirs = _in_file_order(answer.outputs, plan)
    with glfuse.compile(case.content, "delegate", **keywords) as program:
        ours = program(*case.inputs)
    if (gap := max(map(error_of, ours, theirs))) > AGREEMENT[options.precision]:
        return "runs", f"numbers: off by {gap:.2g}, with the findings {codes}"
    error = max(map(error_of, theirs, case.reference_outputs()))
    is_wrong = error > TOLERANCES[options.precision]
    outcome = "wrong" if is_wrong else "right"
    if all(map(partial(np.array_equal, equal_nan=True), ours, theirs)):
        outcome += ", same bits"
    if "mismatch" in codes or is_wrong != bool(codes):
        return outcome, f"check: {codes}, and the real one is off by {error:.2g}"
    return outcome, None


def _in_file_order(outputs: list[Array], plan: Plan) -> list[Array]:
    """The real delegate returns an output that also has a consumer last."""
    imported = plan.trace.stage_before("unwrap_landmarks").nodes
    read = {plan.counterparts.get(tensor) for node in imported for tensor in node.inputs}
    returned = dict(zip(sorted(plan.outputs, key=read.__contains__), outputs, strict=True))
    return [np.resize(returned[tensor], tensor.shape) for tensor in plan.outputs]


def random_cases(seeds: Iterable[int]) -> Iterator[tuple[str, Case]]:
    return ((f"seed {seed}", any_model(seed)) for seed in seeds)


def campaign(options: PlanOptions, named_cases: Iterator[tuple[str, Case]]) -> int:
    """Print each difference and a tally, and return the number of differences."""
    tally: Counter[str] = Counter()
    for name, case in named_cases:
        outcome, difference = compare(case, options, ask_real_delegate(case, options))
        tally.update(["models", outcome, *(["differences"] if difference else [])])
        if difference:
            print(f"{name}: {difference}", flush=True)
    print(json.dumps({"differences": 0} | dict(sorted(tally.items()))))
    return tally["differences"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", choices=RENDERERS, default="generic")
    parser.add_argument("--precision", choices=COMMON_PRECISIONS, default="fp32")
    parser.add_argument("--graphs", type=int, default=1000)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--operators", action="store_true", help="run the operator cases instead")
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.graphs)
    cases = operator_cases() if arguments.operators else random_cases(seeds)
    options = PlanOptions("delegate", arguments.device, arguments.precision)
    return min(campaign(options, cases), 1)


if __name__ == "__main__":
    sys.exit(main())
