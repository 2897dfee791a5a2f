"""Whether the real delegate is "right", is "wrong" or "fails" on the tests' models.

`python -m benchmarks.record` writes the records.
"""

import json
from pathlib import Path

_DATA = Path(__file__).parents[1] / "data"
OPERATORS, RANDOM = _DATA / "operator_verdicts.json", _DATA / "random_verdicts.json"
DEVICE_BY_SEED = {
    seed: ("generic", "amd", "mali", "adreno630")[seed // 2 % 4] for seed in range(24)
}


def recorded(path):
    return json.loads(path.read_text())
