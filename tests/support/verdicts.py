"""Whether the real delegate is "right", is "wrong" or "fails" on the tests' models.

`python -m benchmarks.record` writes the records.
"""

import json
from pathlib import Path

import numpy as np

from glfuse.selftest.cases import CASES

_DATA = Path(__file__).parents[1] / "data"
OPERATORS, RANDOM = _DATA / "operator_verdicts.json", _DATA / "random_verdicts.json"
DEVICE_BY_SEED = {
    seed: ("generic", "amd", "mali", "adreno630")[seed // 2 % 4] for seed in range(24)
}


def recorded(path):
    return json.loads(path.read_text())


def operator_cases():
    """Those with float edges, since the real delegate's runner takes no others."""
    for name, build in CASES.items():
        graph = (case := build()).model().graph
        edges = *graph.inputs, *graph.outputs
        if graph.inputs and len(graph) and all(t.dtype == np.float32 and t.size for t in edges):
            yield name, case
