"""Emulates the TFLite GPU delegate's shader fusion on OpenGL, and checks its numbers.

The names in `__all__` and the command line are the public interface. Sub-packages are internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from glfuse.base.errors import (
    DelegateError,
    EngineUnavailable,
    GLError,
    GlfuseError,
    InputError,
    ShaderError,
)

if TYPE_CHECKING:
    from glfuse import random
    from glfuse.api import check, compile, fix
    from glfuse.checking.report import Finding, Report
    from glfuse.program import Program

__all__ = [
    "DelegateError",
    "EngineUnavailable",
    "Finding",
    "GLError",
    "GlfuseError",
    "InputError",
    "Program",
    "Report",
    "ShaderError",
    "check",
    "compile",
    "fix",
    "random",
]

# Imported on first use, so that `--help` and the pytest plugin cost nothing.
_HOMES = {
    "Finding": "checking.report",
    "Program": "program",
    "Report": "checking.report",
    "check": "api",
    "compile": "api",
    "fix": "api",
}


def __getattr__(name: str) -> Any:
    if name == "random":
        return import_module("glfuse.random")
    if name not in _HOMES:
        raise AttributeError(f"module 'glfuse' has no attribute {name!r}")
    return getattr(import_module(f"glfuse.{_HOMES[name]}"), name)
