import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize("reader", ["tflite", "hlo", "toml"])
def test_a_mutated_file_gives_a_result_or_a_clear_error(reader):
    """In a process of its own, which has a cap on time and memory, and may crash."""
    command = [sys.executable, "-m", "tests.fuzz.campaign", reader, "0", "120"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr[-3000:]
    assert "'ran'" in done.stdout
    assert "'refused'" in done.stdout
