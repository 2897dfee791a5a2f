"""Runs a model on an engine in a second process, while this one does other work.

A driver compiles shaders on one core, and on a first check that is most of the wait.
"""

import pickle
from collections.abc import Sequence
from concurrent.futures import Future
from functools import partial
from typing import Any

import numpy as np

from glfuse.base.background import Background
from glfuse.base.child import MODEL, Child, Message, serve
from glfuse.base.cores import has_spare_core
from glfuse.base.errors import DelegateError
from glfuse.engines.engine import Engine, Session
from glfuse.importers import ModelFile, open_model
from glfuse.ir.graph import Graph
from glfuse.ir.layout import Array

_SECONDS = 600
_FEWEST_OPERATORS = 64  # fewer compile in the time that a process takes to start


def is_worth_a_process(graph: Graph[Any]) -> bool:
    return len(list(graph)) >= _FEWEST_OPERATORS and has_spare_core()


class Apart:
    """For a .tflite model, on inputs that all have the same shapes."""

    def __init__(self, engine: Engine, file: ModelFile) -> None:
        self._child, self._background = Child(__name__, _SECONDS), Background()
        self._file = file
        self._opening = {"choices": np.frombuffer(pickle.dumps((engine, file.signature)), np.uint8)}
        self._has_failed = False

    def start(self, inputs: Sequence[Array]) -> Future[list[Array] | None]:
        """The outputs; or None if it fails, so that the caller runs it and meets the real error."""
        return self._background.submit(partial(self._run, inputs))

    def _run(self, inputs: Sequence[Array]) -> list[Array] | None:
        if self._has_failed:
            return None
        opening, self._opening = self._opening, {}
        arguments = {f"arg{position}": array for position, array in enumerate(inputs)}
        try:
            write_model = self._file.write_to if opening else None
            return list(self._child.ask(opening | arguments, write_model).values())
        except DelegateError:
            self._has_failed = True
            return None

    def close(self) -> None:
        self._background.stop(self._child.kill)
        self._child.close()


def main() -> None:
    session: Session | None = None

    def answer(request: Message) -> Message:
        nonlocal session
        inputs = [array for key, array in request.items() if key.startswith("arg")]
        if session is None:
            engine, signature = pickle.loads(request["choices"].tobytes())
            file = open_model(str(request[MODEL]), signature)
            session = engine.load(file, file.model([array.shape for array in inputs]))
        return {f"out{position}": array for position, array in enumerate(session.run(inputs))}

    serve(answer)
