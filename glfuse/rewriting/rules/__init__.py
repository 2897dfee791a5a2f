"""All the rules. Each list has the cheaper forms first."""

from collections.abc import Sequence
from dataclasses import replace

from glfuse.faults.unexplained import MISMATCH
from glfuse.ir.fault import Fault
from glfuse.rewriting.rule import Role, Rule
from glfuse.rewriting.rules import (
    borders,
    cleanup,
    comparisons,
    composites,
    copies,
    functions,
    indexing,
    layers,
    masks,
    operands,
    products,
    reductions,
    rescaling,
    running_sums,
    stable,
    stored_layers,
    swaps,
    transposes,
    views,
)

# These keep an engine's own operator, and give it operands that the engine takes.
KEEPING = tuple(
    replace(rule, role=Role.KEEPS_OPERATOR)
    for rule in (
        operands.align_ranks,
        *views.RULES,
        operands.swap_operands,
        operands.expand_first_operand,
        operands.expand_branches,
        indexing.reversal_on_maps,
        products.product_on_maps,
        products.plain_product,
        reductions.reduction_on_maps,
        running_sums.running_sum_on_maps,
        swaps.transpose_in_fewer_axes,
    )
)
# These keep a quantized operator of the file, and so the way in which the CPU rounds it.
KEEPING_STEPS = (
    *KEEPING,
    *(
        replace(rule, role=Role.KEEPS_OPERATOR)
        for rule in (operands.expand_operands, layers.rows_on_maps, stored_layers.ungroup)
    ),
)

_DECOMPOSING = (*functions.RULES, *products.RULES, *indexing.RULES)
# On tensors of any shape, where transposes can still be seen and cancelled.
SIMPLIFYING = (
    *cleanup.RULES,
    *transposes.RULES,
    *cleanup.JOINING_RULES,
    *_DECOMPOSING,
    *comparisons.RULES,
    *masks.RULES,
)
# Down to operators on maps, which every engine has kernels for.
LEGALIZING = (
    *cleanup.RULES,
    *transposes.RULES,
    products.product_as_layer,
    *comparisons.RULES,
    *KEEPING,
    *_DECOMPOSING,
    *swaps.RULES,
    *reductions.RULES,
    running_sums.running_sum_by_doubling,
    *layers.RULES,
    *views.RULES,
    *operands.RULES,
)

_REPAIRING = (
    *borders.RULES,
    *comparisons.REPAIRS,
    *composites.RULES,
    *copies.RULES,
    *functions.REPAIRS,
    *indexing.REPAIRS,
    layers.repeat_channels,
    layers.keep_leading_axes,
    layers.rows_on_maps,
    layers.split_groups,
    layers.write_out_cell,
    operands.swap_operands,
    operands.expand_operands,
    products.product_as_layer,
    products.product_on_maps,
    products.plain_product,
    reductions.keep_reduced_axes,
    reductions.pool_as_maxima,
    reductions.mean_as_pool,
    *stable.RULES,
    *rescaling.RULES,
    masks.finite_logit_mask,
    running_sums.running_sum_on_maps,
    running_sums.running_sum_by_doubling,
    *stored_layers.RULES,
    swaps.transpose_in_fewer_axes,
    *views.RULES,
)


# Other spellings of one operator, with no fault in mind.
_RESPELLING = (*KEEPING, *layers.RULES, *operands.RULES)


def rules_to_try(fault: Fault) -> Sequence[Rule]:
    """A fault without a name has no cure, but a run can show that another spelling avoids it."""
    return _RESPELLING if fault is MISMATCH else rules_for(fault)


def rules_for(fault: Fault) -> list[Rule]:
    """Those that cure it at one site. A blocker has none: the model is lowered instead."""
    return [rule for rule in _REPAIRING if fault in rule.cures]


def has_repair(fault: Fault) -> bool:
    return fault.is_blocker or fault.is_at_edge or bool(rules_for(fault))
