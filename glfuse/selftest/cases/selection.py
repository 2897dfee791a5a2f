"""Gathering, top-k, arg-max, sort, random bits and the detector's post-processing."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from glfuse.ir.layout import Array, Shape
from glfuse.selftest.builder import Body, ModelBuilder, Ref, options
from glfuse.selftest.case import Case
from glfuse.selftest.cases.table import BATCH, CASES, MAP, ODD, RANK5, Constant, Input, case

Add = Callable[[Input], Ref]  # puts an operand into the model

INT8 = partial(Input, dtype="int8", quantization=(0.05, 3))


def places(shape: Shape, below: int, dtype: str = "int32") -> Input:
    return Input(shape, dtype, (0, below - 1))


def gather(axis: int, batch_dims: int = 0) -> Any:
    return options("Gather", axis=axis, batchDims=batch_dims)


case("GATHER-plain", [Input(), places((4,), 5)], gather(1))
case("GATHER-channels", [Input(ODD), places((2, 3), 7, "int64")], gather(-1))
case("GATHER-scalar", [Input(RANK5, "int64"), places((), 2)], gather(0))
case("GATHER-batched", [Input(BATCH), places((2, 6), 4)], gather(2, 1))
case("GATHER-quantized", [INT8(ODD), [2, 0]], gather(2))
case("GATHER_ND-plain", [Input(BATCH), places((6, 2), 2)])
case("GATHER_ND-elements", [Input((3, 4, 5), "int32"), places((2, 7, 3), 3, "int64")])
case("EMBEDDING_LOOKUP-plain", [places((5,), 9), Constant((9, 6))], dtype="float32")
case("EMBEDDING_LOOKUP-deep", [places((3,), 4), Input((4, 2, 5))], dtype="float32")
window = options(
    "StablehloGather",
    offsetDims=[1, 3],
    collapsedSliceDims=[1],
    startIndexMap=[2, 0],
    indexVectorDim=2,
    sliceSizes=[2, 1, 3],
)
case("STABLEHLO_GATHER-plain", [Input((6, 7, 5)), places((3, 4, 2), 9)], window)

for name in ("ARG_MAX", "ARG_MIN"):
    table = partial(options, name.title().replace("_", ""))
    int32, int64 = (
        {"table": table(outputType=n), "dtype": t} for n, t in [(2, "int32"), (4, "int64")]
    )
    case(f"{name}-plain", [Input(), 3], **int32)
    case(f"{name}-ties", [Input(BATCH, "int32", (0, 2)), -3], **int64)
    case(f"{name}-long", [Input((2, 700), "int8"), 1], **int32)


def written_out(name: str) -> Callable[..., None]:
    """Add a case whose outputs differ in type, or that needs a second subgraph."""

    def add(write: Body, **details: Any) -> None:
        def build() -> Case:
            builder, inputs, rng = ModelBuilder(), list[Array](), np.random.default_rng(len(name))
            outputs = write(builder, lambda x: x.add_to(builder, rng, inputs), **details)
            return Case(builder.build(*outputs), inputs)

        CASES[name] = build

    return add


def top_k(builder: ModelBuilder, add: Add, x: Input, k: int) -> list[Ref]:
    shape = (*x.shape[:-1], k)
    outputs = [
        builder.tensor(shape, x.dtype, quantization=x.quantization),
        builder.tensor(shape, "int32"),
    ]
    builder.operator("TOPK_V2", [add(x), builder.constant(k, "int32")], outputs)
    return outputs


written_out("TOPK_V2-plain")(top_k, x=Input(MAP), k=3)
written_out("TOPK_V2-zeros")(top_k, x=Input((2, 9), values=[-0.0, -1, 0, -0.0]), k=5)
written_out("TOPK_V2-long")(top_k, x=Input((2, 3, 300), "int32"), k=17)
written_out("TOPK_V2-int64")(top_k, x=Input((3, 10), "int64", (-(2**62), 2**62)), k=4)
written_out("TOPK_V2-quantized")(top_k, x=INT8((2, 40)), k=6)


def random_bits(
    builder: ModelBuilder, add: Add, algorithm: int, words: int, shape: Shape, dtype: str
) -> list[Ref]:
    state = add(Input((words,), "uint64", values=[0x0123456789ABCDEF, 2**64 - 2, 7][:words]))
    outputs = [builder.tensor((words,), "uint64"), builder.tensor(shape, dtype)]
    table = options("StablehloRngBitGenerator", algorithm=algorithm)
    builder.operator("STABLEHLO_RNG_BIT_GENERATOR", [state], outputs, table)
    return outputs


for variant, algorithm, words, shape, dtype in [
    ("plain", 1, 3, (3, 5), "uint32"),
    ("default", 0, 2, (9,), "int32"),
    ("wide", 1, 2, (7,), "uint64"),
    ("threefry", 2, 2, (4, 3), "uint32"),
    ("threefry_odd", 2, 2, (3, 5), "uint32"),
    ("threefry_wide", 2, 2, (5,), "int64"),
]:
    details = {"algorithm": algorithm, "words": words, "shape": shape, "dtype": dtype}
    written_out(f"STABLEHLO_RNG_BIT_GENERATOR-{variant}")(random_bits, **details)


def sort(builder: ModelBuilder, add: Add, operands: Sequence[Input], axis: int) -> list[Ref]:
    """Descending by the first operand's magnitude."""
    refs = [add(x) for x in operands]
    outputs = [builder.tensor(ref.shape, ref.dtype) for ref in refs]
    table = options("StablehloSort", dimension=axis, isStable=True, comparatorSubgraphIndex=1)
    builder.operator("STABLEHLO_SORT", refs, outputs, table)
    main, builder.graph = builder.graph, ModelBuilder().graph
    pair = [builder.input((), ref.dtype) for ref in refs for _ in range(2)][:2]
    sizes = [builder.op("STABLEHLO_ABS", [x]) for x in pair]
    greater = options("StablehloCompare", comparisonDirection=3)
    builder.graph.outputs = [builder.op("STABLEHLO_COMPARE", sizes, (), greater, "bool").index]
    builder.model.subgraphs.append(builder.graph)
    builder.graph = main
    return outputs


