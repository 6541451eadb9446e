"""Writes a result of `scripts/gpu-check` at once, so that a time limit loses none that came before it."""

import json
import os
from typing import Any

VARIABLE = "GPU_CHECK_RESULTS"


def record(name: str, passed: bool | None, **figures: Any) -> bool:
    """A figure that is neither right nor wrong has no `passed`. Gives whether it did not fail."""
    if path := os.environ.get(VARIABLE):
        with open(path, "a") as file:
            file.write(json.dumps({"name": name, "passed": passed, **figures}) + "\n")
    return passed is not False
