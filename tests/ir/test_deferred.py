"""A deferred constant acts as the array that it stands for, and computes it only when read."""

import numpy as np
import pytest

from glfuse.ir.deferred import LEAST_DEFERRED, Deferred, deferred, fingerprint, zero_padded

VALUES = np.arange(2 * LEAST_DEFERRED, dtype=np.float32).reshape(-1, 2, 8)


@pytest.fixture
def reads():
    return []


@pytest.fixture
def constant(reads):
    return deferred(VALUES.shape, VALUES.dtype, lambda: reads.append(1) or VALUES.copy())


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x[:, None, 1],
        lambda x: x[[3, 1], ..., ::-1],
        lambda x: x.reshape(4, -1).T,
        lambda x: np.reshape(x, (-1, 16)),
        lambda x: x.swapaxes(0, 2).ravel(),
        lambda x: x.transpose(1, 0, 2).mT,
        lambda x: x.astype(np.float64),
        lambda x: zero_padded(x, (len(x), 3, 8)),
    ],
)
def test_a_view_is_computed_only_when_it_is_read(constant, reads, view):
    result, wanted = view(constant), view(VALUES)
    assert (result.shape, result.dtype, len(result)) == (wanted.shape, wanted.dtype, len(wanted))
    assert not reads
    np.testing.assert_array_equal(np.asarray(result), wanted, strict=True)
    assert len(reads) == 1


@pytest.mark.parametrize(
    "use",
    [
        lambda x: 2 * x - 1,
        lambda x: VALUES * x,
        lambda x: x > 5,
        lambda x: x[1, 1, 1],
        lambda x: x.max(0),
        lambda x: x.astype(np.int32),
        lambda x: x.reshape(-1, order="F"),
        lambda x: np.where(np.isinf(x), 0, x),
        lambda x: np.concatenate([x, x]),
        np.ascontiguousarray,
    ],
)
def test_any_other_use_gives_what_the_array_gives(constant, use):
    result = use(constant)
    assert not isinstance(result, Deferred)
    np.testing.assert_array_equal(result, use(VALUES), strict=True)


def test_a_view_that_does_not_fit_fails_at_once(constant, reads):
    with pytest.raises(ValueError, match="cannot reshape"):
        constant.reshape(7, -1)
    with pytest.raises(IndexError):
        constant[:, 2]
    assert not reads


def test_a_small_constant_is_a_plain_array():
    assert type(deferred((3,), np.float64, np.ones, 3)) is np.ndarray


def test_a_long_chain_of_views_does_not_exhaust_the_stack(constant):
    for _ in range(2000):
        constant = deferred(constant.shape, constant.dtype, np.negative, constant)
    np.testing.assert_array_equal(constant, VALUES)


def test_fingerprints_tell_recipes_apart_without_computing_them(constant, reads):
    assert fingerprint(constant[:, 0]) == fingerprint(constant[:, 0])
    assert len({fingerprint(x) for x in (constant[:, 0], constant[:, 1], constant[:, :1])}) == 3
    assert not reads
