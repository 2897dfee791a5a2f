"""Finds the operators behind ML Drift's log, which gives only their kinds and the reasons."""

from collections.abc import Callable, Hashable

from glfuse.engines.drift.log import Split
from glfuse.ir.graph import Origin
from glfuse.ir.model import FileOperator, Model


def declined_operators(
    model: Model, split: Split, reasons_alone: Callable[[FileOperator], list[tuple[str, str]]]
) -> dict[Origin, str]:
    """Where a model has several operators of a kind, the engine is asked about each alone."""
    declined: dict[Origin, str] = {}
    # It also lists, with no reason, each DEQUANTIZE of half floats that it then folds.
    for name in dict.fromkeys(name for name, reason in split.reasons if reason):
        logged = "; ".join(reason for kind, reason in split.reasons if kind == name)
        alike = [operator for operator in model.file_operators if operator.origin.name == name]
        answers: dict[Hashable, str] = {}
        found = {}
        for operator in alike if alike[1:] else ():
            if (key := _kind(operator)) not in answers:
                answers[key] = "; ".join(
                    why for kind, why in reasons_alone(operator) if kind == name
                )
            if answers[key]:
                found[operator.origin] = answers[key]
        if alike and not found:
            which = f" (it is one of the {len(alike)} of this kind)" if alike[1:] else ""
            found[alike[0].origin] = logged + which
        declined |= found
    return declined


def _kind(operator: FileOperator) -> Hashable:
    """All that the engine could go by."""
    tensors = [tensor for tensor in (*operator.inputs, *operator.outputs) if tensor]
    types = tuple((t.describe(), t.data is None, bool(t.quantization)) for t in tensors)
    indices = tuple(t.data.tobytes() for t in tensors if t.data is not None and t.dtype.kind == "i")
    options = getattr(operator.options, "__dict__", operator.options)
    return operator.version, repr(options), types, indices
