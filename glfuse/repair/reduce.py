"""Shrinks a failing model to the fewest operators that still show the same finding."""

import io
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2
import networkx as nx
import numpy as np

from glfuse.base.choices import DRIFT_ENGINE, EMULATED_ENGINES
from glfuse.base.errors import InputError
from glfuse.base.minimize import minimize
from glfuse.base.progress import Progress, silent
from glfuse.base.text import markdown_code, markdown_text
from glfuse.checking.check import Checked, check_model
from glfuse.checking.report import Finding
from glfuse.checking.scope import Scope
from glfuse.engines.engine import Engine
from glfuse.faults.unexplained import REFERENCE_MISMATCH
from glfuse.importers import ModelFile, open_module
from glfuse.importers.samples import Sample
from glfuse.ir.model import FileOperator, Model, graph_of
from glfuse.module.extraction import Extractor
from glfuse.module.module import Module
from glfuse.module.writer import write_module
from glfuse.reference import evaluate
from glfuse.reference.compare import Tolerance

_TEXTS = "report.md", "test_finding.py"
FILE_NAMES = "model.tflite", "inputs.npz", *_TEXTS

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
    undefined=jinja2.StrictUndefined,
    keep_trailing_newline=True,
)
_TEMPLATES.filters.update(repr=ascii, text=markdown_text, code=markdown_code)


@dataclass(frozen=True)
class Reduction:
    operators: tuple[FileOperator, ...]  # of the user's file
    files: dict[str, bytes]


def reduce_model(
    engine: Engine,
    file: ModelFile,
    whole: Checked,
    finding: Finding,
    tolerance: Tolerance = None,
    progress: Progress = silent,
) -> Reduction:
    model = file.operators(whole.sample.shapes)
    extractor, values = Extractor(file.module, model), evaluate(model.graph, whole.sample.arrays)
    known = {finding.code for finding in whole.report.findings}
    scope = Scope(asks_litert=finding.code == REFERENCE_MISMATCH.code)

    def attempt(kept: Sequence[FileOperator]) -> tuple[Module, Checked] | None:
        """The piece and its check, if it shows the finding and nothing that the cut caused."""
        cut = extractor.extract(kept)
        sample = Sample("inputs.npz", [tensor.from_values(values[tensor]) for tensor in cut.inputs])
        try:
            checked = check_model(engine, open_module(cut.module), [sample], tolerance, scope=scope)
        except InputError:
            return None
        codes = {found.code for found in checked.report.findings}
        return (cut.module, checked) if finding.code in codes <= known else None

    assert finding.operator is not None
    pattern = [
        operator for operator in model.file_operators if operator.origin.position in finding.pattern
    ]
    windows = [*filter(None, [pattern]), *_neighbourhoods(model, finding.operator)]
    for around in progress(windows, "reducing"):
        if attempt(around):
            kept = minimize(around, lambda part: bool(part and attempt(part)))[0]
            if result := attempt(kept):
                return Reduction(
                    tuple(kept), _files(engine, file, kept, *result, finding.code, tolerance)
                )
    raise InputError(f"{finding.code} does not show on the sample that fared worst; give only one")


def _neighbourhoods(model: Model, position: int) -> list[list[FileOperator]]:
    """The operators within ever more steps of one, and at last all of them."""
    operators = [operator for operator in model.file_operators if operator.parts]
    links: nx.Graph[object] = nx.Graph()
    written = {tensor for operator in model.file_operators for tensor in operator.outputs}
    for operator in model.file_operators:
        tensors = (
            t
            for t in (*operator.inputs, *operator.outputs)
            if t and (t.data is None or t in written)
        )
        links.add_edges_from((operator.origin.position, tensor) for tensor in tensors)
    steps = nx.single_source_shortest_path_length(links, position)
    radii = (0, 2, 4, 8, 16, 64)  # a step to an operator passes a tensor
    near = [[o for o in operators if steps.get(o.origin.position, np.inf) <= r] for r in radii]
    return list({len(group): group for group in (*near, operators)}.values())


def _files(
    engine: Engine,
    file: ModelFile,
    kept: list[FileOperator],
    module: Module,
    checked: Checked,
    code: str,
    tolerance: Tolerance,
) -> dict[str, bytes]:
    report, inputs = checked.report, io.BytesIO()
    arrays = {f"arg{i}": x for i, x in enumerate(checked.sample.arrays)}
    outputs = enumerate(graph_of(checked.model).outputs)
    right = {f"out{i}": t.from_values(checked.outcome.expected[t]) for i, t in outputs}
    np.savez(inputs, allow_pickle=False, **arrays, **right)
    values = {
        "source": Path(file.name).name,
        "operators": kept,
        "inputs": [tensor.describe() for tensor in graph_of(checked.model).inputs],
        "report": report,
        "is_emulated": report.engine in EMULATED_ENGINES,
        "is_drift": report.engine == DRIFT_ENGINE,
        "finding": next(found for found in report.findings if found.code == code),
        "error": max((row.fused for row in checked.outcome.rows if row.fails), default=None),
        "tolerance": tolerance,
        "choices": engine.choices,
        "command": _command(engine, tolerance),
    }
    texts = (_TEMPLATES.get_template(f"{name}.jinja").render(values).encode() for name in _TEXTS)
    return dict(zip(FILE_NAMES, (write_module(module), inputs.getvalue(), *texts), strict=True))


def _command(engine: Engine, tolerance: Tolerance) -> str:
    words = ["glfuse", "check", "model.tflite", "--inputs", "inputs.npz"]
    for name, value in engine.choices.items():
        words += f"--{name.replace('_', '-')}", value
    if isinstance(tolerance, float):
        words += "--tolerance", str(tolerance)
    return shlex.join(words)
