"""Like the GL delegate, ML Drift takes the largest run of the operators that it claims."""

from glfuse.faults.unsupported import blocker
from glfuse.ir.fault import Effect
from glfuse.ir.model import Model
from glfuse.ir.trace import Refusal, Trace
from glfuse.targets.drift.support import (
    is_folded,
    reason_to_crash,
    reason_to_decline,
    reason_to_refuse,
)
from glfuse.targets.gl.dynamic import has_dynamic_size, known_early
from glfuse.targets.gl.partition import DYNAMIC, Partition, split


def partition(model: Model, trace: Trace) -> Partition:
    written = {tensor for operator in model.file_operators for tensor in operator.outputs}
    operators = [operator for operator in model.file_operators if not is_folded(operator, written)]
    computed = {tensor for operator in operators for tensor in operator.outputs}
    early = known_early(operators, computed)
    declined = {}
    for operator in operators:
        is_dynamic = has_dynamic_size(operator, computed, early)
        fatal = DYNAMIC if is_dynamic else reason_to_refuse(operator, computed)
        if reason := fatal or reason_to_decline(operator, computed, early):
            declined[operator.origin] = Refusal("declined", reason)
            effect = Effect.NO_START if fatal else Effect.LEFT_TO_CPU
            trace.hazards.append(blocker(operator, reason, effect, trace.engine))
    taken = split(model, operators, declined)
    for operator in taken.operators:
        if reason := reason_to_crash(operator, computed):
            trace.hazards.append(blocker(operator, reason, Effect.NO_START, trace.engine))
    return taken
