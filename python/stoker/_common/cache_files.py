"""Small files in the cache. One that can't be read or written is simply not there."""

import os
import tempfile

from .interruptions import let_signals_through

_MOST_BYTES = 1024


def read(path: str | None) -> str | None:
    if path is not None:
        try:
            with open(path, "rb") as file:
                return file.read(_MOST_BYTES).decode("latin-1")
        except OSError as error:
            let_signals_through(error)
    return None


def write(path: str | None, text: str) -> None:
    if path is not None:
        try:
            os.makedirs(os.path.dirname(path), mode=0o700, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=os.path.dirname(path), delete=False) as file:
                file.write(text.encode())
            os.replace(file.name, path)
        except OSError as error:
            let_signals_through(error)
