"""Stands in for adb, and for a phone with `benchmark_model` on which LiteRT's interpreter runs.

The folder $MOCK_PHONE is the phone's /data/local/tmp. $MOCK_TROUBLE makes it misbehave.
"""

import argparse
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

_PHONES_FOLDER = "/data/local/tmp"
_APPLIED = "INFO: Explicitly applied GPU delegate, and the model graph will be"
_LOGS = {
    "none": f"{_APPLIED} completely executed by the delegate.",
    "no_gpu": "",
    "declined": "INFO: Though GPU delegate is explicitly applied, the model graph will not be "
    "executed by the delegate.",
    "partial": "ERROR: Following operations are not supported by GPU delegate:\n"
    "ARG_MAX: Operation is not supported.\n"
    "1 operations will run on the GPU, and the remaining 1 operations will run on the CPU.\n"
    f"{_APPLIED} partially executed by the delegate w/ 1 delegate kernels.",
}


def install(folder, monkeypatch):
    """Puts `adb` and `python` on the PATH, and returns the phone's folder."""
    programs, phone = folder / "bin", folder / "phone"
    phone.mkdir()
    programs.mkdir()
    for name, words in {
        "adb": [sys.executable, "-P", __file__],
        "python": [sys.executable],
    }.items():
        (programs / name).write_text(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n')
        (programs / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(programs), prepend=os.pathsep)
    monkeypatch.setenv("MOCK_PHONE", str(phone))
    (phone / "benchmark_model").touch(0o755)
    return phone


def _benchmark_model(words, trouble):
    import numpy as np
    from ai_edge_litert.interpreter import Interpreter

    parser = argparse.ArgumentParser(allow_abbrev=False)
    for flag in (
        *("graph", "input_layer", "input_layer_shape", "input_layer_value_files"),
        *("output_filepath", "num_runs", "min_secs", "warmup_runs", "warmup_min_secs"),
        *("use_gpu", "gpu_backend", "gpu_precision_loss_allowed"),
    ):
        parser.add_argument(f"--{flag}")
    flags = parser.parse_args(words)
    if flags.gpu_backend == "cl":  # this phone has no OpenCL
        sys.exit("ERROR: Failed to apply GPU delegate.")
    print(_LOGS.get(trouble, _LOGS["none"]))
    files = dict(pair.split(":") for pair in flags.input_layer_value_files.split(","))
    # As in the real one, an empty text is a list of no shapes, and not one empty shape.
    shapes = flags.input_layer_shape.split(":") if flags.input_layer_shape else []
    layers = flags.input_layer.split(","), shapes
    interpreter = Interpreter(flags.graph)
    interpreter.allocate_tensors()
    for detail, name, shape in zip(interpreter.get_input_details(), *layers, strict=True):
        values = np.fromfile(files[name], detail["dtype"])
        interpreter.set_tensor(
            detail["index"], values.reshape([int(n) for n in shape.split(",") if n])
        )
    interpreter.invoke()
    outputs = [
        interpreter.get_tensor(output["index"]) for output in interpreter.get_output_details()
    ]
    content = b"".join(array.tobytes() for array in outputs)
    Path(flags.output_filepath).write_bytes(content[:-1] if trouble == "short" else content)


def _adb(verb, *words):
    trouble = os.environ.get("MOCK_TROUBLE")
    if trouble == "unplugged":
        sys.exit("adb: no devices/emulators found")
    # As adb does, it joins the words of `shell` for the phone's shell to split again.
    words = shlex.split(" ".join(words)) if verb == "shell" else words
    words = [word.replace(_PHONES_FOLDER, os.environ["MOCK_PHONE"]) for word in words]
    if verb in ("push", "pull"):
        for source in words[:-1]:
            shutil.copy(source, _place_of(source, Path(words[-1])))
    elif verb != "shell":
        sys.exit(f"adb: unknown command {verb}")
    elif Path(words[0]).name != "benchmark_model":
        sys.exit(subprocess.call(words))
    elif os.access(words[0], os.X_OK):
        _benchmark_model(words[1:], trouble)
    else:
        sys.exit("benchmark_model: inaccessible or not found")


def _place_of(source, target):
    return target / Path(source).name if target.is_dir() else target


if __name__ == "__main__":
    _adb(*sys.argv[1:])
