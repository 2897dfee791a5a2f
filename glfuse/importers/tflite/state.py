"""What each variable holds, as the import goes from operator to operator."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from glfuse.base.errors import Unsupported
from glfuse.ir import ops
from glfuse.ir.builder import Builder
from glfuse.ir.layout import Array
from glfuse.ir.model import Variable
from glfuse.ir.tensor import Tensor


@dataclass
class State:
    """Variables go by their names."""

    initial: dict[str, Array] = field(default_factory=dict)
    first_reads: dict[str, Tensor] = field(default_factory=dict)
    current: dict[str, Tensor] = field(default_factory=dict)

    def read(self, builder: Builder, name: str) -> Tensor:
        if name not in self.current:
            if name not in self.initial:
                raise Unsupported(f"the variable {name!r} is read before it has a value")
            initial = Tensor.constant(self.initial[name], name)
            read = builder.emit(ops.ReadVariable(), [initial], initial.shape)
            self.current[name] = self.first_reads[name] = read
        return self.current[name]

    def snapshot(self) -> "State":
        return State(dict(self.initial), dict(self.first_reads), dict(self.current))

    def restore(self, earlier: "State") -> None:
        vars(self).update(vars(earlier.snapshot()))

    def substitute(self, tensors: Mapping[Tensor, Tensor]) -> None:
        for held in (self.first_reads, self.current):
            held.update({name: tensors[old] for name, old in held.items() if old in tensors})

    def variables(self) -> tuple[Variable, ...]:
        return tuple(
            Variable(name, self.initial.get(name), self.first_reads.get(name), final)
            for name, final in self.current.items()
        )
