"""Asks TFLite's real OpenCL back end, through a command that the caller supplies.

The command reads one JSON request a line, with the keys `model` and `inputs` (paths; the .npz has
`arg0`, `arg1`, ...), `precision`, and `outputs`, a path to which it writes `out0`, `out1`, ....
It answers each with a line of JSON: `status` is `gpu`, `partial` or `cpu`, or anything else if it
gave no outputs; `claimed` has the positions of the operators on the GPU; `kernels` has the name of
each kernel, with ` -> ` before each linked operation. It must plan as for a Mali.
"""

import json
import shlex
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from glfuse.ir.layout import Array
from glfuse.selftest.case import Case


@dataclass(frozen=True)
class Answer:
    status: str
    message: str
    claimed: list[int]
    links: list[int]  # for each kernel, the operations that are linked to it
    outputs: list[Array] | None


class Judge:
    def __init__(self, command: str) -> None:
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(shlex.split(command), stdin=pipe, stdout=pipe, text=True)

    def ask(self, case: Case, precision: str) -> Answer:
        with tempfile.TemporaryDirectory() as folder:
            model, inputs, outputs = (Path(folder, x) for x in ("m.tflite", "in.npz", "out.npz"))
            model.write_bytes(case.content)
            np.savez(inputs, **{f"arg{n}": x for n, x in enumerate(case.inputs)})
            paths = {"model": str(model), "inputs": str(inputs), "outputs": str(outputs)}
            print(
                json.dumps({**paths, "precision": precision}), file=self._process.stdin, flush=True
            )
            said, arrays = json.loads(self._process.stdout.readline()), None
            if said["status"] in ("gpu", "partial", "cpu"):
                with np.load(outputs) as stored:
                    arrays = [stored[f"out{n}"] for n in range(len(stored.files))]
        links = [kernel.count(" -> ") for kernel in said.get("kernels", ())]
        return Answer(
            said["status"], said.get("message", ""), said.get("claimed", []), links, arrays
        )

    def close(self) -> None:
        self._process.communicate()
