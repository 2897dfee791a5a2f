"""Outputs that no operator writes for them alone. No operator is to blame, so none is edited."""

from glfuse.ir.fault import ON_DRIFT, Fault

INPUT_PASSED_THROUGH = Fault(
    "input_passed_through",
    summary="an input that is also an output is lost, and reads as zeros everywhere",
    remedy="Return a copy of the input, such as a SUB of 0",
    engines=ON_DRIFT,
    is_at_edge=True,
)


OUTPUT_LISTED_TWICE = Fault(
    "output_listed_twice",
    summary="of a tensor that is two outputs, the first comes back as zeros",
    remedy="Let an operator of its own write each output, such as a SUB of 0",
    engines=ON_DRIFT,
    is_at_edge=True,
)
