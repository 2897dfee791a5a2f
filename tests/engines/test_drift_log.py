from glfuse.engines.drift.log import splits_in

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
