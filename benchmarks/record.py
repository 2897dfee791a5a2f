"""Records the real delegate's answers that the tests hold the emulation to.

Run it as `python -m benchmarks.record`.
"""

import json
import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from benchmarks.differential import ask_real_delegate
from glfuse.base.files import replacing
from glfuse.ir.layout import Array
from glfuse.ir.options import PlanOptions
from glfuse.reference.compare import TOLERANCES, largest_magnitude
from glfuse.selftest.case import Case
from tests.support import blockers, quirks, verdicts
from tests.support.random_models import any_model

_DECLINED = r"^(?!ERROR|INFO|WARNING)([A-Z_0-9]+): "
_OF_THE_RUNNER = (
    *("Buffer is not initialized", "Index is out of range"),
    *("Missing input in converter", "output data size does not match"),
)


def answer_to(quirk: quirks.Quirk) -> dict[str, object] | None:
    answer = ask_real_delegate(quirk.case(), quirk.options)
    outputs = [[float(str(value)) for value in x.ravel()] for x in answer.outputs]
    return None if answer.error else {"dispatches": answer.dispatches, "outputs": outputs}


def split_of(case: Case) -> dict[str, object]:
    """With no CPU to fall back to, the runner itself fails on a split, but in other words."""
    answer = ask_real_delegate(case, PlanOptions("delegate"))
    if "dynamic-sized" in answer.log:
        return {"starts": False}
    logged = re.search(r"(\w+) operations will run on the GPU", answer.log)
    return {
        "starts": not answer.error or any(words in answer.error for words in _OF_THE_RUNNER),
        "declined": sorted(set(re.findall(_DECLINED, answer.log, re.MULTILINE))),
        "on_gpu": logged and int(logged[1].replace("No", "0")),
    }


def verdict(case: Case, device: str = "generic") -> str:
    """What the real delegate does with a model, judged by a real CPU and not by glfuse."""
    options = PlanOptions("delegate", device)
    answer = ask_real_delegate(case, options)
    if answer.error:
        return "fails"

    def is_returned(right: Array) -> bool:
        """In any place, since the delegate may change the order of the outputs."""
        alike = (x.reshape(right.shape) for x in answer.outputs if x.size == right.size)
        allowed = TOLERANCES["fp32"] * largest_magnitude(right)
        return any(np.allclose(np.float64(x), right, 0, allowed, equal_nan=True) for x in alike)

    on_cpu = ask_real_delegate(case, options, backend="cpu").outputs or case.litert_outputs()
    return "right" if all(map(is_returned, on_cpu)) else "wrong"


def write(path: Path, entries: Mapping[str, object]) -> None:
    lines = (f"{json.dumps(name)}: {json.dumps(entry)}" for name, entry in entries.items())
    with replacing(path) as file:
        file.write(("{\n" + ",\n".join(lines) + "\n}\n").encode())


def main() -> None:
    write(quirks.RECORD, {name: answer_to(quirk) for name, quirk in quirks.QUIRKS.items()})
    write(blockers.RECORD, {name: split_of(build()) for name, build in blockers.BLOCKERS.items()})
    write(verdicts.OPERATORS, {name: verdict(case) for name, case in verdicts.operator_cases()})
    seeds = verdicts.DEVICE_BY_SEED.items()
    write(verdicts.RANDOM, {str(seed): verdict(any_model(seed), device) for seed, device in seeds})


if __name__ == "__main__":
    main()
