"""Whether a rewritten model still computes what the user's does."""

from collections.abc import Iterable

from glfuse.base.errors import DelegateError, NotForEngine, RepairError
from glfuse.base.progress import during
from glfuse.engines.cpu import CpuEngine
from glfuse.ir.layout import Array
from glfuse.reference.compare import error_of
from glfuse.repair.draft import Draft

_EQUIVALENT = 1e-5  # of an output's range; a repair reorders a sum at most
_CPU_TOLERANCE = 1e-4  # the interpreter sums in float32


def _gap(
    draft: Draft, actual: Iterable[Array], expected: Iterable[Array], tolerance: float
) -> float:
    """The largest error between two sets of outputs that are to be held to `tolerance`."""
    triples = zip(actual, expected, draft.model.graph.outputs, strict=True)
    return max(
        error_of(a, b, t, floor=draft.expectation.floor(t, tolerance)) for a, b, t in triples
    )


def is_equivalent(new: Draft, old: Draft) -> bool:
    return _gap(old, new.outputs, old.outputs, _EQUIVALENT) <= _EQUIVALENT


def verified(original: Draft, draft: Draft) -> tuple[str, float]:
    """Where the two models were compared on the CPU, and how far apart they are there."""
    cpu, job = CpuEngine(), original.job

    def interpreted(version: Draft) -> list[Array]:
        with (
            during(job.progress, f"running {cpu.title}"),
            cpu.load(version.file, version.model) as session,
        ):
            pairs = zip(
                original.model.graph.outputs, session.run(job.samples[0].arrays), strict=True
            )
        return [tensor.to_values(array) for tensor, array in pairs]

    try:
        before = interpreted(original)
    except (DelegateError, NotForEngine):
        return "the reference", _gap(original, draft.outputs, original.outputs, _EQUIVALENT)
    try:
        after = before if draft.file is original.file else interpreted(draft)
    except DelegateError as failure:
        message = f"LiteRT refuses the repaired model, so nothing is written: {failure}"
        raise RepairError(message) from None
    if (error := _gap(original, after, before, _CPU_TOLERANCE)) > _CPU_TOLERANCE:
        message = f"the repaired model is off by {error:.2g} on the CPU, so nothing is written"
        raise RepairError(message)
    return cpu.title, error
