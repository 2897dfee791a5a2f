"""Changes that cannot make a model right in fp16 are still worth having if they help much."""

import math

from glfuse.engines.engine import Engine
from glfuse.repair.draft import Draft

_LEAST_GAIN = 2


def gain_in_fp16(old: Draft, new: Draft) -> str | None:
    """In words, if the error has fallen far on every engine that both are wrong on."""
    errors = {engine: (_error(old, engine), _error(new, engine)) for engine in old.job.engines}
    pairs = {engine: pair for engine, pair in errors.items() if all(pair)}
    if not pairs or not all(_is_gain(*pair) for pair in pairs.values()):
        return None
    falls = (f"from {old:.2g} to {new:.2g} on {e.name}" for e, (old, new) in pairs.items())
    return f"in fp16 its largest error fell {', and '.join(falls)}"


def _is_gain(before: float, after: float) -> bool:
    """Beyond its whole scale, one error is as bad as another."""
    return after * _LEAST_GAIN < min(before, 1)


def _error(draft: Draft, engine: Engine) -> float:
    """Of the outputs that are wrong in fp16; 0 if none is."""
    report = draft.judged(engine).report
    rows = report.outputs if engine.options.fp16 else report.fp16_outputs
    names = {tensor.name for tensor in draft.model.graph.outputs}  # not what it hands to the CPU
    wrong = (row for row in rows if row.fails and row.name in names)
    errors = (math.inf if math.isnan(row.fused) else row.fused for row in wrong)
    return max(errors, default=0)
