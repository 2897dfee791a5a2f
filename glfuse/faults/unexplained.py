"""What a check reports when it can name no cause, or can prove nothing."""

from glfuse.ir.fault import Detection, Fault

MISMATCH = Fault(
    "mismatch",
    summary="a result is wrong, and no known fault explains it",
    remedy="`glfuse reduce` shrinks the model to a case that is ready for a bug report",
    detection=Detection.RUN,
    engines=(),
)


NOT_REPEATABLE = Fault(
    "not_repeatable",
    summary="the engine gives two results for one model and the same inputs",
    remedy="Check the connection and the device, then run the check again",
    detection=Detection.RUN,
    engines=(),
)


REFERENCE_MISMATCH = Fault(
    "reference_mismatch",
    summary="glfuse's own reference disagrees with LiteRT's interpreter",
    remedy="Trust no other result for this model, and report it with `glfuse reduce`",
    detection=Detection.RUN,
    engines=(),
)


INCONCLUSIVE_OUTPUT = Fault(
    "inconclusive_output",
    summary="an output is empty, constant, saturated or NaN (only a warning)",
    remedy="Give inputs that are typical of the model's use, with --inputs",
    detection=Detection.RUN,
    engines=(),
)
