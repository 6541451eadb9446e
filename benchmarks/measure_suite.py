"""Runs one loader of the suite as `measure.py` does, and also gives a digest of each epoch.

A line on stdin is the epoch's number, and 0 makes the loader anew. Hashing is not counted in the CPU time.
"""

import importlib
import json
import random
import sys
import time
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
import xxhash
from loaders import WORKERS
from measure import cpu_seconds


def add(digest: Any, value: Any) -> None:
    """Takes in classes, types, shapes and strides as well as values."""
    if isinstance(value, torch.Tensor):
        add(digest, type(value).__name__)
        value = value.as_subclass(torch.Tensor).numpy()
    if isinstance(value, np.ndarray):
        digest.update(ascii((value.dtype, value.shape, value.strides)).encode())
        digest.update(value.ravel("K").view(np.uint8))
    elif isinstance(value, Mapping):
        add(digest, sorted(value.items()))
    elif isinstance(value, list | tuple):
        for item in value:
            add(digest, item)
    elif isinstance(value, str | bytes | int | float | np.generic | None):
        digest.update(ascii(value).encode())
    else:
        raise TypeError(f"a batch holds a {type(value)}")


def seed(number: int) -> None:
    for function in (random.seed, np.random.seed, torch.manual_seed):
        function(number)


def epoch(loader: Any, samples: int, number: int) -> dict[str, Any]:
    seed(number)
    digest, hashing = xxhash.xxh3_64(), 0.0
    cpu, start = cpu_seconds(), time.perf_counter()
    for batch in loader:
        before = time.thread_time()
        add(digest, batch)
        hashing += time.thread_time() - before
    del batch
    cpu, seconds = cpu_seconds() - cpu - hashing, time.perf_counter() - start
    add(digest, [random.random(), np.random.rand(), torch.rand(1)])
    # Workers that live on have not been started for this epoch.
    start_up = 0 if torch.multiprocessing.active_children() else min(empty_epoch() for _ in range(2))
    figures = {"samples": samples, "seconds": seconds, "cpu_seconds": cpu, "start_up": start_up}
    return {**figures, "digest": digest.hexdigest()}


def empty_epoch() -> float:
    """The CPU time of starting and ending the workers."""
    start, nothing = cpu_seconds(), list[int]()
    list(torch.utils.data.DataLoader(nothing, num_workers=WORKERS))  # type: ignore[arg-type]
    return cpu_seconds() - start


def main() -> None:
    _, name, folder, warm_up, _ = sys.argv
    module, function = name.split(":")
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    # The libraries print too.
    answers, sys.stdout = sys.stdout, sys.stderr
    make = getattr(importlib.import_module(f"loaders.{module}"), function)
    loader, samples = make(warm_up)
    print(json.dumps(epoch(loader, samples, 0)), file=answers, flush=True)
    for number in map(int, sys.stdin):
        if number == 0:
            loader = None
            seed(0)
            loader, samples = make(folder)
        print(json.dumps(epoch(loader, samples, number)), file=answers, flush=True)


if __name__ == "__main__":
    main()
