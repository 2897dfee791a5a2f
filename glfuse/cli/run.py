"""`glfuse run`."""

from pathlib import Path

import click

from glfuse.base.choices import GL_ENGINE
from glfuse.base.errors import InputError
from glfuse.cli import common
from glfuse.request import Request


@click.command()
@common.model_argument
@click.option("-o", "--output", type=click.Path(path_type=Path), help="An .npz of out0, out1, ...")
@common.with_request(common.fusion_option("tuned"), common.PLANNING, common.RUNNING, common.MODEL)
def run(model: str, output: Path | None, request: Request) -> None:
    """Run a model on OpenGL."""
    import numpy as np

    from glfuse.base.files import replacing
    from glfuse.cli.outputs import reserve
    from glfuse.program import Program
    from glfuse.views.console import say
    from glfuse.views.progress import show_progress

    engine, file = request.named_engine(GL_ENGINE), request.open(model)
    sample, *others = request.samples(file)
    if others:
        raise InputError(f"`run` takes one sample, but {request.inputs} holds {1 + len(others)}")
    reserve([output], [file.path, request.inputs])
    arrays = sample.arrays_for(file.model(sample.shapes)) if file.takes_indices else sample.arrays
    with Program(file, engine, sample.shapes, show_progress) as program:
        results = {f"out{i}": values for i, values in enumerate(program(*arrays))}
    empty = [name for name, values in results.items() if not values.size]
    if empty and sample.note:
        raise InputError(f"{empty[0]} is empty, since {sample.note}")
    for note in filter(None, [sample.note, *sample.remarks, *(f"{n} is empty" for n in empty)]):
        say(f"Note: {note}.", "yellow", stderr=True)
    if output:
        with replacing(output) as stream:
            np.savez(stream, allow_pickle=False, **results)
    for name, values in results.items():
        span = f", from {values.min():.6g} to {values.max():.6g}" if values.size else ""
        say(f"{name}: {values.dtype}{list(values.shape)}{span}")
