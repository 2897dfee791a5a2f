"""One record for each fault. docs/internals/faults.md explains each; `rewriting` cures them."""

from collections.abc import Iterable

from glfuse.base.errors import require
from glfuse.faults import (
    axes,
    broadcasting,
    fusion,
    lanes,
    normalizing,
    operators,
    outputs,
    padding,
    precision,
    splitting,
    unexplained,
    unsupported,
    weighted,
)
from glfuse.ir.fault import Fault

_MODULES = (
    fusion,
    normalizing,
    splitting,
    broadcasting,
    padding,
    weighted,
    axes,
    operators,
    lanes,
    outputs,
    precision,
    unsupported,
    unexplained,
)
FAULTS = {
    record.code: record
    for module in _MODULES
    for record in vars(module).values()
    if isinstance(record, Fault)
}


ON_CPU = "cpu"  # `unsupported:cpu` stands for the operators that do not stop the engine


def require_codes(codes: Iterable[str]) -> set[str]:
    """Each is a code, and may go on with a colon and what narrows it down."""
    for word in sorted(given := set(codes)):
        code, colon, part = word.partition(":")
        known = ", ".join(sorted(FAULTS))
        require(code in FAULTS, f"there is no finding {code!r}; the codes are {known}")
        require(part or not colon, f"{word!r} lacks an operator's name or number after the colon")
        fits = part.lower() != ON_CPU or FAULTS[code] is unsupported.UNSUPPORTED
        require(fits, f"{word!r} names nothing: only `unsupported` leaves operators to the CPU")
    return given
