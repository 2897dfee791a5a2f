import itertools

import numpy as np
import pytest

from glfuse.selftest.case import Case
from tests.support.lowering import lowered
from tests.support.quirks import sketched

_MOVEMENTS = {"RESHAPE", "SLICE", "PAD", "CONCATENATION", "SPACE_TO_DEPTH", "DEPTH_TO_SPACE"}


def transposed(s, x, order):
    return s.op("TRANSPOSE", [x, s.integers(order)], [x.shape[axis] for axis in order])


@pytest.mark.parametrize(
    ("shape", "order"),
    [
        *(((1, 5, 6, 7), (0, *order)) for order in itertools.permutations((1, 2, 3))),
        ((1, 197, 192), (0, 2, 1)),
        ((1, 3, 17, 9), (0, 2, 3, 1)),
        ((1, 8400, 21), (0, 2, 1)),
        ((1, 21, 8400), (0, 2, 1)),
        ((1, 13, 11, 64), (0, 2, 1, 3)),
    ],
)
def test_a_transpose_becomes_movements_that_keep_even_infinities(shape, order):
    case = sketched(lambda s: transposed(s, s.input(shape), order))
    (x,) = case.inputs
    x.flat[::7] = np.inf
    outcome = lowered(case)
    outcome.assert_whole()
    assert outcome.names.keys() <= _MOVEMENTS
    np.testing.assert_array_equal(outcome.case.litert_outputs()[0], x.transpose(order))


def test_no_map_gets_a_side_longer_than_a_texture():
    case = sketched(lambda s: transposed(s, s.input((1, 256, 256, 21)), (0, 3, 1, 2)))
    nodes = lowered(case).case.model().graph
    assert max(max(node.output.shape[1:3]) for node in nodes) <= 16384


def test_a_pair_cancels_across_what_lies_between():
    def draw(s):
        x = transposed(s, s.convolution(s.input((1, 5, 6, 7)), channels=8), (0, 3, 1, 2))
        x = s.binary("MUL", x, s.unary("LOGISTIC", s.binary("ADD", x, (8, 1, 1))))
        mean = s.op("MEAN", [x, s.integers([2, 3])], (1, 8, 1, 1), "Reducer", keepDims=True)
        x = s.pad(s.binary("MUL", x, mean), channels=(1, 1))
        return s.convolution(transposed(s, x, (0, 2, 3, 1)))

    outcome = lowered(sketched(draw))
    outcome.assert_same_numbers()
    assert outcome.names == {"CONV_2D": 2, "ADD": 1, "LOGISTIC": 1, "MUL": 2, "MEAN": 1, "PAD": 1}


def test_a_pair_cancels_across_a_reshape():
    def draw(s):
        rows = s.reshape(transposed(s, s.input((1, 5, 6, 7)), (0, 3, 1, 2)), (1, 7, 30))
        return s.unary("TANH", transposed(s, rows, (0, 2, 1)))

    outcome = lowered(sketched(draw))
    outcome.assert_same_numbers()
    assert outcome.names.keys() == {"RESHAPE", "TANH"}


def test_a_transpose_before_a_flattening_goes_into_the_weights():
    def draw(s):
        flat = s.reshape(transposed(s, s.input((1, 5, 6, 7)), (0, 3, 1, 2)), (1, 210))
        operands = [flat, s.constant((4, 210)), s.constant((4,))]
        return s.op("FULLY_CONNECTED", operands, (1, 4), "FullyConnected")

    outcome = lowered(sketched(draw))
    outcome.assert_same_numbers()
    assert outcome.names.keys() == {"RESHAPE", "FULLY_CONNECTED"}


def test_a_large_product_is_made_in_pieces():
    def draw(s):
        operands = s.input((1, 2, 300, 64)), s.input((1, 2, 64, 300))
        scores = s.op("BATCH_MATMUL", operands, (1, 2, 300, 300), "BatchMatMul")
        return s.convolution(s.convolution(scores, channels=512), channels=512)

    case = sketched(draw)
    outcome = lowered(Case(case.content, case.inputs))
    outcome.assert_whole()
    assert outcome.names["MUL"] == 2
    assert max(node.output.size for node in outcome.case.model().graph) <= 1 << 23
    wanted = case.litert_outputs()[0]
    error = np.abs(outcome.case.litert_outputs()[0] - wanted).max()
    assert error < 1e-5 * np.abs(wanted).max()


def test_an_operator_is_not_described_by_the_transpose_that_moved_through_it():
    def draw(s):
        x = transposed(s, s.input((1, 5, 7)), (0, 2, 1))
        return s.op("REDUCE_MAX", [x, s.integers([1, 2])], (1,), "Reducer")

    rewrites = lowered(sketched(draw)).lowered.rewrites
    said = {rewrite.origin.name: rewrite.description for rewrite in rewrites}
    assert said["REDUCE_MAX"] == "wrote it as a pool or a convolution"
