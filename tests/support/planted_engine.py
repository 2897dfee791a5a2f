"""A command engine: LiteRT's interpreter, on a model into which a fault is planted first.

python planted_engine.py FAULT MODEL INPUTS OUTPUTS. Each run adds a line to $PLANTED_LOG.
"""

import os
import sys
import time
from pathlib import Path

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

CODES = schema.BuiltinOperator


def planted(fault, content):
    root = schema.ModelT.InitFromPackedBuf(content, 0)
    graph = root.subgraphs[0]
    root.operatorCodes.append(schema.OperatorCodeT(CODES.NEG, None, 1, CODES.NEG))
    kinds = [root.operatorCodes[operator.opcodeIndex].builtinCode for operator in graph.operators]
    writers = {writer.outputs[0]: kind for writer, kind in zip(graph.operators, kinds, strict=True)}
    for operator, kind in zip(graph.operators, kinds, strict=True):
        x = operator.inputs[0]
        is_fused = (
            sum(x in reader.inputs for reader in graph.operators) == 1 and x not in graph.outputs
        )
        strikes = {
            "cos": kind == CODES.COS,
            "cos_after_abs": kind == CODES.COS and writers.get(x) == CODES.ABS and is_fused,
            "cos_or_last_abs": kind == CODES.COS
            or (kind == CODES.ABS and operator.outputs[0] in graph.outputs),
            "pow": kind == CODES.POW,
        }
        if strikes.get(fault):
            operator.opcodeIndex, operator.inputs = len(root.operatorCodes) - 1, [x]
        if kind == CODES.COS and fault == "crash":
            os.abort()
        if kind == CODES.COS and fault == "hang":
            time.sleep(600)
    builder = flatbuffers.Builder()
    builder.Finish(root.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def outputs_of(fault, content, inputs):
    interpreter = Interpreter(model_content=planted(fault, content))
    interpreter.allocate_tensors()
    for detail, array in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(detail["index"], array)
    interpreter.invoke()
    return [interpreter.get_tensor(output["index"]) for output in interpreter.get_output_details()]


if __name__ == "__main__":
    fault, model, inputs, outputs = sys.argv[1:]
    with Path(os.environ.get("PLANTED_LOG", os.devnull)).open("a") as log:
        print(model, file=log)
    stored = np.load(inputs)
    arrays = [stored[f"arg{number}"] for number in range(len(stored))]
    results = outputs_of(fault, Path(model).read_bytes(), arrays)
    np.savez(outputs, **{f"out{number}": array for number, array in enumerate(results)})
