"""Tells a job's supervisor how long the script waits for batches, which the dashboard plots."""

import os
from time import perf_counter

from .._common import run

_PERIOD_SECONDS = 0.5


class InputWait:
    def __init__(self) -> None:
        self.waited = 0.0
        self.sent_at = perf_counter()

    def add(self, asked_at: float, *, is_last: bool) -> None:
        now = perf_counter()
        self.waited += now - asked_at
        if is_last or now - self.sent_at > _PERIOD_SECONDS:
            run.send({"kind": "input", "waited": self.waited, "elapsed": now - self.sent_at}, wait=False)
            self.waited, self.sent_at = 0.0, now


def input_wait() -> InputWait | None:
    """Gives nothing outside a job or an elastic run."""
    run.folder = os.environ.get("STOKER_RUN", "")
    return InputWait() if run.folder and {"STOKER_JOB_ID", "STOKER_MOST_CORES"} & os.environ.keys() else None
