"""What a reader must know of where a check's right values came from."""

from collections import defaultdict
from collections.abc import Iterator

from glfuse.checking.spread import HIDING
from glfuse.ir.model import AnyModel, Model

_MOST_NAMED = 4


def notes_on_reference(model: AnyModel) -> Iterator[str]:
    if not isinstance(model, Model):
        return
    by_reason = defaultdict(list)
    for origin, op in model.foreign:
        by_reason[op.values.why_stand_ins].append(str(origin))
    for why, origins in by_reason.items():
        rest = len(origins) - _MOST_NAMED
        names = ", ".join(origins[:_MOST_NAMED]) + (f" and {rest} more" if rest > 0 else "")
        if why is None:
            yield f"glfuse cannot compute {names}, so those values come from LiteRT's interpreter"
        else:
            yield (
                f"not run: {names}, since {why}. What follows was checked on seeded stand-ins, "
                "and the reference was not checked against LiteRT"
            )
    if any(isinstance(node.op, HIDING) for node in model.graph):
        yield "what follows a loop or a foreign operator was held to the tolerance alone"
    if model.state:
        yield "the model has state, and each sample was checked as a first run, from a fresh one"
