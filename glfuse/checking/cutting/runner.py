"""Runs the modules that a search makes, and counts the runs."""

from collections.abc import Sequence
from dataclasses import replace

from glfuse.base.files import Content
from glfuse.base.progress import Progress, during
from glfuse.base.scratch import scratch_folder
from glfuse.base.text import counted
from glfuse.engines.engine import Engine, Session
from glfuse.importers import ModelFile, open_model, open_module
from glfuse.ir.layout import Array
from glfuse.module.module import Module
from glfuse.module.writer import is_heavy, write_module_to


def file_of(module: Module) -> ModelFile:
    """A large one is written to disk and mapped, so its weights need not be in memory twice."""
    if not is_heavy(module):
        return open_module(module)
    with scratch_folder() as folder:
        with (path := folder / "model.tflite").open("wb") as stream:
            write_module_to(stream, module)
        return replace(open_model(path), name="the model", path=None)


class Runner:
    """A small model stays loaded, since the next sample is likely to need the same."""

    def __init__(self, engine: Engine, progress: Progress) -> None:
        self.engine, self.runs, self._progress = engine, 0, progress
        self._loaded: tuple[Content, Session] | None = None

    def run(self, module: Module, inputs: Sequence[Array]) -> list[Array]:
        """A `DelegateError` if the engine fails; an `InputError` if the file is not for it."""
        return self.run_file(open_module(module), inputs)

    def run_file(self, file: ModelFile, inputs: Sequence[Array]) -> list[Array]:
        model = file.operators()
        size = counted(len(model.file_operators), "operator")
        self.runs += 1
        with during(self._progress, f"placing the error: run {self.runs}, {size}"):
            if is_heavy(file.module):
                self.close()
                with self.engine.load(file, model) as session:
                    return session.run(inputs)
            if self._loaded is None or self._loaded[0] != file.content:
                self.close()
                written = replace(file, stored=file.content)
                self._loaded = file.content, self.engine.load(written, model)
            return self._loaded[1].run(inputs)

    def close(self) -> None:
        if self._loaded:
            self._loaded[1].close()
            self._loaded = None
