"""Options and steps that several commands share."""

import json
import re
from collections.abc import Callable
from functools import partial, wraps
from typing import Any

import click

from glfuse.base.choices import (
    BACKENDS,
    DEVICE_NAMES,
    DRIFT_ENGINE,
    ENGINE_SUMMARIES,
    FUSIONS,
    PIXEL_RANGES,
    PRECISIONS,
)
from glfuse.base.text import printable
from glfuse.request import Request

Command = Callable[..., Any]


def arguments_of(request: Request) -> list[str]:
    """A command line that makes the same request."""
    shapes = tuple("x".join(map(str, shape)) for shape in request.shapes or ())
    lists = {name: ",".join(map(str, vars(request)[name])) or None for name in ("mean", "std")}
    flags = {"shapes": "shape", "pixel_range": "range"}
    return [
        f"--{flags.get(name, name).replace('_', '-')}={item}"
        for name, value in (vars(request) | lists | {"shapes": shapes, "announce": None}).items()
        for item in (value if isinstance(value, tuple) else [value])
        if item is not None
    ]


def _shapes(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> object:
    for text in texts:
        if not re.fullmatch(r"(\d{1,10}([x,]\d{1,10})*)?", text):
            raise click.BadParameter(f"write a shape like 1x224x224x3, not {text!r}")
    return tuple(tuple(map(int, re.findall(r"\d+", text))) for text in texts)


def _numbers(context: click.Context, option: click.Parameter, text: str | None) -> object:
    try:
        return () if text is None else tuple(map(float, text.split(",")))
    except ValueError:
        raise click.BadParameter(f"write numbers like 0.485,0.456,0.406, not {text!r}") from None


def fusion_option(default: str | None = None) -> list[Command]:
    text = "For gl. none: no fusion; delegate: as the real one; tuned: glfuse's own."
    text += "" if default else "  [default: delegate]"
    return [click.option("--fusion", type=click.Choice(FUSIONS), default=default, help=text)]


MODEL = [
    click.option("--signature", help="Use only this one of the model's signatures."),
    click.option(
        "--shape",
        "shapes",
        multiple=True,
        callback=_shapes,
        help="Of each input, if it is dynamic.",
    ),
]
PRECISION = [
    click.option(
        "--precision",
        type=click.Choice(PRECISIONS),
        help="mixed, for cl: halves with sums in floats.  "
        "[default: fp32 and fp16 for a verdict, else fp32]",
    )
]
DEVICE = [
    click.option("--device", type=click.Choice(DEVICE_NAMES), default="generic", help="To emulate.")
]
PLANNING = [
    *PRECISION,
    *DEVICE,
    click.option(
        "--switch-off", multiple=True, metavar="PASS[:OPERATOR]", help="A pass or a decision."
    ),
]
OPENGL = [
    click.option(
        "--backend",
        type=click.Choice(BACKENDS),
        help="Where OpenGL comes from.  [default: EGL, else a hidden GLFW window]",
    ),
    click.option(
        "--renderer",
        metavar="NAME",
        help="Which GPU runs the shaders: `software`, `hardware`, or a number or a part of a name "
        "from `glfuse doctor`.  [default: the first that works]",
    ),
]
RUNNING = [
    click.option(
        "--inputs",
        type=click.Path(readable=False),
        help="An .npz, .npy, .wav or .bin file, a picture, or a folder.  [default: random]",
    ),
    click.option(
        "--range",
        "pixel_range",
        type=click.Choice(list(PIXEL_RANGES)),
        default="0,1",
        help="Of pictures and random inputs.",
    ),
    click.option(
        "--mean",
        callback=_numbers,
        metavar="R,G,B",
        help="Taken off a picture's channels, after --range.",
    ),
    click.option("--std", callback=_numbers, metavar="R,G,B", help="And they are divided by this."),
    click.option(
        "--sample-rate",
        type=click.IntRange(min=1),
        help="That a .wav file must have.  [default: the one in the model's metadata]",
    ),
    click.option("--seed", type=click.IntRange(min=0), default=0, help="Of random inputs."),
    *OPENGL,
]

TIMEOUT = [
    click.option(
        "--timeout",
        type=click.FloatRange(min=0, max=1e6, min_open=True),
        default=600,
        help="Seconds for each run of ML Drift or of a command; on gl, for each of several models.",
    )
]
COMMAND = [
    click.option(
        "--engine-command",
        metavar="TEMPLATE",
        help="A program to take as the engine, with {model}, {inputs} and {outputs} in it.",
    )
]
CAPTURED = [
    click.option(
        "--captured",
        type=click.Path(readable=False),
        help="An .npz of outputs that were recorded elsewhere, to judge in place of a run.",
    )
]


def engine_option(default: str = "all, and gl need not take the model") -> list[Command]:
    summaries = "; ".join(f"{name}: {summary}" for name, summary in ENGINE_SUMMARIES.items())
    text = f"{summaries}; a list such as cl,drift; or all."
    return [
        click.option("--engine", metavar="NAMES", help=f"{text}  [default: {default}]"),
        click.option(
            "--litert",
            metavar="VERSION",
            help="The release of LiteRT that drift runs, such as 2.1.5.  [default: the installed]",
        ),
        *TIMEOUT,
    ]


model_argument = click.argument("model", type=click.Path(readable=False))
TOLERANCE = [
    click.option(
        "--tolerance",
        type=float,
        help="The largest error that passes, as a share of the largest value of its kind.  "
        "[default: what rounding can do to each value]",
    )
]
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
verbose_option = click.option("--verbose", is_flag=True, help="Print every finding in full.")


def with_request(*groups: list[Command]) -> Callable[[Command], Command]:
    """Add groups of shared options, and hand them to the command as one `request`."""

    def decorate(command: Command) -> Command:
        @wraps(command)
        def gathered(**values: Any) -> Any:
            shared = {name: values.pop(name) for name in vars(Request()) if name in values}
            return command(
                request=Request(**shared, announce=partial(click.echo, err=True)), **values
            )

        decorated: Command = gathered
        for option in reversed([option for group in groups for option in group]):
            decorated = option(decorated)
        return decorated

    return decorate


def print_error(message: str, as_json: bool) -> None:
    click.echo(f"glfuse: {printable(message)}", err=True)
    if as_json:
        print_json({"ok": False, "error": message})


def print_json(document: dict[str, Any]) -> None:
    click.echo(json.dumps(document, allow_nan=False))


def start_early(request: Request, model: str) -> None:
    """ML Drift's process can start while this one imports the rest of glfuse."""
    choices = request.engine_command, request.captured, request.fusion, request.litert
    is_likely = model.lower().endswith(".tflite") and all(choice is None for choice in choices)
    if is_likely and (request.engine is None or DRIFT_ENGINE in request.engine_names):
        from glfuse.engines.drift.worker import start_child

        start_child()
