"""A fault is a way in which an engine fails or errs; a hazard is a place where it could."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import Enum, IntEnum, auto

from glfuse.base.choices import CL_ENGINE, DRIFT_ENGINE, GL_ENGINE
from glfuse.ir.graph import Origin
from glfuse.ir.layout import Array
from glfuse.ir.model import FileOperator, Model
from glfuse.ir.tensor import Tensor, Values

ON_GL, ON_CL, ON_DRIFT = (GL_ENGINE,), (CL_ENGINE,), (DRIFT_ENGINE,)
ON_ALL = ON_GL + ON_CL + ON_DRIFT


class Detection(IntEnum):
    """The least work that shows a fault."""

    PLAN = auto()
    RUN = auto()
    FP16_RUN = auto()


@dataclass(frozen=True, eq=False)
class Fault:
    code: str
    summary: str
    remedy: str
    detection: Detection = Detection.PLAN
    engines: tuple[str, ...] = ON_GL  # that are known to have it; none, if it is no engine's own
    is_blocker: bool = False  # the engine lacks the operator in this form, so `fix` lowers it
    is_at_edge: bool = False  # it lies in how outputs are listed, and `fix` gives each its own
    # Whether the right values could set it off. If not, a repair that helps cures something else.
    can_strike: Callable[[FileOperator, Values], bool] = lambda operator, values: True
    is_rare: bool = False  # its pattern is an everyday one, so it counts only where it struck


class Effect(Enum):
    WRONG_NUMBERS = auto()  # on some inputs
    UNWRITTEN_OUTPUT = auto()  # every dispatch is right, but none writes all of an output
    BROKEN_MEMORY = auto()  # in the real engine; the emulation stays within its buffers
    WORST_CASE = auto()  # wrong numbers in the worst fp16 arithmetic that a GPU may use
    LEFT_TO_CPU = auto()
    NO_START = auto()  # the engine returns no numbers at all
    FAILED = auto()  # a real engine was seen to refuse, crash, hang or log an error


@dataclass(frozen=True)
class Hazard:
    fault: Fault
    origin: Origin
    tensor: Tensor
    message: str
    effect: Effect = Effect.WRONG_NUMBERS
    switch: str | None = None  # of the decision that brings it about
    sites: tuple[Origin, ...] = ()  # where a repair may go, if not just at `origin`
    excess: int = 0  # over a limit, so that a repair that only lessens it counts as progress
    spare_value: float = 0  # what lies in the spare lanes
    engine: str = GL_ENGINE  # whose way of going wrong it is
    pattern: tuple[Origin, ...] = ()  # the operators that show it on their own, where known
    readers: tuple[Origin, ...] = ()  # of `tensor` on the GPU, where the CPU may have others
    reason: str = ""  # why it keeps an operator off the GPU, in words that fit others like it
    would_stop: bool = False  # it is left to the CPU, and would stop the engine if it were not
    inputs: Sequence[Array] = field(default=(), repr=False, compare=False)  # that set it off

    @property
    def code(self) -> str:
        return self.fault.code

    @property
    def is_fatal(self) -> bool:
        return self.effect is Effect.NO_START

    @property
    def stops_for_lack(self) -> bool:
        """Whether the engine does not start because it lacks an operator."""
        return self.is_fatal and self.fault.is_blocker

    @property
    def is_certain(self) -> bool:
        """Whether it shows whatever the inputs are."""
        return self.effect in (Effect.NO_START, Effect.LEFT_TO_CPU)

    @property
    def is_predicted(self) -> bool:
        """Whether the real engine does something here that is not re-enacted."""
        return self.effect in (Effect.NO_START, Effect.BROKEN_MEMORY, Effect.WORST_CASE)

    @property
    def undoing_switch(self) -> str:
        """With this switched off, a plan does not have the hazard."""
        return self.switch or fault_switch(self.fault, self.origin)

    def can_strike(self, model: Model, values: Values) -> bool:
        operator = next((op for op in model.file_operators if op.origin == self.origin), None)
        return operator is None or self.fault.can_strike(operator, values)


def fault_switch(fault: Fault, origin: Origin) -> str:
    return f"{fault.code}:{origin.position}"
