"""The thread that takes this process's orders from the governor, and sends it acknowledgements and progress."""

import _thread
import contextlib
import json
import os
import signal
from select import POLLIN, poll
from socket import AF_UNIX, MSG_DONTWAIT, MSG_NOSIGNAL, SOCK_DGRAM, SocketType
from time import monotonic
from typing import Any

from ..._common import run
from . import pools, progress, resize

# In seconds.
_PERIOD = 0.2
# A thread that wakes this late has been paused.
_LATE = 0.3
_ANSWER_TIME = 1.0
# Imports that come this soon after one another count as one.
_IMPORT_GAP = 0.3


class Line:
    """A socket of this process's own. Scripts close descriptors that they don't know of, and use the numbers again."""

    def __init__(self) -> None:
        self.address = "p" + os.urandom(3).hex()
        self.socket = SocketType(AF_UNIX, SOCK_DGRAM)
        self.inode = os.fstat(self.socket.fileno()).st_ino
        self.socket.bind(os.path.join(run.folder, self.address))

    def is_open(self) -> bool:
        with contextlib.suppress(OSError):
            if os.fstat(self.socket.fileno()).st_ino == self.inode:
                return True
        self.socket.detach()
        return False

    def send(self, message: dict[str, Any]) -> bool:
        data = json.dumps({"version": run.VERSION, "kind": "progress", "address": self.address, **message}).encode()
        with contextlib.suppress(OSError):
            path = os.path.join(run.folder, "channel")
            return self.is_open() and self.socket.sendto(data, MSG_DONTWAIT | MSG_NOSIGNAL, path) > 0
        return False

    def receive(self, seconds: float) -> Any:
        waiting = poll()
        waiting.register(self.socket, POLLIN)
        if waiting.poll(seconds * 1000) and self.is_open():
            with contextlib.suppress(BlockingIOError):
                return json.loads(self.socket.recv(1024, MSG_DONTWAIT))
        return None


class Controller:
    def __init__(self, loaded_at: float) -> None:
        self.line = Line()
        self.imports, self.loaded_at = 0, loaded_at
        self.serial = self.acknowledged = 0
        self.answered = _thread.allocate_lock()
        # A signal that this thread took would not interrupt the script's waits.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        try:
            _thread.start_new_thread(self.serve, ())
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def state(self) -> dict[str, Any]:
        return {
            "acknowledged": self.acknowledged,
            "threads": resize.most_running(),
            "is_loading": self.imports > 0 or monotonic() - self.loaded_at < _IMPORT_GAP,
            "is_single": pools.is_single(),
        }

    def ask(self) -> None:
        """Waits until the governor has acted on the present state."""
        self.answered.acquire(blocking=False)
        if self.line.send({**self.state(), "asks": True}):
            self.answered.acquire(timeout=_ANSWER_TIME)

    def serve(self) -> None:
        try:
            self.loop()
        except Exception as error:
            run.note(f"a process can no longer be resized: {error!r}")

    def loop(self) -> None:
        sent, due, ordered_at = None, 0.0, 0.0
        while True:
            if not self.line.is_open():
                self.line, self.serial, self.acknowledged, sent = Line(), 0, 0, None
            if self.acknowledged != self.serial and resize.is_done():
                self.acknowledged = self.serial
            now, state = monotonic(), self.state()
            if state != sent or due <= now:
                due, steps = now + _PERIOD, progress.unsent()
                if (state != sent or steps["steps"]) and self.line.send({**state, **steps}):
                    sent = state
                    progress.take(steps)
                resize.correct()
            is_settled = self.acknowledged == self.serial
            wait = due - now if is_settled else min(max(0.001, (now - ordered_at) / 10), due - now)
            order = self.line.receive(wait)
            if monotonic() - now > wait + _LATE:
                progress.interrupt()
            if order is not None:
                if order["serial"] != self.serial:
                    self.serial, ordered_at = order["serial"], monotonic()
                    resize.begin(order["cores"], order["threads"])
                with contextlib.suppress(RuntimeError):
                    self.answered.release()


_current: Controller | None = None


def start() -> None:
    global _current
    _current = Controller(monotonic())
    os.register_at_fork(after_in_child=_restart)


def _restart() -> None:
    global _current
    if _current is not None and _current.line.is_open():
        _current.line.socket.close()
    _current = None
    progress.interrupt()
    resize.after_fork()
    with contextlib.suppress(OSError, RuntimeError):
        _current = Controller(0.0)


def begin_import(*, counts_cpus: bool) -> None:
    """A library that counts the CPUs as it loads has to see all that the task may later have."""
    if _current is not None:
        _current.imports += 1
        if counts_cpus:
            _current.ask()


def end_import() -> None:
    if _current is not None:
        _current.imports, _current.loaded_at = max(0, _current.imports - 1), monotonic()
