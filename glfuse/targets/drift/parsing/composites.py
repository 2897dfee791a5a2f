"""The composites of PyTorch's exporter for which ML Drift has kernels of its own."""

from typing import Any

from flatbuffers import flexbuffers

from glfuse.faults.operators import COMPOSITE_CRASH
from glfuse.ir.fault import Effect
from glfuse.ir.model import FileOperator
from glfuse.targets.planner.operations import Attention
from glfuse.targets.planner.parsing.context import ParseContext, Parsers

PARSERS = parses = Parsers()

_ATTENTION = "odml.scaled_dot_product_attention"
_NORMALIZATIONS = {"odml.group_norm": "group_normalization", "odml.rms_norm": "rms_normalization"}
COMPOSITES = {_ATTENTION, *_NORMALIZATIONS}


def composite_name(operator: FileOperator) -> str:
    name = operator.options.name or b""
    return name if isinstance(name, str) else name.decode(errors="replace")


@parses("STABLEHLO_COMPOSITE")
def _composite(context: ParseContext) -> None:
    name = composite_name(context.operator)
    if name == _ATTENTION:
        context.emit("attention", Attention("scale" in _attributes(context)), context.operands())
    else:
        context.emit(_NORMALIZATIONS[name], None, [context.operand(0)])
    context.hazard(COMPOSITE_CRASH, f"is the composite {name}, which crashes it", Effect.FAILED)


def _attributes(context: ParseContext) -> Any:
    try:
        return dict(flexbuffers.Loads(bytes(context.option("compositeAttributes"))))
    except (LookupError, TypeError, ValueError):  # the importer needs none, so it has not looked
        return {}
