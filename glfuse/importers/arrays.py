"""Fits the arrays that a caller gives to a model's inputs, or says how they differ."""

from collections.abc import Collection, Sequence
from itertools import combinations

import numpy as np
import numpy.typing as npt

from glfuse.base.errors import InputError
from glfuse.base.text import counted
from glfuse.importers import ModelFile
from glfuse.ir.layout import Array, Shape
from glfuse.ir.tensor import Tensor, is_float, require_size


def fit_arrays(file: ModelFile, arrays: Sequence[npt.ArrayLike]) -> list[Array]:
    inputs = file.reader.inputs
    if len(arrays) != len(inputs):
        listing = ", ".join(f"{t.name!r} {t.describe()}" for t in inputs) or "none"
        raise InputError(
            f"the model takes {counted(len(inputs), 'input')} ({listing}), not {len(arrays)}"
        )
    triples = zip(inputs, file.reader.dynamic_axes, arrays, strict=True)
    return [_fitted(tensor, dynamic, array) for tensor, dynamic, array in triples]


def fit_samples(file: ModelFile, arrays: Sequence[npt.ArrayLike]) -> list[list[Array]]:
    """The arrays as one sample; or else, as stacks of samples along their first axis."""
    inputs = file.reader.inputs
    if len(arrays) != len(inputs):
        return [fit_arrays(file, arrays)]
    given = list(map(_as_array, inputs, arrays))
    lengths = list(map(_stack_length, inputs, file.reader.dynamic_axes, given))
    if not any(lengths):
        return [fit_arrays(file, given)]
    for tensor, dynamic, array, length in zip(
        inputs, file.reader.dynamic_axes, given, lengths, strict=True
    ):
        if not length:
            _fitted(tensor, dynamic, array)  # a wrong shape is the better complaint
    if len(set(lengths)) > 1:
        pairs = zip(inputs, lengths, strict=True)
        counts = ", ".join(f"{t.name!r} has {length or 'no stack'}" for t, length in pairs)
        raise InputError(f"every input needs a stack of as many samples, but {counts}")
    return [fit_arrays(file, sample) for sample in zip(*given, strict=True)]


def _stack_length(tensor: Tensor, dynamic: tuple[int, ...], array: Array) -> int:
    """0 for an array that is one sample, or fits in no way."""
    if not array.ndim or _completions(tensor, dynamic, array.shape):
        return 0
    # Any sizes fit dynamic axes, so [H, W, 3] would pass for H grey pictures.
    lacks_too_much = any(dynamic) and array.ndim < tensor.rank
    fits = _completions(tensor, dynamic, array.shape[1:]) and not lacks_too_much
    return len(array) if fits else 0


def input_keys(file: ModelFile, held: Collection[str], first: int = 0) -> list[str]:
    """Which of these keys holds each input, from the `first` on."""
    spellings = [[f"arg{i}", *names] for i, names in enumerate(file.input_names)][first:]
    keys = [next((key for key in aliases if key in held), None) for aliases in spellings]
    pairs = zip(spellings, keys, strict=True)
    if missing := [
        " or ".join([aliases[0], *map(repr, aliases[1:])]) for aliases, key in pairs if not key
    ]:
        raise InputError(f"it lacks {', '.join(missing)}; it holds {', '.join(held) or 'nothing'}")
    return list(filter(None, keys))


def dynamic_axes_note(file: ModelFile) -> str | None:
    """What to tell a user who has left dynamic axes at the sizes that the file stores."""
    inputs = list(zip(file.reader.inputs, file.reader.dynamic_axes, strict=True))
    kept = [_kept_sizes(tensor, axes) for tensor, axes in inputs if axes]
    shapes = (["N" if a in axes else str(n) for a, n in enumerate(x.shape)] for x, axes in inputs)
    flags = " ".join(f"--shape {'x'.join(sizes) or repr('')}" for sizes in shapes)
    return f"{'; '.join(kept)}; choose with {flags}" if kept else None


def _kept_sizes(tensor: Tensor, axes: tuple[int, ...]) -> str:
    numbers, sizes = " and ".join(map(str, axes)), " and ".join(str(tensor.shape[a]) for a in axes)
    if len(axes) == 1:
        return f"axis {numbers} of {tensor.name!r} is dynamic, and keeps its stored size of {sizes}"
    return f"axes {numbers} of {tensor.name!r} are dynamic, and keep their stored sizes of {sizes}"


