"""Compares two versions of a model on the same inputs."""

from collections.abc import Iterator, Sequence

import numpy as np

from glfuse.base.progress import Progress, silent
from glfuse.base.text import counted, elided
from glfuse.checking.check import Checked, check_model
from glfuse.checking.scope import BARE
from glfuse.engines.engine import Engine
from glfuse.importers.samples import Signature
from glfuse.ir.fault import Effect
from glfuse.ir.layout import Array
from glfuse.ir.model import Model
from glfuse.reference.compare import DRIFT, Tolerance, error_of
from glfuse.regression.snapshot import Snapshot, differences

_MOST_NAMED = 5


def differences_of(
    engine: Engine,
    old: Sequence[Signature],
    new: Sequence[Signature],
    drift: Tolerance,
    progress: Progress = silent,
) -> list[str]:
    """Signatures are matched by name, unless each file has only one."""
    if not (old[1:] or new[1:]):
        return _first_difference(engine, old[0], new[0], drift, progress)
    before, after = ({side.file.signature_name: side for side in sides} for sides in (old, new))
    lines = [f"signature gone: {name}" for name in before if name not in after]
    lines += (f"new signature: {name}" for name in after if name not in before)
    for name in (name for name in before if name in after):
        if found := _first_difference(engine, before[name], after[name], drift, progress):
            lines += f"signature: {name}", *found
    return lines


def _first_difference(
    engine: Engine, old: Signature, new: Signature, drift: Tolerance, progress: Progress
) -> list[str]:
    """Of the old and the new file, on the first of their samples that shows one."""
    files = old.file, new.file
    for pair in zip(old.samples, new.samples, strict=False):
        before, after = (
            check_model(engine, file, [sample], progress=progress, scope=BARE)
            for file, sample in zip(files, pair, strict=True)
        )
        if found := _failures(before, after) or compare_versions(before, after, drift):
            return [f"inputs: {pair[0].description}", *found]
    return []


def _failures(old: Checked, new: Checked) -> list[str]:
    """A real engine that gives no outputs leaves nothing to compare."""
    return [
        f"the {age} model was not run: {hazard.message}"
        for age, checked in (("old", old), ("new", new))
        for hazard in checked.hazards
        if hazard.effect is Effect.FAILED and not checked.outcome.actual
    ]


def compare_versions(old: Checked, new: Checked, drift: Tolerance) -> list[str]:
    precision = new.report.precision
    lines = differences(Snapshot.of(old), Snapshot.of(new), drift, precision)
    return lines and [*lines, *_first_change(old, new), *_changed_constants(old, new)]


def _first_change(old: Checked, new: Checked) -> Iterator[str]:
    """Tensors are matched by name, and compared in the reference, where rounding plays no part."""
    before = {tensor.name: values for tensor, values in old.outcome.expected.items()}
    for node in new.model.graph if isinstance(new.model, Model) else new.model:
        was, now = before.get(node.output.name), new.outcome.expected.get(node.output)
        if was is None or now is None or node.output.index is None or was.shape != now.shape:
            continue
        if (error := error_of(now, was)) > DRIFT["fp32"]:
            name = elided(node.output.name)
            yield f"the first tensor to change is {name!r}, at {node.origins[0]}, by {error:.2g}"
            return


def _changed_constants(old: Checked, new: Checked) -> Iterator[str]:
    def constants(checked: Checked) -> dict[str, Array]:
        operators = checked.model.file_operators if isinstance(checked.model, Model) else ()
        read = (tensor for operator in operators if operator.parts for tensor in operator.inputs)
        return {tensor.name: tensor.data for tensor in read if tensor and tensor.data is not None}

    before = constants(old)
    changed = [
        repr(elided(name))
        for name, values in constants(new).items()
        if name in before and not np.array_equal(values, before[name], equal_nan=True)
    ]
    if changed:
        listing = ", ".join(changed[:_MOST_NAMED]) + (", ..." if changed[_MOST_NAMED:] else "")
        yield f"{counted(len(changed), 'constant')} changed: {listing}"
