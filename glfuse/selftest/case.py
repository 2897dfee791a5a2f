"""A model with inputs for it, the two ways to get its answers without GL, and their comparison."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from glfuse import reference
from glfuse.importers.tflite import TfliteFile
from glfuse.ir.layout import Array
from glfuse.ir.model import Model
from glfuse.ir.tensor import Tensor
from glfuse.module.reader import read_module

TOLERANCE = 1e-5


@dataclass(frozen=True, eq=False)
class Case:
    content: bytes
    inputs: list[Array]

    def model(self) -> Model:
        return TfliteFile(read_module(self.content)).model([x.shape for x in self.inputs])

    def reference_outputs(self) -> list[Array]:
        """The reference's answers, in the outputs' own dtypes."""
        graph = self.model().graph
        values = reference.evaluate(graph, self.inputs)
        return [tensor.from_values(values[tensor]) for tensor in graph.outputs]

    def litert_outputs(self) -> list[Array]:
        """The answers of LiteRT's own CPU kernels, without XNNPACK, from this very process."""
        from ai_edge_litert.interpreter import Interpreter, OpResolverType  # slow to import

        interpreter = Interpreter(
            model_content=self.content,
            # Otherwise some kernels work in place and overwrite a tensor that is still needed.
            experimental_preserve_all_tensors=True,
            experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
        )
        interpreter.allocate_tensors()
        for detail, x in zip(interpreter.get_input_details(), self.inputs, strict=True):
            if x.size:
                interpreter.set_tensor(detail["index"], x)
        interpreter.invoke()
        return [
            interpreter.get_tensor(detail["index"])
            if detail["shape"].all()
            else np.zeros(detail["shape"], detail["dtype"])
            for detail in interpreter.get_output_details()
        ]

    def difference(
        self, actual: Sequence[Array], expected: Sequence[Array], tolerance: float = TOLERANCE
    ) -> str | None:
        """How the first wrong output is wrong."""
        outputs = zip(self.model().graph.outputs, actual, expected, strict=True)
        for position, (tensor, got, wanted) in enumerate(outputs):
            if found := _difference(tensor, got, wanted, tolerance):
                return f"output {position} {found}"
        return None


def _difference(tensor: Tensor, got: Array, wanted: Array, tolerance: float) -> str | None:
    """Floats agree to a share of the largest, quantized values to one step, the rest exactly."""
    if (got.shape, got.dtype) != (wanted.shape, wanted.dtype):
        return f"is {got.dtype}{list(got.shape)}, not {wanted.dtype}{list(wanted.shape)}"
    if tensor.quantization or wanted.dtype.kind == "f":
        gaps = np.abs(got.astype(np.float64) - wanted)
        allowed = 1 if tensor.quantization else tolerance * float(np.abs(wanted).max(initial=0))
        is_wrong = ~(gaps <= allowed)  # a NaN is wrong
    else:
        gaps = is_wrong = got != wanted
        allowed = 0
    if not is_wrong.any():
        return None
    worst = int(np.argmax(gaps))
    margin = f" within {allowed:.2g}" if allowed else ""
    return (
        f"is wrong in {int(is_wrong.sum()):,} of {got.size:,} values: "
        f"value {worst} is {got.flat[worst]!s}, not {wanted.flat[worst]!s}{margin}"
    )
