"""Compares `fuse --engine drift` with the plans of the real ML Drift.

python -m benchmarks.drift_plans --judge COMMAND [--graphs N] [--first-seed N] [--record]

The judge gets a model's path as its last word, and prints a JSON object. Its `kernels` are the
names that ML Drift gives them, with ` -> ` before each linked operation. If it declines operators,
`declined` holds its log's lines instead.
"""

import argparse
import json
import shlex
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import closing
from pathlib import Path
from typing import Any

from benchmarks.plan_graphs import plan_model
from benchmarks.record import write
from glfuse.importers import open_model
from glfuse.request import Request
from glfuse.selftest.case import Case
from tests.support import drift_plans


def real_plan(judge: str, case: Case) -> dict[str, Any] | None:
    """None if it fails on the model, or the judge cannot ask about it."""
    if _product_is_declined(case):
        return None
    with tempfile.NamedTemporaryFile(suffix=".tflite") as model:
        Path(model.name).write_bytes(case.content)
        done = subprocess.run([*shlex.split(judge), model.name], capture_output=True, check=False)
    answer = json.loads(done.stdout)
    # With anything else on the CPU, it leaves the unpacking of half floats there too.
    declined = {line.partition(":")[0] for line in answer["declined"] if line != "DEQUANTIZE: "}
    if declined:
        return {"declined": sorted(declined)}
    if "kernels" not in answer:
        return None
    return {"linked": [kernel.split(" -> ")[1:] for kernel in answer["kernels"]]}


def _product_is_declined(case: Case) -> bool:
    """The plan follows LiteRT's own engine, which declines products that the judge takes."""
    file = open_model(case.content)
    if all(operator.origin.name != "BATCH_MATMUL" for operator in file.operators().file_operators):
        return False
    with (
        closing(Request().named_engine("drift")) as drift,
        drift.load(file, file.model()) as session,
    ):
        return any(hazard.origin.name == "BATCH_MATMUL" for hazard in session.hazards)


def compare(judge: str, seeds: range) -> Counter[str]:
    tally: Counter[str] = Counter()
    for seed in seeds:
        case = plan_model(seed)
        real, planned = real_plan(judge, case), drift_plans.planned(case)
        if real is None:
            tally["no real plan"] += 1
        elif real != planned:
            tally["differences"] += 1
            print(f"seed {seed}: planned {planned}, and the real one is {real}", flush=True)
        else:
            tally["same kernels" if "linked" in real else "same operators declined"] += 1
        print(f"\r{tally.total()} of {len(seeds)}", end="", file=sys.stderr)
    return tally


def record(judge: str) -> None:
    plans = {name: real_plan(judge, build()) for name, build in drift_plans.MODELS.items()}
    write(drift_plans.RECORD, {name: plan for name, plan in plans.items() if plan})


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--judge", required=True)
    parser.add_argument("--graphs", type=int, default=300)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--record", action="store_true", help="rewrite the tests' real plans")
    args = parser.parse_args()
    if args.record:
        record(args.judge)
        return 0
    tally = compare(args.judge, range(args.first_seed, args.first_seed + args.graphs))
    print(f"\n{json.dumps(tally)}")
    return int(tally["differences"] > 0)


if __name__ == "__main__":
    sys.exit(main())
