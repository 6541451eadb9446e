"""The run that this process is part of: its settings, and the channel to `stoker run`."""

import json
import os
import socket
from typing import Any

from .interruptions import let_signals_through

VERSION = 1

folder = ""
settings: dict[str, Any] = {}
notes: set[str] = set()


def join(run_folder: str) -> None:
    global folder
    folder = run_folder
    with open(os.path.join(folder, "settings.json"), "rb") as file:
        settings.update(json.load(file))
    if settings["version"] != VERSION:
        raise RuntimeError("the stoker command and its Python package are of different versions")
    # The arguments of `stoker.attach()`, in this process or above it.
    settings.update(json.loads(os.environ.get("STOKER_ATTACHED", "{}")))


def send(message: dict[str, Any], *, wait: bool) -> bool:
    """Whether the message was taken. It holds no descriptor meanwhile, since scripts close and fork them."""
    # A file name that is not Unicode would make the whole message invalid.
    data = json.dumps({"version": VERSION, **message}, ensure_ascii=False).encode(errors="replace")
    try:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            channel.settimeout(1 if wait else 0)
            channel.connect(os.path.join(folder, "channel"))
            channel.send(data, socket.MSG_NOSIGNAL)
    except OSError as error:
        let_signals_through(error)
        return False
    return True


def note(text: str) -> None:
    """Adds a line to the report."""
    if text not in notes:
        notes.add(text)
        send({"kind": "note", "text": text[:1000]}, wait=True)
