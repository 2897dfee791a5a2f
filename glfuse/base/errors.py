"""The errors that glfuse raises on purpose. Each carries the exit status of the command line."""

from collections.abc import Collection


class GlfuseError(Exception):
    """Base of every error whose message is meant for the user."""

    exit_status = 2


class InputError(GlfuseError, ValueError):
    """A model, an input or an option is not usable."""


class Unsupported(InputError):
    """An operator may be sound, but glfuse cannot compute it."""


class NotForEngine(InputError):
    """A model is of a kind that glfuse cannot hand to this engine."""


class ShaderError(InputError):
    """A shader did not compile. The message names its node and the offending line."""


class NoRoom(GlfuseError):
    """A temporary file cannot be written. No search may take that for a model's trouble."""


class DelegateError(GlfuseError):
    """An engine refuses a model, or fails on it. So does an emulation where the real one would."""

    exit_status = 1


class TimedOut(DelegateError):
    """An engine gave no answer in time."""


class NotDelegated(DelegateError):
    """An engine left all of a model to the CPU, so its outputs would prove nothing."""


class RepairError(GlfuseError):
    """A repair did not pass its verification."""

    exit_status = 1


class EngineUnavailable(GlfuseError):
    """An engine cannot run on this machine. The message says what to do."""

    exit_status = 3


class NoEvidence(EngineUnavailable):
    """An engine runs, but perhaps on the CPU. That is a broken installation, and never forecast."""


class BeyondThisMachine(EngineUnavailable):
    """A driver here is too slow or too small for a model. That says nothing of a phone."""


class GLError(EngineUnavailable):
    """There is no OpenGL 4.3 here, or it cannot run this program."""


class TooLargeForDriver(GLError, BeyondThisMachine):
    """A program needs more than the OpenGL driver allows."""


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise InputError(complaint)


def require_one_of(what: str, value: str, choices: Collection[str]) -> None:
    require(value in choices, f"{what} must be one of {', '.join(choices)}, not {value!r}")
