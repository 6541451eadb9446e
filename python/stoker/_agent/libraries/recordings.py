"""Sound and video for the probes of pure calls."""

import os
from typing import Any

import numpy as np

RATE = 16000


def _chunk(name: bytes, *parts: bytes) -> bytes:
    return name + _numbers(sum(map(len, parts))) + b"".join(parts)


def _numbers(*values: int) -> bytes:
    return np.array(values, "<u4").tobytes()


def _write(folder: str, name: str, *parts: bytes) -> str:
    path = os.path.join(folder, name)
    with open(path, "wb") as file:
        file.write(_chunk(b"RIFF", *parts))
    return path


def sound(seconds: float = 0.5) -> Any:
    """A rising tone, in `float32`."""
    times = np.arange(int(RATE * seconds)) / RATE
    return (0.5 * np.sin(2000 * times * (1 + 3 * times))).astype(np.float32)


def sound_file(folder: str) -> str:
    """One channel of 16 bits. `wave` is not imported, since a script may have a file of that name."""
    header = _chunk(b"fmt ", _numbers(1 << 16 | 1, RATE, 2 * RATE, 16 << 16 | 2))
    return _write(folder, "sound.wav", b"WAVE", header, _chunk(b"data", (sound() * 32767).astype("<i2").tobytes()))


def video_file(folder: str, frames: int = 12, width: int = 64, height: int = 48) -> str:
    """An AVI file of raw frames, which takes no encoder to write."""
    size = width * height * 3 // 2
    main = _chunk(b"avih", _numbers(40000, 0, 0, 0x10, frames, 0, 1, size, width, height, 0, 0, 0, 0))
    stream = _chunk(b"strh", b"vidsI420", _numbers(0, 0, 0, 1, 25, 0, frames, size, 0, 0, 0, height << 16 | width))
    pixels = _chunk(b"strf", _numbers(40, width, height, 12 << 16 | 1), b"I420", _numbers(size, 0, 0, 0, 0))
    header = _chunk(b"LIST", b"hdrl", main, _chunk(b"LIST", b"strl", stream, pixels))
    pictures = [_chunk(b"00dc", (np.arange(size) * (at + 3) % 251).astype(np.uint8).tobytes()) for at in range(frames)]
    index = [b"00dc" + _numbers(0x10, 4 + at * (size + 8), size) for at in range(frames)]
    return _write(folder, "video.avi", b"AVI ", header, _chunk(b"LIST", b"movi", *pictures), _chunk(b"idx1", *index))
