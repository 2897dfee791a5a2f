"""A plan loaded on a context: a recorded list of GL calls that is replayed for each run."""

import time
import weakref
from collections.abc import Sequence
from contextlib import ExitStack, closing
from functools import partial
from itertools import chain

from glfuse.base.errors import InputError
from glfuse.base.progress import Progress, silent
from glfuse.ir.layout import Array
from glfuse.ir.plan import Dispatch, Plan
from glfuse.ir.tensor import Tensor
from glfuse.runtime import functions
from glfuse.runtime.buffers import Buffers
from glfuse.runtime.context import Context
from glfuse.runtime.control import control_step
from glfuse.runtime.launches import launch_of
from glfuse.runtime.loop_watch import recorded_with_watch
from glfuse.runtime.ranges import Step
from glfuse.runtime.relaying import LoadedRelays, NoRelays, RunsRelays

_BEFORE_HOST_ACCESS = functions.BUFFER_UPDATE_BARRIER  # it then reads, writes and clears buffers


class Executable:
    """With `keep_all`, no memory is reused, so every tensor can be read after a run.

    With `spares_memory`, a large plan holds only the weights of the dispatch that is running. The
    results are the same, but each run decodes and uploads all the weights again.
    """

    def __init__(
        self,
        context: Context,
        plan: Plan,
        keep_all: bool = False,
        progress: Progress = silent,
        spares_memory: bool = False,
    ) -> None:
        self.context, self.plan, self._spares_memory = context, plan, spares_memory
        self._cleanup = ExitStack()
        self._release = weakref.finalize(self, context.abandon, self._cleanup)
        self._release.atexit = False
        self._progress: Progress | None = progress
        self._relays: LoadedRelays | None = None
        self.notes: list[str] = []  # what it does otherwise than the plan says
        self._by_dispatch: list[list[Step]] | None = None
        try:
            with context.current():
                self.buffers = Buffers(context, plan, keep_all, spares_memory, self._cleanup)
                gapped = map(self.buffers.range_of, _not_wholly_written(plan))
                self._clearings = [place.clearing() for place in gapped]
                self._steps = self._load_relays(progress) or self._singly(progress)
                context.require_sound("load")
        except BaseException:
            self.close()
            raise

    def _load_relays(self, progress: Progress) -> list[list[Step]]:
        if not self.plan.relays:
            return []
        driver = self.context.driver
        try:
            if not isinstance(driver, RunsRelays):
                raise NoRelays.on(self.context)
            self._relays = driver.load_relays(
                self.context, self.plan, self.buffers, self._cleanup, progress
            )
        except NoRelays as reason:
            self._drop_relays(reason)
            return []
        return self._relays.steps

    def _drop_relays(self, reason: NoRelays) -> None:
        self._relays = None
        self.notes.append(f"each dispatch is launched alone, not in a relay, since {reason}")

    def _singly(self, progress: Progress = silent) -> list[list[Step]]:
        """A launch for each dispatch. A plan with relays compiles these only if they are needed."""
        if self._by_dispatch is None:
            self._by_dispatch = list(map(self._record, progress(self.plan.dispatches, "compiling")))
        return self._by_dispatch

    def _record(self, dispatch: Dispatch) -> list[Step]:
        if control := dispatch.control:
            load = partial(Executable, self.context, spares_memory=self._spares_memory)
            regions = [self._cleanup.enter_context(closing(load(plan))) for plan in control.plans]
            settle = partial(self.context.functions.memory_barrier, _BEFORE_HOST_ACCESS)
            return [settle, control_step(control.op, dispatch.shader, self.buffers, regions)]
        launch = launch_of(self.context, self.plan, self.buffers, dispatch)
        if dispatch.shader.kernel.has_unknown_loops:
            return recorded_with_watch(self.context, launch, self._cleanup)
        return launch.recorded(self.context, self._cleanup)

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        """Takes and returns the values of the graph's inputs and outputs."""
        with self.context.current():
            self.begin(inputs)
            # Drivers finish compiling on first use, so the first run is long work too.
            progress, self._progress = self._progress or silent, None
            for steps in progress(self._steps, "first run"):
                for step in steps:
                    step()
            self.context.functions.memory_barrier(_BEFORE_HOST_ACCESS)
            try:
                if self._relays:
                    self._relays.verify()
            except NoRelays as reason:
                self._drop_relays(reason)
                self._steps = self._singly()
                return self.run(inputs)
            return [self.buffers.read(tensor) for tensor in self.plan.graph.outputs]

    def execute(self) -> None:
        """Run on the inputs that the buffers hold, and leave the outputs there."""
        for step in chain(self._clearings, *self._steps):
            step()
        self.context.functions.memory_barrier(_BEFORE_HOST_ACCESS)

    def begin(self, inputs: Sequence[Array]) -> None:
        """Like `dispatch` and `buffers`, this is for a caller that has made the context current."""
        if not self._release.alive:
            raise InputError("this program has been closed")
        for clear in self._clearings:
            clear()
        for tensor, values in zip(self.plan.graph.inputs, inputs, strict=True):
            self.buffers.write(tensor, values)

    def dispatch(self, position: int) -> float:
        """Run one dispatch and wait for it; the seconds that it took."""
        steps, start = self._singly()[position], time.perf_counter()
        for step in steps:
            step()
        self.context.functions.memory_barrier(_BEFORE_HOST_ACCESS)
        self.context.gl.finish()
        seconds = time.perf_counter() - start
        self.context.require_sound("run")
        return seconds

    def time_dispatches(self, inputs: Sequence[Array]) -> list[float]:
        """The seconds of each dispatch in one run."""
        with self.context.current():
            self.begin(inputs)
            return [self.dispatch(position) for position in range(len(self.plan.dispatches))]

    def close(self) -> None:
        if self._release.detach() and not self.context.is_inherited:
            with self.context.current():
                self._cleanup.close()


def _not_wholly_written(plan: Plan) -> list[Tensor]:
    """Tensors that must start as zeros: those with gaps, and outputs that were fused away."""
    shaders = [dispatch.shader for dispatch in plan.dispatches]
    written = {*plan.graph.inputs, *(tensor for shader in shaders for tensor in shader.outputs)}
    gapped = [t for shader in shaders if shader.kernel.may_leave_gaps for t in shader.outputs]
    return gapped + [t for t in plan.graph.outputs if t not in written and t.data is None]
