"""Random numbers drawn on the GPU, bit for bit those of TensorFlow's generator under XLA."""

import math
import operator
import threading
from collections.abc import Iterable
from functools import lru_cache
from typing import Self, SupportsIndex

import numpy as np
import numpy.typing as npt

from glfuse.base.errors import InputError, require
from glfuse.engines.modes import make_plan
from glfuse.ir import xla
from glfuse.ir.builder import Builder
from glfuse.ir.graph import Graph, Origin
from glfuse.ir.layout import Array, Shape
from glfuse.ir.model import Model
from glfuse.ir.options import PlanOptions
from glfuse.ir.random_bits import random_bits
from glfuse.ir.tensor import FLOAT32, INT32, INT64, UINT32, UINT64, DType, Tensor, require_size
from glfuse.runtime.executable import Executable
from glfuse.runtime.opening import open_context

__all__ = ["Generator"]

_ALGORITHMS: dict[object, xla.Algorithm] = {
    **{key: name for number, name in xla.ALGORITHM_IDS.items() for key in (number, name)},
    3: "philox",
    "auto_select": "philox",
}
_IDS = {name: number for number, name in xla.ALGORITHM_IDS.items()}
_ONE = 0x3F800000  # as a float32
_SPARE_BITS = 9  # of a word, beyond a float32's 23


class Generator:
    """A counter and a key. Each draw of n values advances the counter by 256 * n."""

    def __init__(self, state: Iterable[SupportsIndex], algorithm: str | int = "philox") -> None:
        if not isinstance(algorithm, str | int | np.integer) or algorithm not in _ALGORITHMS:
            raise InputError(
                f"the algorithm must be philox (1), threefry (2) or 3, not {algorithm!r}"
            )
        self._algorithm = _ALGORITHMS[algorithm]
        count = xla.COUNTER_WORDS[self._algorithm] + 1
        words = [_word(word, "a state's word") for word in state] if np.iterable(state) else []
        require(
            len(words) == count, f"a {self._algorithm} state has {count} words, not {len(words)}"
        )
        self._state = np.array(words, UINT64)
        self._lock = threading.Lock()

    @classmethod
    def from_state(cls, state: Iterable[SupportsIndex], alg: str | int = "philox") -> Self:
        """`state` is the counter's 64-bit words, low first, and then the key."""
        return cls(state, alg)

    @property
    def algorithm(self) -> str:
        return self._algorithm

    @property
    def state(self) -> Array:
        """A copy, as uint64 words."""
        return self._state.copy()

    def skip(self, delta: SupportsIndex) -> Array:
        """Advance as a draw of `delta` values would. Returns the old state as 3 uint64 words."""
        return self._run(_word(delta, "delta"), (), None).astype(UINT64)

    def uniform_full_int(
        self, shape: Iterable[SupportsIndex] | SupportsIndex, dtype: npt.DTypeLike = "uint32"
    ) -> Array:
        """Integers over the whole range of a 32-bit or 64-bit type."""
        sizes = _shape(shape)
        return self._run(math.prod(sizes), sizes, _dtype(dtype, UINT32, INT32, UINT64, INT64))

    def uniform(
        self,
        shape: Iterable[SupportsIndex] | SupportsIndex,
        minval: float = 0,
        maxval: float = 1,
        dtype: npt.DTypeLike = "float32",
    ) -> Array:
        """Floats from `minval` up to `maxval`."""
        sizes, bounds = _shape(shape), [np.asarray(bound) for bound in (minval, maxval)]
        are_numbers = all(bound.dtype.kind in "fiu" and not bound.ndim for bound in bounds)
        require(are_numbers, f"minval and maxval must be numbers, not {minval!r} and {maxval!r}")
        return self._run(math.prod(sizes), sizes, _dtype(dtype, FLOAT32), *bounds)

    def _run(self, delta: int, shape: Shape, dtype: DType | None, *bounds: Array) -> Array:
        program = _program(self._algorithm, shape, dtype)
        with self._lock:
            result, state = program.run([self._state.view(INT64), np.array(delta, UINT64), *bounds])
            self._state = state.astype(UINT64)
        return np.array(result)


def _word(value: SupportsIndex, what: str) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise InputError(f"{what} must be an integer, not {value!r}") from None
    require(-(1 << 63) <= number < 1 << 64, f"{what} must fit 64 bits, but is {number}")
    return number % (1 << 64)


def _shape(shape: Iterable[SupportsIndex] | SupportsIndex) -> Shape:
    try:
        sizes = tuple(map(operator.index, shape if isinstance(shape, Iterable) else [shape]))
    except TypeError:
        raise InputError(f"a shape is a sequence of integers, not {shape!r}") from None
    require_size(sizes, "draw")
    return sizes


def _dtype(given: npt.DTypeLike, *choices: DType) -> DType:
    try:
        return choices[choices.index(np.dtype(given))]
    except (TypeError, ValueError):
        raise InputError(f"dtype must be {' or '.join(map(str, choices))}, not {given!r}") from None


@lru_cache(maxsize=16)
def _program(algorithm: xla.Algorithm, shape: Shape, dtype: DType | None) -> Executable:
    return Executable(open_context(), make_plan(_model(algorithm, shape, dtype), PlanOptions()))


def _model(algorithm: xla.Algorithm, shape: Shape, dtype: DType | None) -> Model:
    """From the state, a delta and any bounds: the draw (else the old state) and the new state."""
    builder = Builder("draw", (Origin(0, "draw"),))
    state = Tensor("state", (xla.COUNTER_WORDS[algorithm] + 1,), INT64)
    inputs = [state, Tensor("delta", (), UINT64)]
    operands = [state, Tensor.constant(np.array(_IDS[algorithm], INT32)), inputs[1]]
    types = [((3,), INT64), (state.shape, INT64)]
    result, moved = builder.emit_several(xla.RngReadAndSkip(), operands, types)
    if dtype is not None:
        old = builder.cast(builder.take(result, 0, 0, state.size), UINT64)
        result, _ = random_bits(
            builder, algorithm, old, shape, UINT32 if dtype == FLOAT32 else dtype
        )
    if dtype is not None and dtype == FLOAT32:
        inputs += [low := Tensor("minval", ()), high := Tensor("maxval", ())]
        bits = builder.apply("or", builder.apply("shift_right_logical", result, _SPARE_BITS), _ONE)
        unit = builder.apply("subtract", builder.bitcast(bits, FLOAT32), 1)
        result = builder.apply(
            "add", builder.apply("mul", unit, builder.apply("subtract", high, low)), low
        )
    return Model(Graph(inputs, [result, moved], builder.nodes), (), is_tflite=False)
