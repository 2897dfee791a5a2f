"""The file's operators as ML Drift connects them, and hazards among them."""

from collections import defaultdict
from collections.abc import Iterable

from glfuse.ir import ops
from glfuse.ir.fault import Effect, Fault, Hazard
from glfuse.ir.model import FileOperator, Model
from glfuse.ir.tensor import Tensor


class Wiring:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.operators = [operator for operator in model.file_operators if operator.parts]
        self.producers = {t: operator for operator in self.operators for t in operator.outputs}
        self.readers: dict[Tensor, list[FileOperator]] = defaultdict(list)
        for operator in self.operators:
            for tensor in dict.fromkeys(runtime_inputs(operator)):
                self.readers[tensor].append(operator)

    def only_reader(self, tensor: Tensor) -> FileOperator | None:
        readers = self.readers[tensor]
        return readers[0] if len(readers) == 1 else None

    def way_on(self, tensor: Tensor) -> list[FileOperator]:
        """Its only reader, behind any operators that are dropped; nothing if there are several."""
        if (reader := self.only_reader(tensor)) is None:
            return []
        if not changes_nothing(reader) or self.model.graph.is_output(reader.outputs[0]):
            return [reader]
        rest = self.way_on(reader.outputs[0])
        return rest and [reader, *rest]

    def way_back(self, tensor: Tensor) -> tuple[Tensor, list[FileOperator]]:
        """The tensor that stands in its place, and the operators that are dropped on the way."""
        dropped: list[FileOperator] = []
        while (producer := self.producers.get(tensor)) and changes_nothing(producer):
            dropped.append(producer)
            tensor = runtime_inputs(producer)[0]
        return tensor, dropped


def runtime_inputs(operator: FileOperator) -> list[Tensor]:
    return [tensor for tensor in operator.inputs if tensor and tensor.data is None]


def main_op(operator: FileOperator) -> ops.Op:
    return operator.parts[0].op


def has_activation(operator: FileOperator) -> bool:
    return bool(getattr(operator.options, "fusedActivationFunction", 0))


def keeps_integers(operator: FileOperator) -> bool:
    """Whether it runs as a dense layer on int8 weights; other weights become floats on loading."""
    if operator.origin.name not in ("CONV_2D", "FULLY_CONNECTED"):
        return False
    x, weights = operator.inputs[:2]
    if not x or not weights or weights.scales is None:
        return False
    return weights.rank == 2 or (x.dtype != "uint8" and weights.shape[1:3] == (1, 1))


def changes_nothing(operator: FileOperator) -> bool:
    op, inputs = main_op(operator), runtime_inputs(operator)
    if len(operator.parts) > 1 or len(inputs) != 1 or inputs[0].shape != operator.outputs[0].shape:
        return False
    if isinstance(op, ops.Slice):
        return set(op.step) == {1}
    return isinstance(op, ops.Reshape | ops.Resize | ops.Concat)


def hazard(
    fault: Fault,
    operator: FileOperator,
    message: str,
    others: Iterable[FileOperator] = (),
    effect: Effect = Effect.WRONG_NUMBERS,
) -> Hazard:
    pattern = tuple(sorted({own.origin for own in (operator, *others)}))
    result = operator.outputs[0]
    return Hazard(fault, operator.origin, result, message, effect, engine="drift", pattern=pattern)
