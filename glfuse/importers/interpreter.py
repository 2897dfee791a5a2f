"""Runs small models on LiteRT's interpreter, in one child process that all imports share."""

import os
import threading
from collections.abc import Sequence

import numpy as np

from glfuse.base.child import Child
from glfuse.ir.layout import Array

PROCESS = "glfuse.importers.interpreter_process"
SECONDS = 30  # for one operator

_lock = threading.Lock()
_children: dict[int, Child] = {}  # by the parent, since a fork must not share its parent's


def run_alone(
    content: bytes, inputs: Sequence[Array] | None, seconds: float = SECONDS
) -> list[Array]:
    """The outputs; without `inputs` the model is only prepared. A refusal is a `DelegateError`."""
    request = {"model": np.frombuffer(content, np.uint8), "signature": np.array("")}
    request |= {f"arg{position}": array for position, array in enumerate(inputs or ())}
    if inputs is None:
        request["only_prepare"] = np.array(True)
    with _lock:
        child = _children.get(os.getpid())
        if child is None or not child.is_alive:
            child = _children[os.getpid()] = Child(PROCESS, SECONDS)
        try:
            return list(child.ask(request, seconds).values())
        except KeyboardInterrupt:
            child.close()  # its answer would be taken for that of the next request
            raise
