"""A quantized model may differ where a value lies halfway between two steps, and only there."""

from collections.abc import Sequence

from glfuse.checking.findings import Excuses, Findings, hazard_at
from glfuse.checking.run import Run
from glfuse.faults.precision import QUANTIZATION_ROUNDING
from glfuse.faults.unexplained import MISMATCH
from glfuse.ir.fault import Hazard
from glfuse.ir.layout import Array
from glfuse.ir.options import KEEP_FP32
from glfuse.ir.tensor import Tensor
from glfuse.reference import evaluate
from glfuse.reference.compare import TOLERANCES, error_of
from glfuse.runtime.edges import resized

_HALF_STEP = 0.5


def excuse_as_ties(run: Run, tensors: Sequence[Tensor], findings: Findings) -> Excuses:
    """For results that are right once the rounding to steps is taken out."""
    if tensors and (hazard := _misrounding(run)):
        findings.add(hazard, strikes=True)
        return {}
    for tensor in tensors:
        message = (
            f"{tensor.name!r} is right with the rounding to steps taken out, and every operator "
            "rounds to a nearest step, so it differs only where ties go the other way"
        )
        hazard = hazard_at(run.expectation.graph, tensor, QUANTIZATION_ROUNDING, message)
        findings.add(hazard, strikes=False)
    return dict.fromkeys(tensors, QUANTIZATION_ROUNDING)


def _misrounding(run: Run) -> Hazard | None:
    """The first operator that, alone and on the right inputs, misses the nearest steps."""
    right, exact = run.expectation.values, {}

    def put_right(tensor: Tensor, values: Array) -> Array:
        exact[tensor] = values
        return right[tensor]

    evaluate(run.expectation.graph, run.expectation.inputs, rounds=False, adjust=put_right)
    unfused = run.inspector.FUSION | {KEEP_FP32}
    with run.inspector.excerpt(unfused) as stepper, stepper.walk(right, "rounding") as shaders:
        for shader in shaders:
            stepper.dispatch(shader)
            stored, tensor = shader.output, stepper.counterpart(shader.output)
            if tensor.quantization and tensor in exact:
                wanted = resized(exact[tensor], stored)
                error = error_of(stepper.buffers.read(stored), wanted, tensor, _HALF_STEP)
                if error > TOLERANCES["fp32"] / 10:
                    message = f"{shader} does not round {tensor.name!r} to the nearest step"
                    return Hazard(MISMATCH, shader.origins[0], tensor, message)
            stepper.correct(shader, right)
    return None
