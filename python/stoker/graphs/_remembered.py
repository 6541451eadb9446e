"""Choices that were measured before, by this process or an earlier one. The cache has a file for each."""

import hashlib
import json
import math
import os
from typing import NamedTuple

import torch

from .. import _native
from .._common import cache_files
from ._choose import STRATEGIES


class Choice(NamedTuple):
    strategy: str
    timings: dict[str, float]


_choices: dict[str, Choice] = {}


def name_of(device: torch.device, work: object) -> str:
    """`work` says all that decides the timings apart from the GPU and the software."""
    gpu = torch.cuda.get_device_name(device), torch.cuda.get_device_capability(device)
    driver = cache_files.read("/sys/module/nvidia/version")
    versions = _native.VERSION, torch.__version__, torch.version.cuda, driver
    identity = gpu, os.environ.get("STOKER_GPU_SERVER"), versions, work
    return hashlib.sha256(ascii(identity).encode()).hexdigest()


def _path(name: str) -> str | None:
    folder = _native.cache_folder()
    return None if folder is None else os.path.join(folder, "graphs-1", name)


def recall(name: str) -> Choice | None:
    """A damaged file is as good as none."""
    if name in _choices:
        return _choices[name]
    try:
        choice = Choice(**json.loads(cache_files.read(_path(name)) or ""))
        is_whole = all(it in STRATEGIES and math.isfinite(seconds) for it, seconds in choice.timings.items())
        return choice if is_whole and choice.strategy in choice.timings else None
    except (ValueError, TypeError, AttributeError, RecursionError):
        return None


def remember(name: str, choice: Choice) -> None:
    _choices[name] = choice
    cache_files.write(_path(name), json.dumps(choice._asdict()))
