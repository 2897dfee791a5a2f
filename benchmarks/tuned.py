"""Measures `tuned` against an earlier commit, beside a busy process, and on long chains.

python -m benchmarks.tuned [release busy chain] [--against COMMIT] [--model NAME] [--new-mesa]
"""

import argparse
import io
import os
import statistics
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from signal import SIGCONT, SIGSTOP

from benchmarks.processes import GLFUSE, run_cold
from benchmarks.turns import TURNS, Worker, model_file, started, take_turns
from glfuse.importers.known_models import KNOWN_MODELS
from scripts.drivers import mesa_environment

ROOT = Path(__file__).parent.parent

_SHORT_CHAIN, _LONG_CHAINS = 30, (300, 1000, 3000)


def _worker(stack: ExitStack, model: Path, scratch: Path, source: Path = ROOT) -> Worker:
    worker = stack.enter_context(started("glfuse", model, scratch, {"PYTHONPATH": str(source)}))
    return worker or sys.exit(f"the glfuse in {source} failed on {model}")


def release_rows(arguments: argparse.Namespace, scratch: Path) -> Iterator[str]:
    archive = subprocess.check_output(["git", "archive", arguments.against], cwd=ROOT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(scratch / "old", filter="data")
    what, speeds, starts = f"speed ÷ that of {arguments.against}", [], []
    for name in arguments.model or KNOWN_MODELS:
        model = model_file(name, scratch)
        with ExitStack() as stack:
            new, old = (_worker(stack, model, scratch, root) for root in (ROOT, scratch / "old"))
            now, before = take_turns([new, old])
        speeds.append(before / now)
        starts.append(new.first_ms / old.first_ms)
        figures = f"{before:.1f} ms ÷ {now:.1f} ms; a cold start takes {starts[-1]:.2f} as long"
        yield f"{what}: {name} | {speeds[-1]:.2f} | {figures}"
    speed, start = map(statistics.geometric_mean, (speeds, starts))
    yield f"{what}: geometric mean | {speed:.2f} | a cold start takes {start:.2f} as long"


def busy_rows(arguments: argparse.Namespace, scratch: Path) -> Iterator[str]:
    what, ratios = "time beside one busy process ÷ alone", []
    for name in arguments.model or KNOWN_MODELS:
        with ExitStack() as stack:
            worker = _worker(stack, model_file(name, scratch), scratch)
            busy = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
            stack.callback(busy.kill)
            times: dict[int, list[float]] = {SIGCONT: [], SIGSTOP: []}
            for _ in range(TURNS):
                for number, milliseconds in times.items():
                    busy.send_signal(number)
                    milliseconds.append(worker.turn())
        beside, alone = map(statistics.median, times.values())
        ratios.append(beside / alone)
        yield f"{what}: {name} | {ratios[-1]:.2f} | {beside:.1f} ms ÷ {alone:.1f} ms"
    mean = statistics.geometric_mean(ratios)
    yield f"{what}: geometric mean | {mean:.2f} | {max(ratios):.2f} at worst"


def chain_rows(arguments: argparse.Namespace, scratch: Path) -> Iterator[str]:
    def seconds(length: int) -> float:
        (module := scratch / "chain.hlo").write_text(hlo_chain("tanh", length))
        usage = run_cold([*GLFUSE, "run", module])
        return sys.exit(usage.errors) if usage.status else usage.seconds

    short = seconds(_SHORT_CHAIN)
    for length in _LONG_CHAINS:
        long, what = seconds(length), f"`run` of {length:,} `tanh` ÷ that of {_SHORT_CHAIN}"
        yield f"{what} | {long / short:.2f} | {long:.1f} s ÷ {short:.1f} s"


def hlo_chain(function: str, length: int) -> str:
    links = "".join(f"  v{n + 1} = f32[64] {function}(v{n})\n" for n in range(length))
    return f"HloModule chain\nENTRY main {{\n  v0 = f32[64] parameter(0)\n{links}}}\n"


ROWS = {"release": release_rows, "busy": busy_rows, "chain": chain_rows}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("rows", nargs="*", help=f"of {', '.join(ROWS)}; by default all")
    parser.add_argument("--against", metavar="COMMIT", default="HEAD", help="for `release`")
    parser.add_argument("--model", action="append", help="by default all the known ones")
    parser.add_argument("--new-mesa", action="store_true", help="run on conda-forge's Mesa")
    arguments = parser.parse_args()
    if unknown := set(arguments.rows) - set(ROWS):
        parser.error(f"there is no row {min(unknown)!r}")
    if arguments.new_mesa:
        os.environ.update(mesa_environment())
    print("| what | ratio | from |\n|---|--:|---|")
    for name in arguments.rows or ROWS:
        with tempfile.TemporaryDirectory() as scratch:
            for row in ROWS[name](arguments, Path(scratch)):
                print(f"| {row} |", flush=True)


if __name__ == "__main__":
    main()
