"""Cases of the Fourier transform, and of the complex tensors that follow it."""

from numpy.random import Generator

from glfuse.ir.layout import Shape
from glfuse.selftest.builder import ModelBuilder, Ref, options
from glfuse.selftest.cases.control import integer, written


def spectrum(
    builder: ModelBuilder,
    shape: Shape = (1, 3, 1, 16),
    lengths: Shape = (1, 16),
    x: Ref | None = None,
) -> Ref:
    result = (*shape[:-2], lengths[0], lengths[1] // 2 + 1)
    operands = [x or builder.input(shape), integer(builder, lengths)]
    return builder.op("RFFT2D", operands, result, dtype="complex64")


def real(builder: ModelBuilder, name: str, z: Ref) -> Ref:
    return builder.op(name, [z], dtype="float32")


@written("RFFT2D-long", shape=(2, 1, 2000), lengths=(1, 2048))
@written("RFFT2D-cropped_and_padded", shape=(2, 5, 6), lengths=(4, 8))
@written("RFFT2D-plain", shape=(1, 3, 1, 16), lengths=(1, 16))
def _transform(builder: ModelBuilder, rng: Generator, shape: Shape, lengths: Shape) -> list[Ref]:
    z = spectrum(builder, shape, lengths)
    return [real(builder, "REAL", z), real(builder, "IMAG", z)]


@written("REAL-plain", name="REAL")
@written("IMAG-plain", name="IMAG")
@written("COMPLEX_ABS-plain", name="COMPLEX_ABS")
def _squeezed(builder: ModelBuilder, rng: Generator, name: str) -> list[Ref]:
    """As TensorFlow converts the transform of one axis."""
    z = builder.op("SQUEEZE", [spectrum(builder)], (1, 3, 9), options("Squeeze", squeezeDims=[2]))
    return [real(builder, name, z)]


@written("REAL-of_a_product")
def _product(builder: ModelBuilder, rng: Generator) -> list[Ref]:
    z = spectrum(builder)
    gains = builder.constant(rng.normal(size=9) + 1j * rng.normal(size=9), "complex64")
    lifted = builder.op("CAST", [real(builder, "IMAG", z)], dtype="complex64")
    product = builder.op("MUL", [builder.op("MUL", [z, gains]), lifted])
    return [
        real(builder, "CAST", builder.op("RESHAPE", [product, integer(builder, [3, 9])], (3, 9)))
    ]
