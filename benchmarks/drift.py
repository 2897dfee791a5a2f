"""Runs random graphs on the real ML Drift; places, reduces and repairs every difference.

python -m benchmarks.drift [--graphs N] [--first-seed N] [--both] [--keep FOLDER]
"""

import argparse
import json
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from benchmarks.drift_graphs import drift_model
from glfuse.base.errors import DelegateError, GlfuseError
from glfuse.base.files import write_folder
from glfuse.checking.check import check_model
from glfuse.checking.report import Finding
from glfuse.checking.scope import BARE
from glfuse.engines.engine import Engine
from glfuse.faults.precision import QUANTIZATION_ROUNDING
from glfuse.faults.unexplained import MISMATCH
from glfuse.faults.unsupported import UNSUPPORTED
from glfuse.importers import open_model
from glfuse.importers.samples import Sample
from glfuse.reference.compare import TOLERANCES, error_of
from glfuse.repair.fix import fix_model
from glfuse.repair.reduce import reduce_model
from glfuse.request import Request
from glfuse.selftest.case import Case


def outcome(engine: Engine, content: bytes, case: Case) -> str:
    """One bare run against the original's right outputs, with no part of `check` in it."""
    file = open_model(content)
    try:
        with engine.load(file, file.model()) as session:
            outputs = session.run(case.inputs)
    except DelegateError:
        return "fails"
    error = max(map(error_of, outputs, case.reference_outputs()))
    return "right" if error <= TOLERANCES["fp32"] else "wrong"


def _is_rounded(warnings: Sequence[Finding]) -> bool:
    """The CPU rounds the input of a layer with int8 weights, where such a layer is left to it."""
    return any(warning.code == QUANTIZATION_ROUNDING.code for warning in warnings)


class Campaign:
    def __init__(self, engines: Sequence[Engine], keep: Path | None) -> None:
        self._engines, self._drift, self._keep = engines, engines[-1], keep
        self.tally: Counter[str] = Counter()
        self.causes: Counter[str] = Counter()
        self.search_runs: Counter[int] = Counter()
        self.reduced_sizes: Counter[int] = Counter()

    def try_graph(self, seed: int) -> None:
        case = drift_model(seed)
        file, samples = open_model(case.content), [Sample("drawn", case.inputs)]
        real = outcome(self._drift, case.content, case)
        checked = check_model(self._drift, file, samples, scope=BARE)
        report = checked.report
        findings = [found for found in report.findings if found.code != UNSUPPORTED.code]
        self.tally.update(["graphs", real])
        if _is_rounded(report.warnings):
            self.tally["put down to quantization"] += 1
        elif bool(findings) != (real != "right"):
            self._miss(seed, "wrong verdict", f"it is {real}")
        if not findings:
            self.tally["right, but warned of a pattern"] += any(w.pattern for w in report.warnings)
            return
        self.search_runs[report.search_runs] += 1
        for finding in findings:
            self.causes[finding.code] += 1
            if finding.code == MISMATCH.code:
                self._miss(seed, "unnamed", finding.message)
            try:
                reduction = reduce_model(self._drift, file, checked, finding)
            except GlfuseError as error:
                self._miss(seed, "not reduced", str(error))
                continue
            self.reduced_sizes[len(reduction.operators)] += 1
            if self._keep:
                write_folder(self._keep / f"{seed}-{finding.operator}", reduction.files)
        self._repair(seed, case)

    def _repair(self, seed: int, case: Case) -> None:
        try:
            repair = fix_model(self._engines, open_model(case.content), [Sample("", case.inputs)])
        except GlfuseError as error:
            self._miss(seed, "not repaired", str(error))
            return
        if (after := outcome(self._drift, repair.content, case)) == "right":
            self.tally["repaired"] += 1
            return
        left = [finding.code for finding in repair.unrepaired]
        if after == "wrong" and set(left) <= {UNSUPPORTED.code} and _is_rounded(repair.warnings):
            self.tally["repaired, but for quantization"] += 1
        else:
            self._miss(seed, "not repaired", f"{after}, {left}")

    def _miss(self, seed: int, kind: str, words: str) -> None:
        self.tally.update([kind, "misses"])
        print(f"seed {seed}: {kind}: {words}", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--graphs", type=int, default=1000)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--both", action="store_true", help="repair for the GL delegate too")
    parser.add_argument("--keep", type=Path, help="a folder for the reduced cases")
    arguments = parser.parse_args()
    engines = Request(engine="all" if arguments.both else "drift", timeout=60).engines()
    campaign = Campaign(engines, arguments.keep)
    for seed in range(arguments.first_seed, arguments.first_seed + arguments.graphs):
        campaign.try_graph(seed)
    for name in ("tally", "causes", "search_runs", "reduced_sizes"):
        print(name, json.dumps(dict(sorted(getattr(campaign, name).items()))))
    return min(campaign.tally["misses"], 1)


if __name__ == "__main__":
    sys.exit(main())
