"""Short runs of operators that the engines compute correctly, and that repairs are made of."""

import numpy as np

from glfuse.editing.editor import Editor, options
from glfuse.ir.layout import Shape
from glfuse.ir.tensor import Tensor

_VALID = 1

Target = Tensor | Shape | None


def binary(
    editor: Editor, name: str, a: Tensor, b: Tensor | float, output: Target = None
) -> Tensor:
    operand = b if isinstance(b, Tensor) else editor.constant(b, like=a)
    table = options(name.title()) if name in ("ADD", "SUB", "MUL", "DIV") else None
    return editor.emit(name, [a, operand], output, table)


def copy(editor: Editor, x: Tensor, output: Target = None) -> Tensor:
    """Subtracts 0. A MUL by 1 would be folded into a neighbouring convolution, and be gone."""
    return binary(editor, "SUB", x, 0.0, output)


def reshape(editor: Editor, x: Tensor, output: Tensor | Shape) -> Tensor:
    shape = output.shape if isinstance(output, Tensor) else output
    return editor.emit(
        "RESHAPE", [x, editor.constant(shape)], output, options("Reshape", newShape=list(shape))
    )


def crop(editor: Editor, x: Tensor, start: Shape, output: Tensor | Shape) -> Tensor:
    shape = output.shape if isinstance(output, Tensor) else output
    return editor.emit("SLICE", [x, editor.constant(start), editor.constant(shape)], output)


def average_pool(editor: Editor, x: Tensor, window: Shape, output: Target = None) -> Tensor:
    (batch, height, width, channels), (rows, columns) = x.shape, window
    table = options(
        "Pool2D",
        padding=_VALID,
        strideH=rows,
        strideW=columns,
        filterHeight=rows,
        filterWidth=columns,
    )
    shape = batch, height // rows, width // columns, channels
    return editor.emit("AVERAGE_POOL_2D", [x], output or shape, table)


def stored_copy(editor: Editor, x: Tensor, output: Target = None) -> Tensor:
    """A copy that reads its input itself, so that the input cannot be fused away."""
    if x.rank == 4:
        return average_pool(editor, x, (1, 1), output)
    return tiled_once(editor, x, output)


def expand(editor: Editor, x: Tensor, shape: Shape) -> Tensor:
    """Broadcast explicitly. The delegate fuses this into the consumer, so it costs no dispatch."""
    if x.data is not None:
        return editor.constant(np.broadcast_to(x.data, shape), like=editor.output)
    if x.rank < len(shape):
        x = reshape(editor, x, (1,) * (len(shape) - x.rank) + x.shape)
    if x.shape == shape:
        return x
    if x.rank == 4 and x.shape[::3] == shape[::3]:
        size = editor.constant(shape[1:3])
        return editor.emit(
            "RESIZE_NEAREST_NEIGHBOR", [x, size], shape, options("ResizeNearestNeighbor")
        )
    times = [new // old for new, old in zip(shape, x.shape, strict=True)]
    return editor.emit("TILE", [x, editor.constant(times)], shape)


def times_ones(editor: Editor, x: Tensor) -> Tensor:
    """A per-channel constant has zeros in its spare lanes, which clears any finite value."""
    return binary(editor, "MUL", x, editor.constant(np.ones(x.shape[-1]), like=x))


def sliced_whole(editor: Editor, x: Tensor) -> Tensor:
    """A slice writes zeros into its spare lanes. A step over the one batch item keeps it alive."""
    bounds = (0,) * x.rank, x.shape, (2,) + (1,) * (x.rank - 1)
    return editor.emit(
        "STRIDED_SLICE", [x, *map(editor.constant, bounds)], None, options("StridedSlice")
    )


def tiled_once(editor: Editor, x: Tensor, output: Target = None) -> Tensor:
    """A copy that both engines make lane by lane, so that its spare lanes are zeros."""
    return editor.emit("TILE", [x, editor.constant((1,) * x.rank)], output)


def compute_as(editor: Editor, shape: Shape) -> None:
    """The operator writes this shape, and a RESHAPE gives its output the old one."""
    if shape != editor.output.shape:
        reshape(editor, editor.divert_output(shape), editor.output)


def as_map(shape: Shape) -> Shape:
    return (1,) * (4 - len(shape)) + shape
