"""Sound and video for the probes of pure calls."""

import os
import wave
from typing import Any

import numpy as np

RATE = 16000


def sound(seconds: float = 0.5) -> Any:
    """A rising tone, in `float32`."""
    times = np.arange(int(RATE * seconds)) / RATE
    return (0.5 * np.sin(2000 * times * (1 + 3 * times))).astype(np.float32)


def sound_file(folder: str) -> str:
    path = os.path.join(folder, "sound.wav")
    with wave.open(path, "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        file.writeframes((sound() * 32767).astype("<i2").tobytes())
    return path


def video_file(folder: str, frames: int = 12, width: int = 64, height: int = 48) -> str:
    """An AVI file of raw frames, which takes no encoder to write."""

    def chunk(name: bytes, *parts: bytes) -> bytes:
        return name + numbers(sum(map(len, parts))) + b"".join(parts)

    def numbers(*values: int) -> bytes:
        return np.array(values, "<u4").tobytes()

    size = width * height * 3 // 2
    main = chunk(b"avih", numbers(40000, 0, 0, 0x10, frames, 0, 1, size, width, height, 0, 0, 0, 0))
    stream = chunk(b"strh", b"vidsI420", numbers(0, 0, 0, 1, 25, 0, frames, size, 0, 0, 0, height << 16 | width))
    pixels = chunk(b"strf", numbers(40, width, height, 12 << 16 | 1), b"I420", numbers(size, 0, 0, 0, 0))
    header = chunk(b"LIST", b"hdrl", main, chunk(b"LIST", b"strl", stream, pixels))
    pictures = [chunk(b"00dc", (np.arange(size) * (at + 3) % 251).astype(np.uint8).tobytes()) for at in range(frames)]
    index = [b"00dc" + numbers(0x10, 4 + at * (size + 8), size) for at in range(frames)]
    path = os.path.join(folder, "video.avi")
    with open(path, "wb") as file:
        file.write(chunk(b"RIFF", b"AVI ", header, chunk(b"LIST", b"movi", *pictures), chunk(b"idx1", *index)))
    return path
