"""An axis stays dynamic only if the new model is seen to equal the old at other sizes of it."""

from collections.abc import Collection
from dataclasses import replace

from glfuse.base.errors import GlfuseError, InputError
from glfuse.base.progress import during
from glfuse.importers.samples import random_sample
from glfuse.ir.layout import Shape
from glfuse.ir.model import Model
from glfuse.module.axes import with_inferred_batches, with_open_axes
from glfuse.repair.draft import Draft
from glfuse.repair.verification import require_equal_on

_STILL_DYNAMIC = (
    "the dynamic axes stay so, and the results are the same at other sizes too, "
    "but the engines ran only the sizes used here"
)


def with_true_axes(old: Draft, new: Draft, is_lowered: bool) -> tuple[Draft, list[str]]:
    """The new model, with static axes where its changes need them, and notes that say which."""
    axes = {axis for dynamic in old.file.reader.dynamic_axes for axis in dynamic}
    if not axes or new.file is old.file:
        return new, []
    with during(old.job.progress, "verifying at other sizes"):
        if _resized(old, new, axes, is_lowered):
            return new, [_STILL_DYNAMIC]
        if 0 in axes and _resized(old, batched := _following_the_batch(old, new), axes, is_lowered):
            return batched, [_STILL_DYNAMIC]
        kept = {axis for axis in axes if len(axes) > 1 and _resized(old, new, {axis}, is_lowered)}
        resized = _resized(old, new, kept, is_lowered) if kept else []
    file = new.file.with_module(with_open_axes(new.file.module, new.model, resized))
    static = replace(new, file=file, model=file.operators(new.job.samples[0].shapes))
    inputs = zip(
        static.model.graph.inputs,
        old.file.reader.dynamic_axes,
        file.reader.dynamic_axes,
        strict=True,
    )
    notes = [
        f"the input {x.name!r} is now {[-1 if a in after else n for a, n in enumerate(x.shape)]}: "
        "the changes hold only for these sizes, so the file declares them static; "
        "--shape chooses others"
        for x, before, after in inputs
        if before != after
    ]
    return static, notes


def _following_the_batch(old: Draft, new: Draft) -> Draft:
    """Rules write each shape out. Those of the original are left as they are."""
    original = {operator.origin.position: operator for operator in old.model.file_operators}
    reshapes = [
        operator
        for operator, number in zip(new.model.file_operators, new.numbers, strict=True)
        if operator.origin.name == "RESHAPE" != original[number].origin.name
        and operator.parts
        and operator.outputs[0].rank
    ]
    file = new.file.with_module(with_inferred_batches(new.file.module, reshapes))
    return replace(new, file=file, model=file.operators(new.job.samples[0].shapes))


def _resized(old: Draft, new: Draft, axes: Collection[int], is_lowered: bool) -> list[Model]:
    """The new model at other sizes of these axes; nothing, unless it equals the old at all."""
    models = []
    sizes = [_grown(old, axes, 1, 1), _grown(old, axes, 2, 0)]
    if sum(map(bool, old.file.reader.dynamic_axes)) > 1:  # inputs need not grow together
        sizes.append([sizes[place % 2][place] for place in range(len(sizes[0]))])
        sizes.append([sizes[0][0], *old.job.samples[0].shapes[1:]])
    for shapes in sizes:
        try:
            sample = random_sample(old.file, shapes, 0, 1, seed=1)
            before = old.on(sample)
        except InputError:
            continue  # such as a size that the model's strides do not divide
        try:
            after = new.on(sample)
            require_equal_on(before, after, is_lowered)
        except GlfuseError:
            return []
        models.append(after.model)
    return models


def _grown(draft: Draft, axes: Collection[int], factor: int, step: int) -> list[Shape]:
    pairs = zip(draft.job.samples[0].shapes, draft.file.reader.dynamic_axes, strict=True)
    return [
        tuple(
            max(size * factor + step, factor + 1) if axis in axes and axis in dynamic else size
            for axis, size in enumerate(shape)
        )
        for shape, dynamic in pairs
    ]
