import pytest

from glfuse.engines.drift.log import gpu_error_in, splits_in

_LOG = """\
ERROR: Following operations are not supported by GPU delegate:
RESHAPE: Tensor dimensions must be less than 5. model/block_1/Reshape;model/block_1/shape
RESHAPE: Tensor dimensions must be less than 5. transpose
TRANSPOSE: Tensor "a" has bad input dims size: 6.
TRANSPOSE: Tensor "b" has bad input dims size: 6.
22 operations will run on the GPU, and the remaining 20 operations will run on the CPU.
"""


def test_reasons_that_differ_only_in_a_tensors_name_are_one():
    (split,) = splits_in(_LOG)
    assert split.reasons == [
        ("RESHAPE", "Tensor dimensions must be less than 5"),
        ("TRANSPOSE", "Tensor has bad input dims size: 6"),
    ]


@pytest.mark.parametrize(
    "kind",
    [
        *("Validation error", "Out of memory", "Internal error", "Unknown error"),
        *("Unknown reason", "Callback cancelled", "Failed creation"),
    ],
)
def test_every_error_of_the_device_is_seen(kind):
    line = f"E0000 00:00:1.3 46 environment.cc:109] {kind}: it went badly.\n"
    assert gpu_error_in(_LOG + line) == f"{kind}: it went badly"
    assert gpu_error_in(_LOG) is None
