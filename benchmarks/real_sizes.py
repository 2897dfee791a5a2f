"""Runs `glfuse fix` on three networks of real size, and asks the real delegate about each result.

python -m benchmarks.real_sizes [yolo_v8n vit_ti bert]
"""

import argparse
import json
import tempfile
from pathlib import Path

from benchmarks.differential import ask_real_delegate
from benchmarks.processes import GLFUSE, run_cold
from benchmarks.real_models import MODELS
from glfuse.engines.modes import make_plan
from glfuse.importers import open_model
from glfuse.importers.samples import load_samples
from glfuse.ir.options import PlanOptions
from glfuse.module.extraction import Extractor
from glfuse.module.writer import write_module
from glfuse.reference import evaluate
from glfuse.reference.compare import TOLERANCES, error_of
from glfuse.selftest.case import Case

COLUMNS = (
    *("model", "seconds", "peak MB", "million multiply-adds", "MB moved", "file MB"),
    "the real GL delegate, in fp32",
)


def verdict(original: bytes, fixed: bytes) -> str:
    """Against LiteRT's run of the original. The runner has no CPU, so it gets the GPU's part."""
    file, options = open_model(fixed), PlanOptions("delegate")
    model, inputs = file.operators(), load_samples(file, seed=1)[0].arrays
    wanted, part = Case(original, inputs).litert_outputs(), ""
    if on_cpu := make_plan(model, options).on_cpu:
        operators = [o for o in model.file_operators if o.origin not in on_cpu]
        cut = Extractor(file.module, model).extract(operators)
        if cut.outputs != list(model.graph.outputs):
            return "not run: a tail is on the CPU"
        values = evaluate(model.graph, inputs, keeps=cut.inputs)
        fixed, inputs = (
            write_module(cut.module),
            [tensor.from_values(values[tensor]) for tensor in cut.inputs],
        )
        part = f", after {len(on_cpu)} operators on the CPU"
    answer = ask_real_delegate(Case(fixed, inputs), options)
    if answer.error:
        return f"fails: {answer.error}"
    error = max(map(error_of, answer.outputs, wanted))
    word = "right" if error <= TOLERANCES["fp32"] else "wrong"
    return f"{word} (error {error:.1e}) in {len(answer.dispatches)} dispatches{part}"


def row_of(name: str) -> list[str]:
    with tempfile.TemporaryDirectory() as scratch:
        model, fixed = Path(scratch, f"{name}.tflite"), Path(scratch, "fixed.tflite")
        model.write_bytes(MODELS[name]())
        usage = run_cold([*GLFUSE, "fix", model, "--engine=all", "-o", fixed, "--json"])
        answer = json.loads(usage.output)
        cells = [name, f"{usage.seconds:.0f}", f"{usage.peak_bytes / 1e6:,.0f}"]
        if not answer.get("written"):
            return [*cells, "-", "-", "-", f"not run: {answer.get('error', 'nothing was written')}"]
        for key, digits in (("multiply_adds", 0), ("bytes_moved", 0), ("file_bytes", 1)):
            cells.append(" → ".join(f"{count / 1e6:,.{digits}f}" for count in answer[key]))
        return [*cells, verdict(model.read_bytes(), fixed.read_bytes())]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="*", help=f"of {', '.join(MODELS)}; by default all")
    names = parser.parse_args().models or list(MODELS)
    if unknown := set(names) - set(MODELS):
        parser.error(f"there is no model {min(unknown)!r}")
    print(f"| {' | '.join(COLUMNS)} |\n|---|{'--:|' * (len(COLUMNS) - 2)}---|")
    for name in names:
        print(f"| {' | '.join(row_of(name))} |", flush=True)


if __name__ == "__main__":
    main()
