"""An engine in a process of its own, since a model can crash or hang a real one.

Each request and each answer is a set of named arrays. A model goes with a request as an open file,
which the child maps, since an array is copied several times on its way.
"""

import io
import mmap
import os
import select
import signal
import subprocess
import sys
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from multiprocessing.connection import Connection, Pipe
from multiprocessing.reduction import recv_handle, send_handle
from pathlib import Path
from typing import IO, Any

import numpy as np
import numpy.typing as npt

from glfuse.base.errors import DelegateError, TimedOut

Message = Mapping[str, npt.NDArray[Any]]
Writer = Callable[[IO[bytes]], object]

MODEL = "model"  # in a request as the child gets it: a path, which holds until the answer

_REFUSAL = "refusal"


class Child:
    """The parent's side. A refusal, a crash and a hang are each a `DelegateError`."""

    def __init__(
        self,
        module: str,
        seconds: float,
        environment: Mapping[str, str] = {},
        packages: Path | None = None,
    ) -> None:
        """The `packages` in that folder take the place of the installed ones."""
        self.seconds, self._read = seconds, 0
        self.is_sound = True  # false while an answer is due, which an interrupt can leave so
        self._connection, theirs = Pipe()
        log = self._log = file_in_memory()
        # The child must find this very glfuse, however the parent came by it.
        path = list(map(str, [packages, *sys.path] if packages else sys.path))
        start = f"import sys; sys.path[:] = {path!r}; import {module} as m; m.main()"
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", start],
                stdin=theirs.fileno(),
                stdout=log,
                stderr=log,
                env={**os.environ, **environment},
            )
        self.close = weakref.finalize(self, _end, self._process, self._connection, log)

    def ask(self, request: Message, write_model: Writer | None = None) -> Message:
        seconds, self.is_sound = self.seconds, False
        try:
            self._send(request, write_model)
            if not self._connection.poll(seconds):
                self.kill()
                raise TimedOut(f"it took over {seconds:g} s")
            answer = _receive(self._connection)
        except (EOFError, ConnectionError):
            raise DelegateError(self._last_words()) from None
        self.is_sound = True
        if _REFUSAL in answer:
            raise DelegateError(str(answer[_REFUSAL]))
        return answer

    def _send(self, request: Message, write_model: Writer | None) -> None:
        if write_model is None:
            _send(self._connection, request)
            return
        with file_in_memory() as model:
            write_model(model)
            model.flush()
            _send(self._connection, {**request, MODEL: np.array("")})
            send_handle(self._connection, model.fileno(), self._process.pid)
        os.set_blocking(self._connection.fileno(), True)  # a default timeout of sockets ends that

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    @property
    def resident_bytes(self) -> int:
        pages = Path(f"/proc/{self._process.pid}/statm").read_text(encoding="ascii").split()[1]
        return int(pages) * mmap.PAGESIZE

    def read_log(self) -> str:
        """What it has printed since the last call."""
        new = self._unread()
        self._read += len(new)
        return new.decode(errors="replace")

    def whole_log(self) -> str:
        self._read = 0
        return self.read_log()

    def _last_words(self) -> str:
        if (status := self._process.wait()) < 0:
            return f"it crashed: {signal.strsignal(-status)}"
        log = self._unread().decode(errors="replace")
        if "Traceback (most recent call last)" in log:
            return log.strip().rpartition("\n")[2]
        return f"it ended with status {status}"

    def _unread(self) -> bytes:
        descriptor = self._log.fileno()
        return os.pread(descriptor, os.fstat(descriptor).st_size - self._read, self._read)


def file_in_memory() -> IO[bytes]:
    """To share with a process. On a full disk, what it prints would be lost."""
    return os.fdopen(os.memfd_create("glfuse"), "r+b")


def _end(process: "subprocess.Popen[bytes]", connection: Connection, log: IO[bytes]) -> None:
    process.kill()
    process.wait()
    connection.close()
    log.close()


def serve(answer: Callable[[Message], Message]) -> None:
    """The child's side. It ends when the parent does."""
    connection = Connection(sys.stdin.fileno())
    threading.Thread(target=_end_with_parent, args=[connection.fileno()], daemon=True).start()
    while True:
        try:
            request = _receive(connection)
        except EOFError:
            return
        try:
            with _with_model(connection, request) as whole:
                reply = answer(whole)
            _send(connection, reply)
        except (RuntimeError, ValueError) as refusal:
            _send(connection, {_REFUSAL: np.array(" ".join(str(refusal).split()))})


@contextmanager
def _with_model(connection: Connection, request: Message) -> Iterator[Message]:
    if MODEL not in request:
        yield request
        return
    with os.fdopen(recv_handle(connection), "rb") as model:
        yield {**request, MODEL: np.array(f"/proc/self/fd/{model.fileno()}")}


def _end_with_parent(descriptor: int) -> None:
    """A model can loop for ever, and a parent that was killed cannot stop that."""
    watcher = select.poll()
    watcher.register(descriptor, select.POLLHUP)
    watcher.poll()
    os._exit(0)


def _send(connection: Connection, message: Message) -> None:
    stream = io.BytesIO()
    np.savez(stream, allow_pickle=False, **message)
    connection.send_bytes(stream.getbuffer())


def _receive(connection: Connection) -> Message:
    return dict(np.load(io.BytesIO(connection.recv_bytes())))
