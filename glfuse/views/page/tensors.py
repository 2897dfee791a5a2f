"""The tensors that a page mentions, each with a number."""

from typing import Any

from glfuse.ir.plan import Plan
from glfuse.ir.tensor import Tensor
from glfuse.views.page.names import short_name
from glfuse.views.words import one_line


class Tensors:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._numbers: dict[Tensor, int] = {}
        self.records: list[dict[str, Any]] = []

    def number_of(self, tensor: Tensor) -> int:
        if tensor not in self._numbers:
            self._numbers[tensor] = len(self.records)
            record = {
                "name": one_line(tensor.name),
                "short": short_name(tensor.name),
                "type": tensor.describe(),
                "bytes": self._plan.stored_bytes(tensor),
            }
            self.records.append(record)
            if tensor in self._plan.counterparts:
                record["inModel"] = self.number_of(self._plan.counterparts[tensor])
        return self._numbers[tensor]
