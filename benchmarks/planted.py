"""Plants errors in right outputs, and counts those that the verdict catches and its false alarms.

python -m benchmarks.planted [MODEL...] [--seed N] [--plants N] [--inputs FOLDER]

With no model it takes MediaPipe's. Inputs are NAME.npz beside the model or in FOLDER, else
random, and the seed shifts them. Outputs are judged as a capture is, with no second run to help.
"""

import argparse
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from glfuse.base.errors import DelegateError, InputError
from glfuse.checking.expectation import Expectation
from glfuse.engines.engine import Engine
from glfuse.importers import ModelFile, open_model
from glfuse.importers.known_models import KNOWN_MODELS
from glfuse.importers.samples import load_samples
from glfuse.ir.graph import Graph
from glfuse.ir.layout import Array
from glfuse.ir.model import Model
from glfuse.ir.ops import Operator
from glfuse.ir.tensor import LEAST_NORMAL_HALF, Tensor
from glfuse.reference import evaluate
from glfuse.reference.compare import TOLERANCES, error_of
from glfuse.request import Request

# A plant counts if it moves some value by so many times the most that real engines were off there.
FACTORS = (10, 30, 100)
WELL_BEYOND = 30
_VARIANTS = 4  # of the inputs, each a little different, to sample the engines' roundings
_SHIFT, _JITTER = 0.05, 0.001
_FORMATS = {"fp32": (2.0**-24, 2.0**-126), "fp16": (2.0**-11, LEAST_NORMAL_HALF)}

Rng = np.random.Generator
Runs = dict[tuple[str, str], list[list[Array]]]  # by engine and precision: each variant's outputs


def _along_an_axis(values: Array, rng: Rng) -> Array:
    """A view with one axis that is longer than 1, if there is any, moved to the front."""
    axes = [axis for axis, size in enumerate(values.shape) if size > 1]
    return np.moveaxis(values, rng.choice(axes), 0) if axes else values.reshape(1)


def zero_a_channel(values: Array, rng: Rng) -> None:
    channels = _along_an_axis(values, rng)
    channels[rng.integers(len(channels))] = 0


def swap_a_pair(values: Array, rng: Rng) -> None:
    places = rng.integers(values.size, size=2)
    values.flat[places] = values.flat[places[::-1]]


def shift_a_row(values: Array, rng: Rng) -> None:
    rows = _along_an_axis(values, rng)
    row = rows[(slice(None), *(rng.integers(size) for size in rows.shape[1:]))]
    row[:] = np.roll(row, 1)


