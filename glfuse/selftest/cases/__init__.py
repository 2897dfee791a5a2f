"""Tiny seeded models of one operator each, named OPERATOR-variant.

`CASES[name]()` builds one. An operator's first case, OPERATOR-plain, is its simplest use.
"""

from glfuse.selftest.case import Case
from glfuse.selftest.cases import (  # noqa: F401
    arithmetic,
    control,
    mediapipe,
    movement,
    quantized,
    recurrent,
    selection,
    spectral,
    unusual_weights,
    windows,
)
from glfuse.selftest.cases.mediapipe import CUSTOM_OPERATORS
from glfuse.selftest.cases.table import CASES, operator_of

__all__ = ["CASES", "CUSTOM_OPERATORS", "Case", "operator_of"]
