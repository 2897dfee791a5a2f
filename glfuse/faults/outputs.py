"""Faults in how an engine hands its outputs over."""

from glfuse.ir.fault import ON_CL, ON_DRIFT, Fault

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


OUTPUT_DISPLACED = Fault(
    "output_displaced",
    summary="a result that nothing reads takes the place of an output that something reads",
    remedy="Give the output a copy of its own, such as a SUB of 0",
    engines=ON_CL,
)
