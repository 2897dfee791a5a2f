"""Converters for the STABLEHLO functions that a sort's comparator is made of."""

from functools import partial

from glfuse.importers import xla_functions
from glfuse.importers.tflite.reader import (
    CONVERTERS,
    Converter,
    Reader,
    require,
    require_one_dtype,
)
from glfuse.ir.tensor import Tensor

_TOTAL_ORDER = 2  # in the schema's comparison types
_DIRECTIONS = dict(enumerate(("EQ", "NE", "GE", "GT", "LE", "LT")))


def _function(opcode: str, reader: Reader) -> Tensor:
    require_one_dtype(*reader.inputs())
    return xla_functions.apply_opcode(reader, opcode, *reader.inputs())


def _compare(reader: Reader) -> Tensor:
    a, b, code = reader.input(0), reader.input(1), reader.option("comparisonDirection", 0)
    require_one_dtype(a, b)
    require(code in _DIRECTIONS, f"its direction {code} is unknown")
    is_total = reader.option("compareType", 0) == _TOTAL_ORDER
    return xla_functions.compare(reader, _DIRECTIONS[code], a, b, is_total)


def _convert(reader: Reader) -> Tensor:
    return reader.apply("cast", reader.input(), dtype=reader.declared[0].dtype)


def comparator_converters() -> dict[str, Converter]:
    """No sort is among them, so comparators cannot nest."""
    return {
        **{name: found for name, found in CONVERTERS.items() if name != "STABLEHLO_SORT"},
        **{
            f"STABLEHLO_{opcode.upper().replace('-', '_')}": partial(_function, opcode)
            for opcode in xla_functions.OPCODES
        },
        "STABLEHLO_COMPARE": _compare,
        "STABLEHLO_CONVERT": _convert,
        "STABLEHLO_SELECT": CONVERTERS["SELECT_V2"],
    }
