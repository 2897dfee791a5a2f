"""One finding or warning of a report."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from glfuse.faults import ON_CPU

# "would_stop" is on the CPU only because it is cut off from the engine's part. The worst is first.
Blocking = Literal["stops", "would_stop", "on_cpu"]


@dataclass(frozen=True)
class Finding:
    code: str
    operator: int | None  # its index in its subgraph; None if no operator is to blame
    tensor: str
    message: str
    remedy: str
    predicted: bool = False  # what the real engine does here is not re-enacted
    decision: str | None = None  # the decision to blame, as `--switch-off` names it
    lines: tuple[str, ...] = ()  # of the shader
    pattern: tuple[int, ...] = ()  # the operators that show it on their own, where known
    engine: str | None = None  # only where a report covers several
    operator_name: str = ""
    blocks: Blocking | None = None  # how it keeps the operator, or the model, off the GPU
    reason: str = ""  # why it does, in words that fit others like it
    signature: str | None = None
    precision: str | None = None  # if both were run, and it shows in only one
    is_worst_case: bool = False  # it rests on the worst fp16 arithmetic allowed, not on a run
    gone_in: str | None = None  # a newer release of the engine that was seen not to have it

    def is_among(self, accepted: Collection[str]) -> bool:
        """Each is a code, or that and an operator's name or number, or `unsupported:cpu`."""
        parts = {str(self.operator), self.operator_name.lower()}
        if self.blocks in ("on_cpu", "would_stop"):
            parts.add(ON_CPU)
        return any(
            code == self.code and (not colon or part.lower() in parts)
            for code, colon, part in (word.partition(":") for word in accepted)
        )
