"""The command line. Each command imports what it needs when it runs, which keeps `--help` quick."""

import io
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import FrameType
from typing import Any, NoReturn

import click

from glfuse.base.errors import GlfuseError, InputError
from glfuse.cli import bench, check, common, doctor, explain, fuse, repair, run

_ENDINGS = signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGXCPU


@contextmanager
def _reporting_failures(as_json: bool) -> Iterator[None]:
    """Ends every failure with one line and a status that cannot be taken for a finding's."""
    try:
        try:
            yield
        finally:
            sys.stdout.flush()
    except GlfuseError as error:
        common.print_error(str(error), as_json)
        sys.exit(error.exit_status)
    except MemoryError:
        common.print_error("there is not enough memory for this model", as_json)
        sys.exit(InputError.exit_status)
    except KeyboardInterrupt:
        with suppress(OSError):  # after a hang-up there is no terminal
            common.print_error("interrupted", as_json=False)
        sys.exit(128 + signal.SIGINT)
    except OSError as error:
        with suppress(OSError):  # else Python tries to write the rest again as it exits
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            sys.exit(128 + signal.SIGPIPE)
        common.print_error(str(error), as_json=False)
        sys.exit(InputError.exit_status)


class _Commands(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _reporting_failures(as_json=False):  # --help and --version print from here
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _reporting_failures("--json" in ctx.args):
            return super().invoke(ctx)


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True}
)
@click.version_option(package_name="glfuse", message="glfuse %(version)s")
def cli() -> None:
    """Will LiteRT's GPU engines compute what the CPU computes? Find out without a phone.

    MODEL is a .tflite file, HLO text, a shader graph, or a name that `glfuse list` shows.

    Exit status: 0 all is well, 1 a finding, 2 bad input, 3 the engine cannot run here.
    """


for command in (
    check.check,
    check.diff,
    run.run,
    fuse.fuse,
    explain.explain,
    repair.fix,
    repair.reduce,
    bench.bench,
    bench.tune,
    doctor.doctor,
    doctor.setup,
    doctor.list_models,
):
    cli.add_command(command)


def _interrupt(number: int, frame: FrameType | None) -> None:
    """As Ctrl-C, so that drafts, scratch folders and children go. A repeat must not stop that."""
    for ending in _ENDINGS:
        signal.signal(ending, signal.SIG_IGN)
    handler = signal.getsignal(signal.SIGINT)  # the runtime puts it off while a shader compiles
    (handler if callable(handler) else signal.default_int_handler)(signal.SIGINT, frame)


def main() -> NoReturn:
    for ending in _ENDINGS:
        if signal.getsignal(ending) is not signal.SIG_IGN:  # as under nohup
            signal.signal(ending, _interrupt)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for names that a locale cannot spell
    cli(prog_name="glfuse")
    sys.exit(0)
