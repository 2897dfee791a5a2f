"""GLSL expressions that address a tensor by its own axes, whatever its rank."""

import math
from collections.abc import Sequence

from glfuse.ir.code import Template
from glfuse.ir.kernel import AT_GID, input_name
from glfuse.ir.layout import LANES, Shape
from glfuse.ir.tensor import Tensor

Coordinates = Sequence[str]


def split_index(index: str, sizes: Shape) -> list[str]:
    """The coordinates of a row-major index."""
    coordinates = []
    for axis, size in enumerate(sizes):
        inner = math.prod(sizes[axis + 1 :])
        coordinate = f"({index})" if inner <= 1 else f"(({index}) / {inner})"
        if math.prod(sizes[:axis]) > 1:
            coordinate = f"({coordinate} % {size})"
        coordinates.append(coordinate if size > 1 else "0")
    return coordinates


def join_index(coordinates: Coordinates, sizes: Shape) -> str:
    """The inverse of `split_index`."""
    terms = []
    for axis, coordinate in enumerate(coordinates):
        inner = math.prod(sizes[axis + 1 :])
        if coordinate != "0":
            terms.append(f"({coordinate}) * {inner}" if inner != 1 else f"({coordinate})")
    return " + ".join(terms) or "0"


def own_coordinates(shape: Shape) -> list[str]:
    """The output element at `gid`; the source defines `channel`."""
    return [*split_index("gid.y", shape[:-2]), "gid.x", "channel"][-len(shape) :] if shape else []


def read_at_gid(position: int) -> str:
    return str(Template(input_name(position), AT_GID))


def read_texel(position: int, tensor: Tensor, pixel: Coordinates, slice_index: str) -> str:
    """One slice of the pixel at these coordinates: all but the last."""
    return str(Template(input_name(position), (*pixel_place(tensor, pixel), slice_index)))


def pixel_place(tensor: Tensor, pixel: Coordinates) -> tuple[str, str]:
    """The column and the row of its layout."""
    return (pixel[-1] if pixel else "0"), join_index(pixel[:-1], tensor.shape[:-2])


def read_slice(position: int, tensor: Tensor, coordinates: Coordinates) -> str:
    """The slice that holds an element."""
    channel = coordinates[-1] if coordinates else "0"
    return read_texel(position, tensor, coordinates[:-1], f"({channel}) >> 2")


def read_element(position: int, tensor: Tensor, coordinates: Coordinates) -> str:
    channel = coordinates[-1] if coordinates else "0"
    return f"{read_slice(position, tensor, coordinates)}[({channel}) & 3]"


def broadcast_to(coordinates: Coordinates, shape: Shape) -> list[str]:
    """Where an operand of this shape is read for an output element."""
    trailing = coordinates[len(coordinates) - len(shape) :]
    return [at if size != 1 else "0" for at, size in zip(trailing, shape, strict=True)]


def used_lanes(tensor: Tensor) -> range:
    return range(min(tensor.layout.channels, LANES))


def spare_lanes(tensor: Tensor) -> range:
    """Those of its last slice that hold no channel."""
    return range(tensor.layout.channels % LANES or LANES, LANES)
