"""Any program as an engine, such as a script that runs the model on a phone."""

import os
import re
import shlex
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from glfuse.base.child import file_in_memory
from glfuse.base.errors import DelegateError, EngineUnavailable, InputError, NotDelegated
from glfuse.base.files import read_bytes
from glfuse.base.progress import Progress, silent
from glfuse.base.scratch import require_room, scratch_folder
from glfuse.engines.engine import Engine, Session, require_tflite
from glfuse.engines.outputs import Delegation, read_delegation, read_outputs
from glfuse.engines.partition import Partition
from glfuse.engines.predictions import any_known_hazards
from glfuse.importers import ModelFile
from glfuse.ir.fault import Hazard
from glfuse.ir.layout import Array
from glfuse.ir.model import AnyModel, Model
from glfuse.module.standalone import standalone
from glfuse.module.writer import write_module

_FILES = {"{model}": "model.tflite", "{inputs}": "inputs.npz", "{outputs}": "outputs.npz"}
_PLACEHOLDER = re.compile("|".join(map(re.escape, _FILES)))
_MOST_WORDS = 600  # the last characters of what it printed
_NOT_DELEGATED = 10  # the status by which a command says that the GPU took nothing


@dataclass(frozen=True)
class CommandEngine(Engine):
    template: str
    seconds: float

    name = "command"
    title = "the command"
    has_precisions = False

    def __post_init__(self) -> None:
        if missing := [name for name in _FILES if name not in " ".join(self.words)]:
            raise InputError(f"the engine's command lacks {' and '.join(missing)}")

    @property
    def choices(self) -> dict[str, str]:
        return {"engine_command": self.template, "precision": self.options.precision}

    @property
    def words(self) -> list[str]:
        try:
            return shlex.split(self.template)
        except ValueError as error:
            raise InputError(f"the engine's command cannot be split: {error}") from None

    def load(self, file: ModelFile, model: AnyModel, progress: Progress = silent) -> Session:
        return _CommandSession(self, file, require_tflite(self, model))

    def predict(self, model: Model) -> list[Hazard]:
        return any_known_hazards(model)


class _CommandSession(Session):
    def __init__(self, engine: CommandEngine, file: ModelFile, model: Model) -> None:
        self._engine, self._model = engine, model
        module = standalone(file.module, model, keeps_signatures=True)
        self._content = file.content if module is file.module else write_module(module)
        self._has_failed = False
        self._delegation = Delegation()
        self.renderer = Path(engine.words[0]).name

    @property
    def partition(self) -> Partition:
        return Partition(not self._has_failed, self._delegation.on_gpu, self._delegation.on_cpu)

    @property
    def hazards(self) -> Sequence[Hazard]:
        return self._delegation.hazards(self._engine.title, self._model)

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        with scratch_folder() as folder:
            paths = {name: folder / file for name, file in _FILES.items()}
            paths["{model}"].write_bytes(self._content)
            arguments = {f"arg{position}": array for position, array in enumerate(inputs)}
            np.savez(paths["{inputs}"], allow_pickle=False, **arguments)
            self._has_failed = True
            try:
                outputs = self._outputs_of_command(paths)
            except NotDelegated as refusal:
                self._delegation = Delegation(0, len(self._model.file_operators), str(refusal))
                self._has_failed = False
                raise
            except DelegateError:  # it may have found no room for them
                tensors = self._model.graph.outputs
                require_room(folder, sum(t.size * t.dtype.itemsize for t in tensors))
                raise
            self._has_failed = False
            return outputs

    def _outputs_of_command(self, paths: Mapping[str, Path]) -> list[Array]:
        words = (_PLACEHOLDER.sub(lambda m: str(paths[m[0]]), w) for w in self._engine.words)
        printed = _execute(list(words), self._engine.seconds)
        if not paths["{outputs}"].is_file():
            raise DelegateError(f"it wrote no outputs{printed}")
        content = read_bytes(paths["{outputs}"])
        outputs = read_outputs(content, self._model)
        self._delegation = read_delegation(content, self._model)
        return outputs


def _execute(words: list[str], seconds: float) -> str:
    """Returns a clause that quotes its last words. If it is stopped, so is all that it started."""
    with file_in_memory() as log:
        try:
            process = subprocess.Popen(
                words, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
            )
        except OSError as error:
            raise EngineUnavailable(f"cannot run {words[0]}: {error.strerror}") from None
        try:
            with suppress(subprocess.TimeoutExpired):
                process.wait(seconds)
        finally:
            if (status := process.returncode) is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
        log.seek(max(os.fstat(log.fileno()).st_size - _MOST_WORDS, 0))
        text = " ".join(log.read().decode(errors="replace").split())
    printed = f", and printed: {text}" if text else ""
    if status is None:
        raise DelegateError(f"it took over {seconds:g} s{printed}")
    if status < 0:
        raise DelegateError(f"it crashed ({signal.strsignal(-status)}){printed}")
    if status == _NOT_DELEGATED:
        raise NotDelegated(f"the GPU took none of the model{printed}")
    if status:
        raise DelegateError(f"it ended with status {status}{printed}")
    return printed
