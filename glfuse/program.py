"""A model that is ready to run on OpenGL."""

from collections.abc import Sequence
from typing import Self

import numpy.typing as npt

from glfuse.base.errors import InputError
from glfuse.base.progress import Progress, silent
from glfuse.engines.modes import make_plan
from glfuse.importers import ModelFile
from glfuse.importers.arrays import fit_arrays, fit_shapes
from glfuse.ir.layout import Array, Shape
from glfuse.ir.options import PlanOptions
from glfuse.native.tiling.cache import target_for
from glfuse.runtime.context import open_context
from glfuse.runtime.edges import require_runnable, resized, stored_inputs
from glfuse.runtime.executable import Executable


class Program:
    """What `glfuse.compile` returns. Call it with the inputs; it returns a list of the outputs.

    A model with dynamic axes is compiled for the shapes that it is called with.
    """

    def __init__(
        self,
        file: ModelFile,
        options: PlanOptions,
        shapes: Sequence[Sequence[int]] | None = None,
        backend: str | None = None,
        progress: Progress = silent,
    ) -> None:
        self._file, self._options, self._backend, self._progress = file, options, backend, progress
        self._loaded: tuple[list[Shape], Executable] | None = None
        self._is_closed = False
        if shapes or not any(file.reader.dynamic_axes):
            self._executable(fit_shapes(file, shapes))

    def _executable(self, shapes: list[Shape]) -> Executable:
        if self._is_closed:
            raise InputError("this program has been closed")
        if (loaded := self._loaded) is None or loaded[0] != shapes:
            model, context = self._file.model(shapes), open_context(self._backend)
            plan = make_plan(model, self._options, target_for(context.renderer))
            require_runnable(plan)
            # The one that this replaces is released once no thread is running it.
            loaded = self._loaded = shapes, Executable(context, plan, progress=self._progress)
        return loaded[1]

    def __call__(self, *inputs: npt.ArrayLike) -> list[Array]:
        arrays = fit_arrays(self._file, inputs)
        executable = self._executable([array.shape for array in arrays])
        plan = executable.plan
        results = executable.run(stored_inputs(plan, arrays))
        return [t.from_values(resized(x, t)) for t, x in zip(plan.outputs, results, strict=True)]

    def close(self) -> None:
        """Release the program's GL objects now, rather than when it is collected."""
        self._is_closed = True
        if self._loaded:
            self._loaded[1].close()

    def _repr_html_(self) -> str:
        from glfuse.views.notebook import plan_html  # slow to import, and seldom needed

        shapes = self._loaded[0] if self._loaded else fit_shapes(self._file, None)
        return plan_html(self._file, shapes, self._options)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
