"""One set of inputs for a model."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from glfuse.base.errors import InputError
from glfuse.importers.indices import index_complaint
from glfuse.ir.layout import Array, Shape
from glfuse.ir.model import AnyModel, graph_of


class Unread(NamedTuple):
    """Arrays that stay in their file until they are used, so that many cost the memory of one."""

    shapes: list[Shape]
    read: Callable[[], list[Array]]


class Sample(NamedTuple):
    description: str
    content: list[Array] | Unread
    note: str | None = None  # on the dynamic axes, if nothing but the file has given their sizes
    remarks: tuple[str, ...] = ()  # on what the user gave and is not used

    @property
    def arrays(self) -> list[Array]:
        return self.content.read() if isinstance(self.content, Unread) else self.content

    @property
    def shapes(self) -> list[Shape]:
        if isinstance(self.content, Unread):
            return self.content.shapes
        return [array.shape for array in self.content]

    def arrays_for(self, model: AnyModel) -> list[Array]:
        """Its arrays, unless the model could not run on them."""
        arrays = self.arrays
        if complaint := index_complaint(model, arrays):
            raise InputError(f"{self.description}: {complaint}")
        return arrays

    def require_outputs(self, model: AnyModel) -> None:
        """A stored size that leaves an output empty is a placeholder, and deserves no verdict."""
        empty = [tensor for tensor in graph_of(model).outputs if not tensor.size]
        if empty and self.note:
            raise InputError(f"{empty[0].name!r} is empty, since {self.note}")


def numbered(description: str, stack: Sequence[list[Array]]) -> list[Sample]:
    """Those of a stack are named by their index in it."""
    if len(stack) == 1:
        return [Sample(description, stack[0])]
    return [Sample(f"{description}[{number}]", arrays) for number, arrays in enumerate(stack)]


def remarks_on(samples: Sequence[Sample]) -> list[str]:
    return list(dict.fromkeys(remark for sample in samples for remark in sample.remarks))
