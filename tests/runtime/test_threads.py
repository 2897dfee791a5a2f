import json
import os
import subprocess
import sys

import pytest

from glfuse.runtime.llvmpipe.threads import ThreadPool, pool_of

BALLOT = {"GL_ARB_shader_ballot"}
CORES = sorted(os.sched_getaffinity(0))  # before any test has opened a context
PLACES = """
import json, os, pathlib
from glfuse.runtime.opening import open_context
from glfuse.runtime.llvmpipe.threads import workers
name = pathlib.Path("/proc/self/comm").read_text()
open_context()
assert pathlib.Path("/proc/self/comm").read_text() == name
print(json.dumps([sorted(os.sched_getaffinity(thread)) for thread in (0, *workers())]))
"""


def test_the_pool_follows_the_renderer_and_its_settings(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(6))
    for asked, threads in (("", 6), ("0", 1), ("4", 4), ("99", 6), ("many", 6)):
        monkeypatch.setenv("LP_NUM_THREADS", asked)
        assert pool_of("llvmpipe (LLVM 15.0.6, 128 bits)", BALLOT) == ThreadPool(threads, 4)
    assert pool_of("llvmpipe (LLVM 15.0.6, 256 bits)", set()) is None
    assert pool_of("zink Vulkan 1.3(llvmpipe (LLVM 15.0.6, 256 bits))", BALLOT) is None


@pytest.mark.parametrize("spread", ["1", "0"])
def test_two_workers_share_no_core_and_the_caller_keeps_all(context, spread):
    cores = CORES
    if not context.driver.facts() or len(cores) < 2:
        pytest.skip("needs llvmpipe and two cores")
    settings = os.environ | {"LP_NUM_THREADS": "2", "GLFUSE_SPREAD_THREADS": spread}
    answer = subprocess.check_output([sys.executable, "-c", PLACES], env=settings)
    caller, *workers = json.loads(answer)
    assert caller == cores
    assert sorted(workers) == ([cores[::2], cores[1::2]] if spread == "1" else [cores, cores])