written_out("STABLEHLO_SORT-plain")(sort, operands=[Input((3, 10))], axis=1)
written_out("STABLEHLO_SORT-pairs")(
    sort, operands=[Input((50, 3), "int32"), Input((50, 3))], axis=0
)


def detection(
    builder: ModelBuilder,
    add: Add,
    count: int = 40,
    classes: int = 3,
    background: int = 1,
    **changes: Any,
) -> list[Ref]:
    settings = {
        "y_scale": 10.0,
        "x_scale": 10.0,
        "h_scale": 5.0,
        "w_scale": 5.0,
        "nms_score_threshold": 0.3,
        "nms_iou_threshold": 0.4,
        "num_classes": classes,
        "max_detections": 6,
        "max_classes_per_detection": 1,
        "detections_per_class": 4,
        **changes,
    }
    scores = Input((1, count, classes + background), span=(0, 1))
    operands = [add(Input((1, count, 4))), add(scores), add(Constant((count, 4), span=(0.2, 0.8)))]
    length = settings["max_detections"] * settings["max_classes_per_detection"]
    outputs = [builder.tensor(shape) for shape in [(1, length, 4), (1, length), (1, length), (1,)]]
    builder.operator("TFLite_Detection_PostProcess", operands, outputs, custom=settings)
    return outputs


DETECTIONS: dict[str, dict[str, Any]] = {
    "plain": {},
    "two_classes": {"max_classes_per_detection": 2, "background": 0},
    "regular": {"use_regular_nms": True},
    "regular_few": {"use_regular_nms": True, "nms_score_threshold": 0.95, "max_detections": 20},
    "several_runs": {"count": 1500, "max_detections": 100, "nms_iou_threshold": 0.55},
}
for variant, changes in DETECTIONS.items():
    written_out(f"TFLite_Detection_PostProcess-{variant}")(detection, **changes)
