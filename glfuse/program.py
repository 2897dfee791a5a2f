"""A model that is ready to run on OpenGL."""

import logging
from collections.abc import Sequence
from typing import Self

import numpy.typing as npt

from glfuse.base.errors import InputError
from glfuse.base.progress import Progress, silent
from glfuse.engines.engine import Engine, Session
from glfuse.importers import ModelFile
from glfuse.importers.arrays import fit_arrays, fit_shapes
from glfuse.ir.layout import Array, Shape

_LOG = logging.getLogger("glfuse")


class Program:
    """What `glfuse.compile` returns. Call it with the inputs; it returns a list of the outputs.

    A model with dynamic axes is compiled for the shapes that it is called with.
    """

    def __init__(
        self,
        file: ModelFile,
        engine: Engine,
        shapes: Sequence[Sequence[int]] | None = None,
        progress: Progress = silent,
    ) -> None:
        self._file, self._engine, self._progress = file, engine, progress
        self._loaded: tuple[list[Shape], Session] | None = None
        self._logged: set[str] = set()
        self._is_closed = False
        if shapes or not any(file.reader.dynamic_axes):
            self._session(fit_shapes(file, shapes))

    def _session(self, shapes: list[Shape]) -> Session:
        if self._is_closed:
            raise InputError("this program has been closed")
        if (loaded := self._loaded) is None or loaded[0] != shapes:
            session = self._engine.load(self._file, self._file.model(shapes), self._progress)
            session.start()
            # The one that this replaces is released once no thread is running it.
            loaded = self._loaded = shapes, session
        return loaded[1]

    def __call__(self, *inputs: npt.ArrayLike) -> list[Array]:
        arrays = fit_arrays(self._file, inputs)
        session = self._session([array.shape for array in arrays])
        outputs = session.run(arrays)
        for note in session.notes:
            if note not in self._logged:
                self._logged.add(note)
                _LOG.warning("glfuse: %s", note)
        return outputs

    def close(self) -> None:
        """Release the program's GL objects now, rather than when it is collected."""
        self._is_closed = True
        if self._loaded:
            self._loaded[1].close()

    def _repr_html_(self) -> str:
        from glfuse.views.notebook import plan_html  # slow to import, and seldom needed

        shapes = self._loaded[0] if self._loaded else fit_shapes(self._file, None)
        return plan_html(self._file, shapes, self._engine.options)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
