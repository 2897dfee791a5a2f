"""One record for each fault, beside its repair. docs/faults.md explains each."""

from collections.abc import Iterable

from glfuse.base.errors import InputError
from glfuse.faults import (
    axes,
    broadcasting,
    fusion,
    lanes,
    operators,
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
    splitting,
    broadcasting,
    padding,
    weighted,
    axes,
    operators,
    lanes,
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


def require_codes(codes: Iterable[str]) -> set[str]:
    if unknown := (given := set(codes)) - FAULTS.keys():
        known = ", ".join(sorted(FAULTS))
        raise InputError(f"there is no finding {min(unknown)!r}; the codes are {known}")
    return given
