"""Large constants as recipes, so that only the stored weights of a model stay in memory."""

import hashlib
import math
from collections.abc import Callable, Hashable, Iterator
from typing import Any, cast

import numpy as np
import numpy.typing as npt
from numpy.lib.mixins import NDArrayOperatorsMixin

from glfuse.ir.layout import Array, Shape

LEAST_DEFERRED = 1 << 16  # elements; a smaller constant is computed at once, and kept
_MOST_STEPS = 32  # in one recipe, which a file could otherwise make deeper than the stack


def deferred(shape: Shape, dtype: npt.DTypeLike, function: Callable[..., Any], *args: Any) -> Array:
    """`function(*args)`, which has this shape and dtype, and is a `Deferred` if it is large.

    The function may be called at any later time, and gets plain arrays. So it must be pure, and
    must not fail: check first.
    """
    steps = 1 + max((x.steps for x in args if isinstance(x, Deferred)), default=0)
    is_large = math.prod(shape) >= LEAST_DEFERRED or steps > 1
    if is_large and shape and steps <= _MOST_STEPS:
        return cast("Array", Deferred(shape, np.dtype(dtype), function, args, steps))
    return cast("Array", function(*map(_computed, args)))


def converted(values: Array, dtype: npt.DTypeLike) -> Array:
    """Like `astype`, but a large copy is deferred, and a needless one is not made."""
    if values.dtype == dtype:
        return values
    return deferred(values.shape, dtype, np.ndarray.astype, values, dtype)


def zero_padded(values: Array, shape: Shape) -> Array:
    """With zeros at the end of each axis, up to this shape."""
    if values.shape == shape:
        return values
    widths = tuple((0, new - old) for old, new in zip(values.shape, shape, strict=True))
    return deferred(shape, values.dtype, np.pad, values, widths)


def fingerprint(values: Any) -> Hashable:
    """Equal only for equal values, as long as both are alive. It computes no recipe."""
    if isinstance(values, Deferred):
        return values.function, *map(fingerprint, values.args)
    if not isinstance(values, np.ndarray):
        return repr(values) if isinstance(values, slice | tuple | list) else values
    if values.size >= LEAST_DEFERRED and not values.flags.writeable:  # it lies in the file
        return values.shape, values.dtype, values.ctypes.data, values.strides
    return values.shape, values.dtype, hashlib.sha256(values.tobytes()).digest()


class Deferred(NDArrayOperatorsMixin):
    """Stands for a read-only array. Each use computes the values anew, and nothing keeps them.

    Its sizes and its dtype cost nothing, and a view or a lossless cast is deferred again. All else
    gives plain arrays. To read it more than once, take `np.asarray` of it first.
    """

    def __init__(
        self,
        shape: Shape,
        dtype: np.dtype[Any],
        function: Callable[..., Any],
        args: tuple[Any, ...],
        steps: int,
    ) -> None:
        self.shape, self.dtype = shape, dtype
        self.ndim, self.size = len(shape), math.prod(shape)
        self.itemsize, self.nbytes = dtype.itemsize, self.size * dtype.itemsize
        self.function, self.args, self.steps = function, args, steps

    def __array__(self, dtype: npt.DTypeLike | None = None, copy: bool | None = None) -> Array:
        values = self.function(*map(_computed, self.args))
        assert (values.shape, values.dtype) == (self.shape, self.dtype), self.function
        return np.array(values, dtype, copy=copy or None)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        if "out" in options:
            options["out"] = tuple(map(_computed, options["out"]))
        options = {name: _computed(value) for name, value in options.items()}
        return getattr(ufunc, method)(*map(_computed, operands), **options)

    def __getattr__(self, name: str) -> Any:
        # NumPy looks for `__array_interface__`, whose address would outlive the values.
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        return getattr(np.asarray(self), name)

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return iter(np.asarray(self))

    def __bool__(self) -> bool:
        return bool(np.asarray(self))

    def __repr__(self) -> str:
        return f"Deferred({self.dtype}{list(self.shape)})"

    def __getitem__(self, index: Any) -> Array:
        parts = index if isinstance(index, tuple) else (index,)
        return self._viewed(_indexed, *parts)

    def reshape(self, *shape: Any, **options: Any) -> Array:
        if any(value not in (None, "C") for value in options.values()):
            return np.asarray(np.asarray(self).reshape(*shape, **options))
        return self._viewed(np.ndarray.reshape, *shape)

    def ravel(self, order: str = "C") -> Array:
        return self.reshape(-1) if order == "C" else np.asarray(self).ravel(cast("Any", order))

    def transpose(self, *axes: Any) -> Array:
        return self._viewed(np.ndarray.transpose, *axes)

    def swapaxes(self, first: int, second: int) -> Array:
        return self._viewed(np.ndarray.swapaxes, first, second)

    @property
    def T(self) -> Array:  # noqa: N802
        return self.transpose()

    @property
    def mT(self) -> Array:  # noqa: N802
        return self.swapaxes(-1, -2)

    def astype(self, dtype: npt.DTypeLike, **options: Any) -> Array:
        """A lossy cast is made now, under the caller's `np.errstate`."""
        if options.keys() <= {"copy"} and np.can_cast(self.dtype, dtype):
            return converted(cast("Array", self), dtype)
        return np.asarray(self).astype(dtype, **options)

    def _viewed(self, view: Callable[..., Any], *args: Any) -> Array:
        """An array that takes no room gives the shape, or else NumPy's own complaint."""
        hollow = np.broadcast_to(np.False_, self.shape)
        return deferred(view(hollow, *args).shape, self.dtype, view, self, *args)


def _computed(values: Any) -> Any:
    return np.asarray(values) if isinstance(values, Deferred) else values


def _indexed(values: Array, *index: Any) -> Any:
    return values[index]
