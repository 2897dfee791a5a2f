"""Keeps one child of each kind for the next caller, since a start takes longer than most runs."""

import os
import sys
from collections.abc import Hashable, Mapping
from pathlib import Path
from weakref import WeakKeyDictionary

from glfuse.base.child import Child

_MOST_IDLE_BYTES = 300 << 20
_CHANGES_WITH_EACH_TEST = "PYTEST_CURRENT_TEST"

_idle: dict[tuple[int, str], Child] = {}  # by the parent too, since a fork must not share one
_made_with: WeakKeyDictionary[Child, tuple[tuple[int, str], Hashable]] = WeakKeyDictionary()


def take_child(
    module: str, seconds: float, environment: Mapping[str, str] = {}, packages: Path | None = None
) -> Child:
    variables = {**os.environ, **environment, _CHANGES_WITH_EACH_TEST: ""}
    making = (os.getpid(), module), (frozenset(variables.items()), packages, *sys.path)
    child = _idle.pop(making[0], None)
    if child is None or not child.is_alive or _made_with[child] != making:
        child = Child(module, seconds, environment, packages)
        _made_with[child] = making
    child.seconds = seconds
    return child


def give_back(child: Child) -> None:
    """One that has failed, or that holds much memory, is ended."""
    if child.is_alive and child.is_sound and child.resident_bytes < _MOST_IDLE_BYTES:
        _idle[_made_with[child][0]] = child
    else:
        child.close()