def fit_shapes(file: ModelFile, shapes: Sequence[Sequence[int]] | None) -> list[Shape]:
    """The shapes that the inputs take: the declared ones, unless `shapes` resolves dynamic axes."""
    inputs = file.reader.inputs
    shapes = shapes or [tensor.shape for tensor in inputs]
    if len(shapes) != len(inputs):
        raise InputError(
            f"the model takes {len(inputs)} inputs, but {len(shapes)} shapes are given"
        )
    for tensor, dynamic, shape in zip(inputs, file.reader.dynamic_axes, shapes, strict=True):
        require_size(tuple(shape), tensor.name)
        if not _matches(tensor, dynamic, tuple(shape)):
            raise InputError(_shape_complaint(tensor, dynamic, tuple(shape)))
    return [tuple(shape) for shape in shapes]


def _as_array(tensor: Tensor, given: npt.ArrayLike) -> Array:
    try:
        return np.asarray(given)
    except ValueError as error:
        raise InputError(f"input {tensor.name!r} is not an array: {error}") from None


def _completions(tensor: Tensor, dynamic: tuple[int, ...], shape: Shape) -> list[Shape]:
    """The shapes that fit the input, and are this one with axes of size 1 put in."""
    for usual in (shape, (1, *shape)):
        if _matches(tensor, dynamic, usual):
            return [usual]
    ones = [a for a, n in enumerate(tensor.shape) if (a == 0 if a in dynamic else n == 1)]
    found = set()
    for lacking in combinations(ones, max(tensor.rank - len(shape), 0)):
        sizes = list(shape)
        for axis in lacking:
            sizes.insert(axis, 1)
        found.add(tuple(sizes))
    return sorted(candidate for candidate in found if _matches(tensor, dynamic, candidate))


def _fitted(tensor: Tensor, dynamic: tuple[int, ...], given: npt.ArrayLike) -> Array:
    array = _as_array(tensor, given)
    shapes = _completions(tensor, dynamic, array.shape)
    if not shapes:
        raise InputError(_shape_complaint(tensor, dynamic, array.shape))
    if len(shapes) > 1:
        choices = " or ".join(str(list(shape)) for shape in shapes)
        raise InputError(
            f"input {tensor.name!r} has the shape {list(array.shape)}, "
            f"which could mean {choices}; give it all its axes"
        )
    array = array.reshape(shapes[0])
    if array.dtype == tensor.dtype:
        return array
    kinds = ("f" if is_float(array.dtype) else array.dtype.kind) + tensor.dtype.kind
    with np.errstate(over="ignore"):
        if kinds == "ff" or (
            set(kinds) <= set("iu") and np.all(array.astype(tensor.dtype) == array)
        ):
            return array.astype(tensor.dtype)
    hint = ""
    if kinds in ("uf", "if"):
        hint = "; integers do not say their scale, so convert them as the model expects"
    if grid := tensor.quantization:
        hint = f"; it is quantized, with scale {grid.scale:g} and zero point {grid.zero_point}"
    raise InputError(f"input {tensor.name!r} must be {tensor.dtype}, but is {array.dtype}{hint}")


def _matches(tensor: Tensor, dynamic: tuple[int, ...], shape: Shape) -> bool:
    pairs = enumerate(zip(tensor.shape, shape, strict=False))
    return len(shape) == tensor.rank and all(a == b or axis in dynamic for axis, (a, b) in pairs)


def _shape_complaint(tensor: Tensor, dynamic: tuple[int, ...], shape: Shape) -> str:
    wanted = ", ".join("?" if axis in dynamic else str(n) for axis, n in enumerate(tensor.shape))
    complaint = f"input {tensor.name!r} must have the shape [{wanted}], but has {list(shape)}"
    if len(shape) in (3, 4):
        batch, channels, height, width = (1, *shape)[-4:]
        if _matches(tensor, dynamic, (batch, height, width, channels)):
            return f"{complaint}: that is NCHW, and the model takes NHWC, so move the channels last"
    return complaint
