"""Runs small models on LiteRT's interpreter, in a child process."""

from collections.abc import Sequence

import numpy as np

from glfuse.base.idle_children import give_back, take_child
from glfuse.ir.layout import Array

PROCESS = "glfuse.module.interpreter_process"
SECONDS = 30  # for one operator


def run_alone(
    content: bytes, inputs: Sequence[Array] | None, seconds: float = SECONDS
) -> list[Array]:
    """The outputs; without `inputs` the model is only prepared. A refusal is a `DelegateError`."""
    request = {"signature": np.array("")}
    request |= {f"arg{position}": array for position, array in enumerate(inputs or ())}
    if inputs is None:
        request["only_prepare"] = np.array(True)
    child = take_child(PROCESS, seconds)
    try:
        return list(child.ask(request, lambda stream: stream.write(content)).values())
    finally:
        give_back(child)
