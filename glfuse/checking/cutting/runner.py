"""Runs the modules that a search makes, and counts the runs."""

from collections.abc import Sequence

from glfuse.base.files import Content
from glfuse.base.progress import Progress
from glfuse.base.text import counted
from glfuse.engines.engine import Engine, Session
from glfuse.importers import open_module
from glfuse.ir.layout import Array
from glfuse.module.module import Module


class Runner:
    """The last model stays loaded, since the next sample is likely to need the same."""

    def __init__(self, engine: Engine, progress: Progress) -> None:
        self.engine, self.runs, self._progress = engine, 0, progress
        self._loaded: tuple[Content, Session] | None = None

    def run(self, module: Module, inputs: Sequence[Array]) -> list[Array]:
        """A `DelegateError` if the engine fails; an `InputError` if the file is not for it."""
        file = open_module(module)
        model = file.operators()
        if self._loaded is None or self._loaded[0] != file.content:
            self.close()
            self._loaded = file.content, self.engine.load(file, model)
        self.runs += 1
        size = counted(len(model.file_operators), "operator")
        watched = self._progress([self._loaded[1]], f"placing the error: run {self.runs}, {size}")
        (outputs,) = [session.run(inputs) for session in watched]
        return outputs

    def close(self) -> None:
        if self._loaded:
            self._loaded[1].close()
            self._loaded = None
