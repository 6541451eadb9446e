"""Scenarios are ordinary scripts' worth of torch code. A file of them runs once plainly and once under `stoker run`,
and prints a digest of each one's result and of the random generators afterwards."""

import hashlib
import inspect
import io
import json
import os
import random
import sys
import traceback
import warnings
from pathlib import Path

import numpy as np
import torch
from PIL import Image

IMAGES = Path(os.environ["TEST_IMAGES"])
SEED = int(os.environ.get("TEST_SEED", "0"))
SCALE = int(os.environ.get("TEST_SCALE", "1"))
JPEGS = sorted(IMAGES.glob("*/*.jpg"))
FILES = sorted(IMAGES.glob("*/*"))

_scenarios = {}

# What is native must not depend on the speed of this machine.
if timing := sys.modules.get("_stoker._agent.report.timing"):
    timing.loses_pairs = timing.Site.needs_trial = lambda _: False


def scenario(function=None, *, name=None, native=None):
    """`native` is the share that Stoker must report, so that equal results can't come from doing nothing."""

    def register(function):
        _scenarios[name or function.__name__] = function, native
        return function

    return register(function) if function else register


def digest(value):
    """Everything that a script could depend on."""
    if isinstance(value, torch.Tensor):
        plain = value.detach().as_subclass(torch.Tensor)
        values = digest(plain.reshape(-1).contiguous().view(torch.uint8).numpy().tobytes())
        return f"{type(value).__name__} {value.dtype} {tuple(value.shape)} {value.stride()} {values}"
    if isinstance(value, Image.Image):
        return [type(value).__name__, digest(value.tobytes()), value.mode, value.size, digest(value.info)]
    if isinstance(value, np.ndarray):
        return f"{value.dtype} {value.shape} {digest(value.tobytes())}"
    if isinstance(value, bytes):
        return hashlib.sha1(value).hexdigest()[:12]
    if isinstance(value, dict):
        return {str(key): digest(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [type(value).__name__, *map(digest, value)]
    return repr(value)


def attempt(function, *arguments):
    """The result or the exception, with the line of the scenario that raised it, and any warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        warnings.simplefilter("always", RuntimeWarning)
        try:
            result = function(*arguments)
        except Exception as error:
            lines = [it.lineno for it in traceback.extract_tb(error.__traceback__) if "scenarios" in it.filename]
            result = f"{type(error).__name__} at {lines}: {str(error).split(' at 0x')[0]}"
    said = [str(warning.message) for warning in caught if warning.category in (UserWarning, RuntimeWarning)]
    return [result, said] if said else result


class Mapped(torch.utils.data.Dataset):
    def __init__(self, function, items):
        self.function, self.items = function, items

    def __len__(self):
        return len(self.items)

    def __getitem__(self, index):
        return self.function(self.items[index])


def fetched(function, items, **options):
    """Digests of `function` of each item, called within a loader."""
    # The report names a loader by its dataset's class.
    dataset = type(_running, (Mapped,), {})(function, items)
    return [digest(batch) for batch in torch.utils.data.DataLoader(dataset, **{"collate_fn": list, **options})]


def load(path):
    with open(path, "rb") as file:
        return Image.open(file).convert("RGB")


def encoded(image, format, **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def main():
    global _running
    results = {}
    for _running, (function, native) in _scenarios.items():
        if len(sys.argv) > 1 and _running not in sys.argv[1:]:
            continue
        for seed in (random.seed, np.random.seed, torch.manual_seed):
            seed(SEED)
        result = digest(function())
        generators = digest([repr(random.getstate()).encode(), np.random.get_state()[1:3], torch.get_rng_state()])
        source, first = inspect.getsourcelines(function)
        results[_running] = {
            "result": result,
            "generators": generators,
            "native": native,
            "lines": [first, first + len(source)],
        }
    json.dump(results, sys.stdout)
