"""The composites of PyTorch's exporter for which ML Drift has kernels of its own."""

from typing import Any

from flatbuffers import flexbuffers

from glfuse.ir.model import FileOperator
from glfuse.targets.drift.operations import Attention
from glfuse.targets.drift.parsing.site import Site, parses

_ATTENTION = "odml.scaled_dot_product_attention"
_NORMALIZATIONS = {"odml.group_norm": "group_normalization", "odml.rms_norm": "rms_normalization"}
COMPOSITES = {_ATTENTION, *_NORMALIZATIONS}


def composite_name(operator: FileOperator) -> str:
    name = operator.options.name or b""
    return name if isinstance(name, str) else name.decode(errors="replace")


@parses("STABLEHLO_COMPOSITE")
def _composite(site: Site) -> None:
    name = composite_name(site.operator)
    if name == _ATTENTION:
        site.emit("attention", Attention("scale" in _attributes(site)), site.operands())
    else:
        site.emit(_NORMALIZATIONS[name], None, [site.operand(0)])


def _attributes(site: Site) -> Any:
    try:
        return dict(flexbuffers.Loads(bytes(site.option("compositeAttributes"))))
    except (IndexError, TypeError, ValueError):  # the importer needs none, so it has not looked
        return {}
