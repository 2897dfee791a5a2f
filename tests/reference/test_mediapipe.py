"""LiteRT lacks MediaPipe's operators, so their answers here are worked out directly."""

import numpy as np
import pytest

from glfuse.selftest.builder import ModelBuilder
from glfuse.selftest.case import Case
from glfuse.selftest.cases.mediapipe import (
    SAME,
    VALID,
    box_options,
    pool_options,
    transposed_options,
)

# Pixel (x, y) holds 4y + x, so a bilinear sample inside the map does too.
RAMP = np.arange(12).reshape(1, 3, 4, 1)


def run(name, inputs, custom=None, outputs=1):
    builder, inputs = ModelBuilder(), [np.float32(x) for x in inputs]
    results = [builder.tensor(()) for _ in range(outputs)]
    builder.operator(name, [builder.input(x.shape) for x in inputs], results, custom=custom)
    return Case(builder.build(*results), inputs).reference_outputs()


def one_channel(rows):
    return np.array(rows)[None, :, :, None]


def matrix(top, second):
    return [[top, second, [0, 0, 1, 0], [0, 0, 0, 1]]]


@pytest.mark.parametrize(("padding", "crop"), [(VALID, 0), (SAME, 1)])
def test_transposed_convolution_scatters_each_pixel(padding, crop):
    rng = np.random.default_rng(0)
    x, weights, bias = (rng.random(s, np.float32) for s in [(1, 2, 4, 3), (2, 4, 4, 3), (2,)])
    builder = ModelBuilder()
    operands = [builder.input(x.shape), builder.constant(weights), builder.constant(bias)]
    custom = transposed_options(padding, (2, 2))
    result = builder.op("Convolution2DTransposeBias", operands, custom=custom)
    whole = np.zeros((1, 6, 10, 2)) + bias
    for row, column, down, across in np.ndindex(2, 4, 4, 4):
        whole[0, 2 * row + down, 2 * column + across] += (
            weights[:, down, across] @ x[0, row, column]
        )

    (actual,) = Case(builder.build(result), [x]).reference_outputs()

    np.testing.assert_allclose(actual, whole[:, crop : 6 - crop, crop : 10 - crop], rtol=1e-6)


def test_pool_records_the_first_maximum_of_each_window():
    x = one_channel([[1, 2, -7, -3], [9, 4, -3, -5]])
    values, places = run("MaxPoolingWithArgmax2D", [x], pool_options(SAME, (2, 2), (2, 2)), 2)
    np.testing.assert_array_equal(values, one_channel([[9, -3]]))
    np.testing.assert_array_equal(places, one_channel([[2, 1]]))


def test_places_count_the_padding():
    x = one_channel([[-1, -2, -3]])
    values, places = run("MaxPoolingWithArgmax2D", [x], pool_options(SAME, (3, 3), (2, 2)), 2)
    np.testing.assert_array_equal(values, one_channel([[-1, -2]]))
    np.testing.assert_array_equal(places, one_channel([[4, 3]]))


def test_unpooling_puts_values_back():
    operands = [one_channel([[9, -3]]), one_channel([[2, 1]])]
    (actual,) = run("MaxUnpooling2D", operands, pool_options(SAME, (2, 2), (2, 2)))
    np.testing.assert_array_equal(actual, one_channel([[0, 0, 0, -3], [9, 0, 0, 0]]))


@pytest.mark.parametrize(
    ("points", "expected"),
    [
        # An upright box of 8 by 4 around (6, 5), which the options widen to 12 by 5.
        ([[2, 3, 9], [10, 3, 9], [4, 7, 9]], matrix([2, 0, 0, 0], [0, 1.25, 0, 2.5])),
        # The same, turned by a quarter: (x, y) becomes (-y, x).
        ([[-3, 2, 9], [-3, 10, 9], [-7, 4, 9]], matrix([0, -1.25, 0, -2.5], [2, 0, 0, 0])),
    ],
)
def test_matrix_maps_the_crop_onto_the_box(points, expected):
    (actual,) = run("Landmarks2TransformMatrix", [[points]], box_options([0, 1, 2], 0, 1))
    np.testing.assert_allclose(actual, expected, atol=1e-6)


def test_landmarks_keep_their_depth():
    operands = [[[[1, 2, 3], [0, -1, 5]]], matrix([2, 1, 7, 10], [0, 3, 7, -1])]
    np.testing.assert_array_equal(run("TransformLandmarks", operands), [[[[14, 5, 3], [9, -4, 5]]]])


def test_transformed_tensor_is_zero_outside_the_map():
    shifted = matrix([1, 0, 0, 1.25], [0, 1, 0, 0.5])
    crop = {"output_height": 2, "output_width": 3}
    (actual,) = run("TransformTensorBilinear", [RAMP, shifted], crop)
    np.testing.assert_array_equal(actual, one_channel([[3.25, 4.25, 0], [7.25, 8.25, 0]]))


def test_resampler_fades_out_at_the_edge():
    (actual,) = run("Resampler", [RAMP, [[[[1.5, 0.25], [3.5, 2], [-1, 1]]]]])
    np.testing.assert_array_equal(actual, one_channel([[2.5, 5.5, 0]]))
