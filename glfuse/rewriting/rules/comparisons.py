"""For targets whose booleans can only go from a comparison straight into a CAST or a SELECT."""

from glfuse.faults.axes import FIRST_AXIS_AS_BATCH
from glfuse.faults.broadcasting import OPERAND_NOT_REPEATED
from glfuse.ir import ops
from glfuse.ir.builder import COMPARISONS
from glfuse.ir.tensor import BOOL, FLOAT32, Tensor
from glfuse.module.operators import Stored
from glfuse.rewriting.rule import Role, Site, rule
from glfuse.rewriting.rules import masks
from glfuse.rewriting.rules.operands import whole
from glfuse.rewriting.rules.views import is_map, on_maps, rows_as_map


def _is_indirect(site: Site) -> bool:
    """Whether booleans are compared, but the node's own come from something else."""
    abilities, source = site.around.abilities, site.around.producers.get(site.x)
    if abilities.booleans or not abilities.comparisons or site.x.dtype != BOOL or source is None:
        return False
    is_comparison = source.label in COMPARISONS and source.inputs[0].dtype != BOOL
    return not (is_comparison or isinstance(source.op, Stored))


def _condition(site: Site, mask: Tensor) -> Tensor:
    return site.elementwise("greater", mask, 0.5)


@rule(ops.Elementwise, "computed the condition as a mask of 0 and 1", Role.SIMPLIFIES)
def mask_from_comparisons(site: Site, op: ops.Elementwise) -> Tensor | None:
    return masks.moved_cast(site, op) if _is_indirect(site) else None


@rule(ops.Elementwise, "took its condition from a mask of 0 and 1", Role.SIMPLIFIES)
def condition_from_mask(site: Site, op: ops.Elementwise) -> Tensor | None:
    if op.function != "select" or site.output.dtype != FLOAT32 or not _is_indirect(site):
        return None
    condition, *branches = site.node.inputs
    return site.again(
        [_condition(site, masks.mask_of(site, condition)), *branches], site.output.shape
    )


@rule(
    ops.Elementwise,
    "gave its condition and its branches one shape, of rank 4",
    cures=[FIRST_AXIS_AS_BATCH, OPERAND_NOT_REPEATED],
)
def select_on_maps(site: Site, op: ops.Elementwise) -> Tensor | None:
    shape, (condition, *branches) = site.output.shape, site.node.inputs[:3]
    if op.function != "select" or site.output.dtype != FLOAT32 or not shape:
        return None
    is_whole = all(x.shape == shape or not x.rank for x in site.node.inputs)
    if not site.around.abilities.comparisons or (is_map(site.output) and is_whole):
        return None
    view = rows_as_map(shape)
    mask = masks.mask_of(site, condition)
    if mask.data is not None:  # a comparison needs a computed operand
        return None
    mask, *branches = (
        site.reshape(x, ()) if _is_number(x) else site.reshape(whole(site, x, shape), view)
        for x in (mask, *branches)
    )
    return site.elementwise("select", _condition(site, mask), *branches)


def _is_number(x: Tensor) -> bool:
    return x.data is not None and x.size == 1


@rule(ops.Elementwise, "compared at rank 4, by way of a mask", cures=[FIRST_AXIS_AS_BATCH])
def comparison_on_maps(site: Site, op: ops.Elementwise) -> Tensor | None:
    if op.function not in COMPARISONS or (booleans := on_maps(site)) is None:
        return None
    return _condition(site, site.reshape(masks.mask_of(site, booleans), site.output.shape))


RULES = (mask_from_comparisons, condition_from_mask, select_on_maps)
REPAIRS = (select_on_maps, comparison_on_maps)
