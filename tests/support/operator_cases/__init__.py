"""Tiny seeded models of one operator each, named OPERATOR-variant.

`CASES[name]()` builds one. An operator's first case, OPERATOR-plain, is its simplest use.
"""

from tests.support.case import Case
from tests.support.operator_cases import (  # noqa: F401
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
from tests.support.operator_cases.mediapipe import CUSTOM_OPERATORS
from tests.support.operator_cases.table import CASES, operator_of

__all__ = ["CASES", "CUSTOM_OPERATORS", "Case", "operator_of"]
