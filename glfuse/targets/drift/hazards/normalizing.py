"""The two spellings of a normalization of the channels that ML Drift runs as one kernel."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from glfuse.faults.normalizing import NORM_OPERANDS_CONFUSED, VARIANCE_IN_ONE_PASS
from glfuse.ir import ops
from glfuse.ir.fault import Hazard
from glfuse.ir.model import FileOperator
from glfuse.targets.drift.hazards.chains import chain, is_plain, is_square, scalar_of
from glfuse.targets.drift.hazards.wiring import Wiring, hazard, main_op, runtime_inputs


class Normalization(NamedTuple):
    operators: list[FileOperator]  # from the first MEAN to the last MUL
    misread: FileOperator | None  # a SUB whose operands are not those that the kernel assumes
    takes_two_passes: bool  # as the file spells it
    before: Sequence[FileOperator] = ()  # what makes two tensors pass for one


def wrong_normalizations(wiring: Wiring) -> Iterator[Hazard]:
    for mean in wiring.operators:
        if (found := normalization(wiring, mean)) is None:
            continue
        start = f"{mean.origin} to {found.operators[-1].origin} run as one kernel"
        pattern = *found.before, *found.operators
        if found.misread:
            message = f"{start}, which assumes other operands than {found.misread.origin} has"
            yield hazard(NORM_OPERANDS_CONFUSED, mean, message, pattern)
        elif found.takes_two_passes:
            message = f"{start}, which loses the variance of values that lie far from 0"
            yield hazard(VARIANCE_IN_ONE_PASS, mean, message, pattern)


def normalization(wiring: Wiring, mean: FileOperator) -> Normalization | None:
    if not _is_mean_of_channels(mean) or not is_plain(mean):
        return None
    return _from_centred_values(wiring, mean) or _from_moments(wiring, mean)


def _from_centred_values(wiring: Wiring, mean: FileOperator) -> Normalization | None:
    """d * rsqrt(mean(square(d)) + epsilon), where d is x - mean(x)."""
    head = chain(wiring, mean, ("MEAN", "SUB"))
    if not head or runtime_inputs(centre := head[1])[1:] != [mean.outputs[0]]:
        return None
    # It compares the operators that write the two tensors, and no operator writes an input.
    (x, dropped), (minuend, also_dropped) = (wiring.way_back(runtime_inputs(o)[0]) for o in head)
    if (writer := wiring.producers.get(x)) is not wiring.producers.get(minuend):
        return None
    if len(readers := wiring.readers[centre.outputs[0]]) != 2 or not is_plain(centre):
        return None
    rest = chain(wiring, readers[0], ("SQUARE", "MEAN", "ADD", "RSQRT", "MUL"))
    if not rest or rest[-1] is not readers[1]:
        return None
    if scalar_of(rest[2]) is None or not _is_mean_of_channels(rest[1]):
        return None
    before = dropped + also_dropped
    if x is minuend:
        return Normalization(head + rest, None, takes_two_passes=True, before=before)
    before += [writer] if writer else []
    return Normalization(head + rest, centre, takes_two_passes=True, before=before)


def _from_moments(wiring: Wiring, mean: FileOperator) -> Normalization | None:
    """(x - mean(x)) * (rsqrt(mean(square(x)) - square(mean(x)) + epsilon) * ones)."""
    x, readers = runtime_inputs(mean)[0], wiring.readers[mean.outputs[0]]
    if len(readers) != 2:
        return None
    squared, centre = sorted(readers, key=is_square, reverse=True)
    square = next(filter(is_square, wiring.readers[x]), None)
    if square is None or x not in centre.inputs:
        return None
    power = chain(wiring, square, ("SQUARE", "MEAN", "SUB"))
    scale = chain(wiring, squared, ("SQUARE", "SUB", "ADD", "RSQRT", "MUL", "MUL"))
    scaled = chain(wiring, centre, ("SUB", "MUL"))
    if not (power and scale and scaled) or (power[2], scaled[1]) != (scale[1], scale[5]):
        return None
    gains = [t.data for t in scale[4].inputs if t and t.data is not None and t.size > 1]
    if scalar_of(scale[2]) is None or not gains or (gains[0] != 1).any():
        return None
    assumed = (centre, x), (power[2], power[1].outputs[0])
    misread = next((own for own, minuend in assumed if own.inputs[0] is not minuend), None)
    return Normalization([mean, centre, *power[:2], *scale], misread, takes_two_passes=False)


def _is_mean_of_channels(operator: FileOperator) -> bool:
    op = main_op(operator)
    if operator.origin.name != "MEAN" or not isinstance(op, ops.Reduce):
        return False
    rank = operator.outputs[0].rank
    return rank > 1 and op.axes == (rank - 1,)
