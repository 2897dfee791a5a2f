"""An engine is anything that runs a model. The rest of glfuse knows them only through this."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np

from glfuse.base.errors import DelegateError, EngineUnavailable, NotForEngine
from glfuse.base.progress import Progress, silent
from glfuse.engines.partition import Partition
from glfuse.importers import ModelFile, open_module
from glfuse.ir.fault import Hazard
from glfuse.ir.graph import Origin
from glfuse.ir.layout import Array
from glfuse.ir.model import AnyModel, Model
from glfuse.ir.options import PlanOptions
from glfuse.ir.plan import Plan
from glfuse.ir.tensor import Values
from glfuse.reference.halves import Halves
from glfuse.targets.halves import all_in_halves, halves_of

if TYPE_CHECKING:
    from glfuse.engines.inspector import Inspector


@dataclass(frozen=True)
class Profile:
    dispatch_seconds: list[float]  # the median of each, when the host waits for every one
    activation_bytes: int
    peak_live_bytes: int  # of the largest set of tensors alive at once


class Session(ABC):
    """One model on one engine. An engine must supply `run`; the rest is what it may offer."""

    title = ""  # where the engine's own would mislead
    renderer = ""  # what does the arithmetic
    runs_whole = True  # false if `run` would refuse
    starts_afresh = True  # each run of a model with state is a first one, whatever that costs
    why_not_run: str | None = None  # set where only the engine's plan is at hand
    plan: Plan | None = None
    inspector: "Inspector | None" = None

    @property
    def hazards(self) -> Sequence[Hazard]:
        """What the engine itself says of the model."""
        return ()

    @property
    def on_cpu(self) -> Collection[Origin]:
        return ()

    @property
    def partition(self) -> Partition:
        """Some engines know this only once they have been started."""
        return Partition(starts=True, on_gpu=None, on_cpu=None)

    @property
    def starts(self) -> bool:
        return self.partition.starts

    @property
    def is_running(self) -> bool:
        """Whether a run that was begun ahead is still under way."""
        return False

    def start(self) -> None:  # noqa: B027
        """Do now what the first run would have to do first."""

    @abstractmethod
    def run(self, inputs: Sequence[Array]) -> list[Array]:
        """Takes and returns arrays in the file's own types. A refusal is a `DelegateError`."""

    def tensors(self, inputs: Sequence[Array]) -> Values:
        """The values of those tensors inside the model that the engine hands out."""
        return {}

    def profile(self, inputs: Sequence[Array], runs: int) -> Profile | None:
        return None

    @property
    def notes(self) -> Sequence[str]:
        """What it has done otherwise than a user would assume."""
        return ()

    def unload(self) -> None:  # noqa: B027
        """Give back the memory of its tensors, at the cost of loading again for a next run."""

    def close(self) -> None:  # noqa: B027
        """Release what it holds."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


@dataclass(frozen=True)
class Engine(ABC):
    options: PlanOptions

    runs_other_models: ClassVar[bool] = True  # such as cuts of the one under test
    has_precisions: ClassVar[bool] = True  # if not, a precision only sets the tolerance
    runs_its_plan: ClassVar[bool] = True  # if not, its plan is a forecast, and has no switches

    @property
    @abstractmethod
    def name(self) -> str:
        """As the `engine` of a report."""

    @property
    @abstractmethod
    def title(self) -> str:
        """In a sentence."""

    @property
    def choices(self) -> dict[str, str]:
        """The keywords of `glfuse.check` that choose it."""
        return {"engine": self.name, "precision": self.options.precision}

    @property
    def is_on_phones(self) -> bool:
        """Whether applications run it, and so get fp16 unless they ask otherwise."""
        return False

    @property
    def is_last_resort(self) -> bool:
        """Whether phones take it only where they have no other."""
        return False

    @property
    def has_mixed_precision(self) -> bool:
        """Whether an application can ask for halves whose sums are kept in floats."""
        return False

    @property
    def stand_ins(self) -> Sequence["Engine"]:
        """Engines that could have given its outputs, for one that runs no other models."""
        return ()

    @abstractmethod
    def load(self, file: ModelFile, model: AnyModel, progress: Progress = silent) -> Session:
        """`model` is the file's, imported for the shapes that it will be run with."""

    def run_ahead(self, file: ModelFile, model: Model, inputs: Sequence[Array]) -> None:  # noqa: B027
        """It may begin the first run of the next session of this model, in another process."""

    def self_test(self) -> str:
        """Runs a model of one operator, and returns the renderer; or else `EngineUnavailable`."""
        from glfuse.module.standalone import trivial_module  # the schema is slow to import

        file = open_module(trivial_module())
        model = file.operators()
        given = np.arange(16, dtype=np.float32).reshape(model.graph.inputs[0].shape)
        try:
            with self.load(file, model) as session:
                (result,), renderer = session.run([given]), session.renderer
        except DelegateError as failure:
            raise EngineUnavailable(f"{self.title} cannot even copy a tensor: {failure}") from None
        if not np.allclose(result, given, rtol=0.01):
            raise EngineUnavailable(f"{self.title} copies a tensor wrongly on {renderer}")
        return renderer

    def unfused(self) -> "Engine | None":
        """The same kernels without fusion, where there is such a thing."""
        return None

    def plan(self, model: Model) -> Plan | None:
        """Without running anything, where glfuse knows how the engine plans."""
        return None

    def halves(self, model: Model, session: Session) -> Halves:
        """What it holds in half floats, in fp16."""
        if (plan := session.plan or self.plan(model)) is None:
            return all_in_halves(model)
        return halves_of(model, plan, self.options, session.on_cpu)

    def predict(self, model: Model) -> list[Hazard]:
        """Where faults that it may have could strike."""
        return list(plan.trace.hazards) if (plan := self.plan(model)) else []

    def close(self) -> None:  # noqa: B027
        """Give up any process that it keeps between sessions."""

    def at(self, precision: str) -> Self:
        return replace(self, options=replace(self.options, precision=precision))


def require_tflite(engine: Engine, model: AnyModel) -> Model:
    if not isinstance(model, Model) or not model.is_tflite:
        raise NotForEngine(f"{engine.title} runs only .tflite models")
    if why := model.why_stand_ins:
        raise NotForEngine(f"{engine.title} cannot be compared with the reference, since {why}")
    return model
