"""Faults around SPLIT, whose several outputs ML Drift's passes take for one."""

from glfuse.ir.fault import ON_CL, ON_DRIFT, Fault

SPLIT_HALVES_MERGED = Fault(
    "split_halves_merged",
    summary="an ADD or CONCATENATION of all the pieces of a SPLIT is dropped",
    remedy="Take each piece with a SLICE",
    engines=ON_CL + ON_DRIFT,
)


SPLIT_PIECES_REORDERED = Fault(
    "split_pieces_reordered",
    summary="dropping a slice or a resize after a SPLIT changes the order of its pieces",
    remedy="Take each piece with a SLICE",
    engines=ON_CL + ON_DRIFT,
)


FUSED_INTO_SPLIT = Fault(
    "fused_into_split",
    summary="an operator is linked into SPLIT's kernel, and reads a piece that this writes",
    remedy="Take each piece with a SLICE",
    engines=ON_DRIFT,
)
