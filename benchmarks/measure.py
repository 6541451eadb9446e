"""Runs one loader in this process, an epoch at a time: `measure.py MODULE.FUNCTION FOLDER WARM_UP_FOLDER`.

Each line on stdin asks for an epoch, and each answer is a line of JSON. Imports, and a warm-up on other files, come
before the first. Starting and ending the workers is part of every epoch.
"""

import importlib
import json
import os
import resource
import sys
import time
from typing import Any


def cpu_seconds() -> float:
    """Of this process, the workers that it has waited for, and `stoker run` if that is its parent."""
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    seconds = sum(usage.ru_utime + usage.ru_stime for usage in usages)
    if "STOKER_RUN" in os.environ:
        for thread in os.scandir(f"/proc/{os.getppid()}/task"):
            with open(f"{thread.path}/schedstat") as file:
                seconds += int(file.read().split()[0]) / 1e9
    return seconds


def epoch(loader: Any) -> dict[str, float]:
    cpu, start = cpu_seconds(), time.perf_counter()
    samples = sum(len(batch[0]) for batch in loader)
    return {"samples": samples, "seconds": time.perf_counter() - start, "cpu_seconds": cpu_seconds() - cpu}


def main() -> None:
    module, function = sys.argv[1].split(".")
    make_loader = getattr(importlib.import_module(module), function)
    print(json.dumps(epoch(make_loader(sys.argv[3]))), flush=True)
    loader = make_loader(sys.argv[2])
    for _ in sys.stdin:
        print(json.dumps(epoch(loader)), flush=True)


if __name__ == "__main__":
    main()
