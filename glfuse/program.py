"""A model that is ready to run on OpenGL."""

import logging
import threading
from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
import numpy.typing as npt

from glfuse.base.errors import InputError
from glfuse.base.progress import Progress, silent
from glfuse.engines.engine import Engine, Session
from glfuse.importers import ModelFile
from glfuse.importers.arrays import fit_arrays, fit_shapes, input_keys
from glfuse.ir.layout import Array, Shape
from glfuse.ir.model import Model, Variable

_LOG = logging.getLogger("glfuse")


class Program:
    """What `glfuse.compile` returns. Call it with the inputs; it returns a list of the outputs.

    Inputs come in order, or under the names that the signature or the file gives them.
    A model with dynamic axes is compiled for the shapes that it is called with. One with
    variables keeps their values from call to call, until `reset`.
    """

    def __init__(
        self,
        file: ModelFile,
        engine: Engine,
        shapes: Sequence[Sequence[int]] | None = None,
        progress: Progress = silent,
    ) -> None:
        self._file, self._engine, self._progress = file, engine, progress
        self._loaded: tuple[list[Shape], Session, list[Variable]] | None = None
        self._state: dict[str, Array] = {}  # by name, once a run has changed it
        self._turn = threading.Lock()  # runs with state must follow one another
        self._logged: set[str] = set()
        self._is_closed = False
        if shapes or not any(file.reader.dynamic_axes):
            self._session(fit_shapes(file, shapes))

    def _session(self, shapes: list[Shape]) -> tuple[Session, list[Variable]]:
        if self._is_closed:
            raise InputError("this program has been closed")
        if (loaded := self._loaded) is None or loaded[0] != shapes:
            model, carried = self._file.model(shapes), list[Variable]()
            if isinstance(model, Model) and model.state:
                model, carried = model.with_state_as_edges()
            session = self._engine.load(self._file, model, self._progress)
            session.start()
            # The one that this replaces is released once no thread is running it.
            loaded = self._loaded = shapes, session, carried
        return loaded[1:]

    def __call__(self, /, *inputs: npt.ArrayLike, **named: npt.ArrayLike) -> list[Array]:
        arrays = fit_arrays(self._file, (*inputs, *self._in_order(named, len(inputs))))
        session, carried = self._session([array.shape for array in arrays])
        outputs = self._run_with_state(session, carried, arrays) if carried else session.run(arrays)
        for note in session.notes:
            if note not in self._logged:
                self._logged.add(note)
                _LOG.warning("glfuse: %s", note)
        return outputs

    def _in_order(self, named: Mapping[str, npt.ArrayLike], first: int) -> list[npt.ArrayLike]:
        try:
            keys = input_keys(self._file, named, first) if named else []
        except InputError as error:
            raise InputError(f"the call: {error}") from None
        if spare := [key for key in named if key not in keys]:
            raise InputError(f"the call gives {spare[0]!r}, which is no input or is given twice")
        return [named[key] for key in keys]

    def _run_with_state(
        self, session: Session, carried: list[Variable], arrays: list[Array]
    ) -> list[Array]:
        with self._turn:
            held = (self._state.get(variable.name, variable.initial) for variable in carried)
            results = session.run([*arrays, *map(np.asarray, held)])
            for variable, values in zip(carried, results[-len(carried) :], strict=True):
                self._state[variable.name] = variable.final.to_values(values)
        return results[: -len(carried)]

    def reset(self) -> None:
        """Give the model's variables their initial values again."""
        with self._turn:
            self._state.clear()

    def close(self) -> None:
        """Release the program's GL objects now, rather than when it is collected."""
        self._is_closed = True
        if self._loaded:
            self._loaded[1].close()

    def _repr_html_(self) -> str:
        from glfuse.views.notebook import plan_html  # slow to import, and seldom needed

        shapes = self._loaded[0] if self._loaded else fit_shapes(self._file, None)
        return plan_html(self._file, shapes, self._engine)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
