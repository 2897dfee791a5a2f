"""Runs a quick selection of the tests on other OpenGL drivers than the machine's own.

Arguments go to pytest in place of that selection. The drivers come from conda-forge, once.
"""

import os
import re
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from glfuse.engines.drift.conda import install_packages

ROOT = Path(__file__).parent.parent
MESA = ROOT / ".tools" / "mesa"
_PACKAGES = ("mesalib>=26", "libegl", "libvulkan-loader")
# glfuse tells a software renderer by its name, so under another it plans as for a GPU.
_AS_HARDWARE = {"force_gl_renderer": "Some GPU"}
_QUICK = (
    *("tests/native/test_kernels.py", "tests/targets/gl/test_kernels.py", "tests/glsl"),
    *("tests/test_recorded_xla.py", "tests/drivers/test_arithmetic.py"),
    "tests/native/test_transformers.py",
    "-k",
    "(plain and tuned and not LSTM and not RNN) or (gets_right and (CONV or MEAN or SOFTMAX))"
    " or (tuned and (near_ or jax_top_k or threefry or function_float32)) or test_half"
    " or (test_arithmetic and not generous) or stores_no_transpose or long_softmax_takes",
)
_WITH_RELAYS = ("tests/runtime/test_relays.py", "-k", "same_bits")
_NAMING = (
    "from glfuse.runtime.opening import open_context;"
    "own = open_context().renderer; print(own.name, own.version)"
)


def mesa_environment() -> dict[str, str]:
    if not (MESA / "complete").exists():
        print(f"Installing Mesa (90 MB, from conda-forge) in {MESA}", flush=True)
        install_packages(MESA, _PACKAGES)
    return {
        "LD_LIBRARY_PATH": str(MESA / "lib"),
        "__EGL_VENDOR_LIBRARY_FILENAMES": str(MESA / "share/glvnd/egl_vendor.d/50_mesa.json"),
        "VK_DRIVER_FILES": str(next(MESA.glob("share/vulkan/icd.d/lvp_icd*.json"))),
        "LIBGL_ALWAYS_SOFTWARE": "1",
        "GLFUSE_BACKEND": "egl",
    }


def renderer_in(environment: Mapping[str, str]) -> str:
    command = [sys.executable, "-c", _NAMING]
    return subprocess.check_output(command, env=environment, text=True).strip()


def main(asked: list[str]) -> int:
    mesa = os.environ | mesa_environment()
    zink = mesa | {"GALLIUM_DRIVER": "zink"}
    runs = [
        ("llvmpipe", mesa, {}, _WITH_RELAYS),
        ("llvmpipe", mesa, _AS_HARDWARE, _QUICK),
        ("zink", zink, _AS_HARDWARE, _QUICK),
    ]
    failures = 0
    for driver, environment, disguise, selection in runs:
        found = renderer_in(environment)
        if not re.match(rf"{driver}.*Mesa (2[6-9]|[3-9]\d)", found):
            sys.exit(f"wanted {driver} of the Mesa in {MESA}, and got {found}")
        print(f"== {found}{', taken for hardware' if disguise else ''}", flush=True)
        pytest = [sys.executable, "-m", "pytest", "-q", "-n", "auto", "--maxprocesses", "4"]
        done = subprocess.run(
            [*pytest, *(asked or selection)], env=environment | disguise, cwd=ROOT
        )
        failures += done.returncode != 0
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
