"""An operator that glfuse cannot compute: LiteRT runs it alone, or else stand-ins are drawn."""

import zlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from glfuse.base.errors import DelegateError
from glfuse.importers.interpreter import SECONDS, run_alone
from glfuse.importers.tflite.reader import Reader
from glfuse.importers.tflite.single_operator import single_operator_model
from glfuse.ir import ops
from glfuse.ir.layout import Array, with_size
from glfuse.ir.tensor import Tensor, is_bfloat16, is_float, require_size
from glfuse.module.tables import integers

_LONGEST_QUOTE = 160
_TRIAL_SECONDS = 5  # a loop may never end on made-up operands
_RANDOM = ("RANDOM_", "MULTINOMIAL")  # with a seed, only their first run is always the same


def as_foreign(reader: Reader, reason: str) -> Sequence[Tensor]:
    values = _Values(reader)
    if values.constants:
        pairs = zip(values.outputs, values.constants, strict=True)
        return [replace(tensor, data=array.astype(tensor.value_dtype)) for tensor, array in pairs]
    op = ops.Foreign(reader.origin.name, reason, values)
    types = [(tensor.shape, tensor.value_dtype) for tensor in values.outputs]
    return reader.emit_several(op, values.operands, types)


class _Values:
    """Trial runs at import tell the outputs' shapes, and whether LiteRT can be followed at all."""

    def __init__(self, reader: Reader) -> None:
        self.operands = [tensor for tensor in reader.operands if tensor]
        self.outputs = _guessed_outputs(reader)
        self.constants: list[Array] = []  # its results, if they never change
        self.why_stand_ins: str | None = None
        self.is_dynamic = False
        self._last: tuple[list[bytes], list[Array]] | None = None
        for tensor in (*self.operands, *self.outputs):
            require_size(tensor.shape, tensor.name)
            if not tensor.has_values or is_bfloat16(tensor.dtype):
                kind = tensor.file_type or tensor.dtype
                self.why_stand_ins = f"glfuse cannot exchange a tensor of type {kind} with LiteRT"
        if not reader.declared:
            self.why_stand_ins = "it has no output, and only its effects matter"
        if self.why_stand_ins is None:
            self._content = single_operator_model(reader)
            self._try_out(reader)
        self._asks_litert = self.why_stand_ins is None

    def _try_out(self, reader: Reader) -> None:
        try:
            run_alone(self._content, None)
        except DelegateError as refusal:
            self.why_stand_ins = f"LiteRT cannot run it here ({_first_sentence(refusal)})"
            return
        drawn = [_stand_in(tensor) for tensor in self.operands]
        first = self._trial(drawn)
        again, zeros = first and self._trial(drawn), self._trial([np.zeros_like(x) for x in drawn])
        shapes = {tuple(x.shape for x in results) for results in (zeros, first) if results}
        if len(shapes) > 1:
            self.is_dynamic, self.why_stand_ins = True, "the size of its result depends on the data"
        elif shapes:
            pairs = zip(self.outputs, shapes.pop(), strict=True)
            self.outputs = [replace(tensor, shape=shape) for tensor, shape in pairs]
        if reader.origin.name.startswith(_RANDOM) or (again and _key(first or ()) != _key(again)):
            self.why_stand_ins = "its results are random"
        has_state = any(reader.is_variable(i) for i in range(len(reader.operands)))
        is_fixed = all(tensor.data is not None for tensor in self.operands) and not has_state
        if first and is_fixed and not self.why_stand_ins:
            self.constants = first

    def _trial(self, operands: Sequence[Array]) -> list[Array] | None:
        """Made-up operands may be out of range, so a failure says nothing."""
        try:
            return self._run(operands, _TRIAL_SECONDS)
        except DelegateError:
            return None

    def _run(self, operands: Sequence[Array], seconds: float = SECONDS) -> list[Array]:
        given = dict(zip(self.operands, operands, strict=True))
        inputs = [t.from_values(np.asarray(x)) for t, x in given.items() if t.data is None]
        pairs = zip(self.outputs, run_alone(self._content, inputs, seconds), strict=True)
        return [tensor.to_values(array) for tensor, array in pairs]

    def __call__(self, operands: Sequence[Array]) -> list[Array]:
        if not self._asks_litert:
            return [_stand_in(tensor) for tensor in self.outputs]
        key = _key([x for t, x in zip(self.operands, operands, strict=True) if t.data is None])
        if self._last is None or self._last[0] != key:
            self._last = key, self._results(operands)
        return self._last[1]

    def _results(self, operands: Sequence[Array]) -> list[Array]:
        try:
            results = self._run(operands)
        except DelegateError as refusal:
            self._asks_litert = False  # each failure can take long
            self.why_stand_ins = f"LiteRT fails on it ({_first_sentence(refusal)})"
        else:
            if [x.shape for x in results] == [tensor.shape for tensor in self.outputs]:
                return results
            self.why_stand_ins = "the size of its result depends on the data"
        return [_stand_in(tensor) for tensor in self.outputs]


def _guessed_outputs(reader: Reader) -> list[Tensor]:
    """As declared, but a dynamic batch follows that of the first operand."""
    if not reader.declared:
        return [Tensor(reader.name, (0,), np.dtype(np.uint8))]
    file, table = reader.file, reader.table

    def has_batch(tensor: Tensor, index: int) -> bool:
        return bool(tensor.rank and not tensor.file_type and 0 in file.dynamic_axes(index))

    operands = zip(reader.operands, integers(table.inputs), strict=True)
    batches = [x.shape[0] for x, index in operands if x and has_batch(x, index)]
    return [
        replace(x, shape=with_size(x.shape, 0, batches[0])) if batches and has_batch(x, i) else x
        for x, i in zip(reader.declared, integers(table.outputs), strict=True)
    ]


def _stand_in(tensor: Tensor) -> Array:
    """Seeded by the tensor's name, so that a repaired file gets the same."""
    rng = np.random.default_rng(zlib.crc32(tensor.name.encode()))
    if tensor.quantization:
        return tensor.to_values(tensor.from_values(rng.uniform(*tensor.real_range, tensor.shape)))
    drawn = np.asarray(rng.random(tensor.shape))
    return np.asarray(drawn if is_float(tensor.dtype) else drawn > 0.5, tensor.dtype)


def _key(arrays: Sequence[Array]) -> list[bytes]:
    return [np.asarray(array).tobytes() for array in arrays]


def _first_sentence(refusal: DelegateError) -> str:
    return str(refusal).partition(". ")[0].removesuffix(".")[:_LONGEST_QUOTE]
