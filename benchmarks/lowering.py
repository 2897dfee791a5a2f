"""Runs `fix` on random graphs that the GL delegate refuses, and the results on both real engines.

python -m benchmarks.lowering [--graphs N] [--first-seed N]
"""

import argparse
import json
import sys
from collections import Counter

from benchmarks.differential import ask_real_delegate
from benchmarks.drift import outcome
from benchmarks.lowering_graphs import lowering_model
from glfuse.base.errors import GlfuseError
from glfuse.engines.modes import make_plan
from glfuse.importers import open_model
from glfuse.importers.samples import Sample
from glfuse.ir.options import PlanOptions
from glfuse.reference.compare import TOLERANCES, error_of
from glfuse.repair.fix import fix_model
from glfuse.request import Request
from glfuse.selftest.case import Case

_OPTIONS = PlanOptions("delegate")
_PARTLY_ON_CPU = "not run: the runner has no CPU side"


def on_real_delegate(fixed: Case, original: Case) -> str:
    if make_plan(fixed.model(), _OPTIONS).on_cpu:
        return _PARTLY_ON_CPU
    answer = ask_real_delegate(fixed, _OPTIONS)
    if answer.error:
        return f"fails: {answer.error}"
    error = max(map(error_of, answer.outputs, original.reference_outputs()))
    return "right" if error <= TOLERANCES["fp32"] else "wrong"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--graphs", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=0)
    arguments = parser.parse_args()
    engines, tally = Request(engine="all", timeout=60).engines(), Counter[str]()
    for seed in range(arguments.first_seed, arguments.first_seed + arguments.graphs):
        case = lowering_model(seed)
        try:
            repair = fix_model(engines, open_model(case.content), [Sample("drawn", case.inputs)])
        except GlfuseError as error:
            tally["misses"] += 1
            print(f"seed {seed}: {error}", flush=True)
            continue
        on_gl = on_real_delegate(Case(repair.content, case.inputs), case)
        on_drift = outcome(engines[-1], repair.content, case)
        tally.update(["graphs", f"gl {on_gl.partition(':')[0]}", f"drift {on_drift}"])
        is_whole = on_gl != _PARTLY_ON_CPU
        left = [found for found in repair.unrepaired if is_whole or found.code != "unsupported"]
        if left or on_drift != "right" or (is_whole and on_gl != "right"):
            tally["misses"] += 1
            words = [f"{found.code}: {found.message}" for found in left]
            print(f"seed {seed}: gl {on_gl}; drift {on_drift}; {words}", flush=True)
    print(json.dumps(dict(sorted(tally.items()))))
    return min(tally["misses"], 1)


if __name__ == "__main__":
    sys.exit(main())