def scale_a_piece(values: Array, rng: Rng) -> None:
    pieces = _along_an_axis(values, rng)
    start = rng.integers(len(pieces))
    piece = pieces[start : start + max(len(pieces) // 4, 1)]
    piece[...] = piece * rng.choice([0.5, 0.8, 0.9, 1.1, 1.25, 2])


def add_infinities(values: Array, rng: Rng) -> None:
    if values.dtype.kind == "f":
        values.flat[rng.integers(values.size, size=3)] = rng.choice([-np.inf, np.inf], 3)


PLANTS: Sequence[Callable[[Array, Rng], None]] = (
    *(zero_a_channel, swap_a_pair, shift_a_row, scale_a_piece, add_infinities),
)


def _shifted(inputs: Sequence[Array], share: float, rng: Rng) -> list[Array]:
    return [
        (x * rng.normal(1, share, x.shape)).astype(x.dtype) if x.dtype.kind == "f" else x
        for x in inputs
    ]


def _runs(
    engines: Sequence[Engine], file: ModelFile, model: Model, variants: Sequence[list[Array]]
) -> Runs:
    runs: Runs = {}
    for engine in engines:
        for precision in TOLERANCES if engine.has_precisions else ["fp32"]:
            # An engine that refuses the model has no right outputs to give.
            refusals = suppress(DelegateError, InputError)
            with refusals, engine.at(precision).load(file, model) as session:
                runs[engine.name, precision] = [
                    list(map(Tensor.to_values, model.graph.outputs, session.run(inputs)))
                    for inputs in variants
                ]
    return runs


class Campaign:
    def __init__(self, engines: Sequence[Engine], seed: int, plants: int) -> None:
        self._engines, self._seed, self._plants = engines, seed, plants
        self.tally: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)

    def try_model(self, name: str, data: Path | None) -> None:
        file, rng = open_model(name), np.random.default_rng([self._seed, *Path(name).stem.encode()])
        inputs = _shifted(load_samples(file, data, seed=self._seed)[0].arrays, _SHIFT, rng)
        variants = [_shifted(inputs, _JITTER, rng) for _ in range(_VARIANTS)]
        model = file.operators([x.shape for x in inputs])
        expectations = [Expectation(model, x, evaluate(model.graph, x)) for x in variants]
        runs = _runs(self._engines, file, model, variants)
        for place, tensor in enumerate(model.graph.outputs):
            for precision in TOLERANCES:
                judges = [replace(e, is_half=precision == "fp16") for e in expectations]
                if right := dict(_right_runs(runs, precision, place, tensor, judges)):
                    self._try_output(name, tensor, precision, judges, right, rng)

    def _try_output(
        self,
        name: str,
        tensor: Tensor,
        precision: str,
        judges: Sequence[Expectation],
        right: dict[str, list[Array]],
        rng: Rng,
    ) -> None:
        kind = "quantized" if _is_quantized(judges[0].model) else "float"
        tally = self.tally[kind, precision]
        for engine, outputs in right.items():
            for judge, values in zip(judges, outputs, strict=True):
                tally["right"] += 1
                if judge.fails(values, tensor):
                    tally["falsely flagged"] += 1
                    print(f"{name}: false alarm on {tensor.name!r}, {engine}, {precision}")
        rounding = _rounding(tensor, precision, judges, right)
        sources = [outputs[0] for outputs in right.values()]
        for plant in PLANTS * self._plants:
            original = sources[rng.integers(len(sources))]
            plant(values := original.copy(), rng)
            if tensor.quantization:  # only what the output's type can hold
                values = tensor.to_values(tensor.from_values(values))
            excess = np.max(np.abs(values.astype(np.float64) - original) / rounding, initial=0)
            is_caught = excess > min(FACTORS) and judges[0].fails(values, tensor)
            for factor in (factor for factor in FACTORS if excess > factor):
                tally[f"planted {factor}"] += 1
                tally[f"caught {factor}"] += is_caught
            if excess > WELL_BEYOND and not is_caught:
                what = f"{plant.__name__} in {tensor.name!r}, {precision}"
                print(f"{name}: missed {what}, at {excess:.0f} times its rounding", flush=True)


def _is_quantized(model: Model) -> bool:
    tensors = (tensor for operator in model.file_operators for tensor in operator.inputs if tensor)
    return any(tensor.quantization or tensor.scales is not None for tensor in tensors)


def _right_runs(
    runs: Runs, precision: str, place: int, tensor: Tensor, judges: Sequence[Expectation]
) -> Iterator[tuple[str, list[Array]]]:
    """Right by another measure than the one under test: a share of the output's largest value.

    LiteRT's interpreter is right by definition, and shows what quantization adds to that share.
    """

    def error(outputs: list[list[Array]]) -> float:
        pairs = zip(outputs, judges, strict=True)
        return max(error_of(ours[place], judge.values[tensor], tensor) for ours, judge in pairs)

    on_cpu = error(runs["cpu", "fp32"]) if ("cpu", "fp32") in runs else 0
    for (engine, its_precision), outputs in runs.items():
        if its_precision == precision and error(outputs) <= TOLERANCES[precision] + 2 * on_cpu:
            yield engine, [ours[place] for ours in outputs]


def _rounding(
    tensor: Tensor, precision: str, judges: Sequence[Expectation], right: dict[str, list[Array]]
) -> Array:
    """For each value: the most that a right engine was off, and at least the format's own step."""
    share, least = _FORMATS[precision]
    wanted = [judge.values[tensor].astype(np.float64) for judge in judges]
    seen = np.abs(np.array(list(right.values()), np.float64) - wanted).max((0, 1))
    step = _step_of(judges[0].graph, tensor) or share * np.abs(wanted[0])
    return np.maximum(seen, np.maximum(step, least))


def _step_of(graph: Graph[Operator], tensor: Tensor) -> float:
    """Of a quantized output, also if a DEQUANTIZE hands it out as floats; else 0."""
    key = graph.producer(tensor)
    if key is not None and not tensor.quantization and graph[key].origins[0].name == "DEQUANTIZE":
        tensor = graph[key].inputs[0]
    return tensor.quantization.scale if tensor.quantization else 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="*", default=list(KNOWN_MODELS))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--plants", type=int, default=10, help="of each kind, in each output")
    parser.add_argument("--inputs", type=Path, help="a folder with an .npz for each model")
    arguments = parser.parse_args()
    with closing(Request().named_engine("drift")) as drift:
        engines = [drift, *map(Request().named_engine, ("gl", "cpu"))]
        engines.append(Request("tuned").named_engine("gl"))
        campaign = Campaign(engines, arguments.seed, arguments.plants)
        for name in arguments.models:
            beside = Path(name).with_suffix(".npz")
            places = [beside, *([arguments.inputs / beside.name] if arguments.inputs else ())]
            campaign.try_model(name, next(filter(Path.exists, places), None))
    total = sum(campaign.tally.values(), Counter[str]())
    for label, tally in (*sorted(campaign.tally.items()), (("all",), total)):
        shares = (f"{tally[f'caught {n}']}/{tally[f'planted {n}']} beyond {n}x" for n in FACTORS)
        alarms = f"{tally['falsely flagged']}/{tally['right']} falsely flagged"
        print(f"{' '.join(label):15} caught {', '.join(shares)}; {alarms}")
    caught, planted = total[f"caught {WELL_BEYOND}"], total[f"planted {WELL_BEYOND}"]
    return int(not planted or caught < 0.99 * planted or total["falsely flagged"] > 0)


if __name__ == "__main__":
    sys.exit(main())
