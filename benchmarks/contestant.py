"""Drives `measure.py` in a process of its own, plainly or under `stoker run`."""

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Container, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from measure import family

STOKER = str(Path(sys.executable).with_name("stoker"))
# Ray and HyperQueue listen on every address, and may leave processes behind.
PRIVATE_NETWORK = (
    *("unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"),
    *("sh", "-c", 'ip link set lo up && "$@"', "sh"),
)


class Epoch(NamedTuple):
    samples: int
    seconds: float
    cpu_seconds: float
    # Only the suite has these: the CPU seconds that an empty epoch takes, and a hash of every batch.
    start_up: float = 0
    digest: str = ""
    # Which loader it was of, where a process has several.
    label: str = ""

    @property
    def cpu_ms(self) -> float:
        return 1e3 * self.cpu_seconds / self.samples

    @property
    def rate(self) -> float:
        return self.samples / self.seconds


class Contestant:
    def __init__(
        self,
        loader: str,
        folder: Path,
        warm_up: Path,
        *,
        stoker: bool = False,
        python: str = sys.executable,
        flags: Sequence[str] = (),
        script: str = "measure.py",
        **options: Any,
    ) -> None:
        self.folder = folder
        self.home = tempfile.TemporaryDirectory(dir=folder.parent)
        self.log = Path(self.home.name, "log")
        command = [
            python,
            str(Path(__file__).with_name(script)),
            loader,
            str(folder),
            str(warm_up),
            json.dumps(options),
        ]
        if ".ray_data." in loader:
            command = [*PRIVATE_NETWORK, *command]
        homes = dict.fromkeys(("STOKER_HOME", "HF_DATASETS_CACHE", "YOLO_CONFIG_DIR"), self.home.name)
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [STOKER, "run", *flags, *command] if stoker else command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                env={**os.environ, "NO_GCE_CHECK": "true", "HF_HUB_OFFLINE": "1"} | homes,
            )
        self.first_answer = self._answer()

    def _answer(self) -> Epoch:
        assert self.process.stdout is not None
        line = self.process.stdout.readline()
        if not line:
            raise SystemExit(f"error: {self.process.args!r} ended early:\n{self.log.read_text()}")
        return Epoch(**json.loads(line))

    def epoch(self, number: int = 0) -> Epoch:
        with suppress(BrokenPipeError):
            print(number, file=self.process.stdin, flush=True)
        return self._answer()

    def forget(self) -> None:
        """Makes the next epoch a first one: nothing is cached, and no file has been seen."""
        # The loader's own process keeps them open.
        for path in self.cache_files():
            os.truncate(path, 0)

    def cache_files(self) -> list[Path]:
        return list(Path(self.home.name).glob("cache/pixels-*/*"))

    def warm(self) -> None:
        """Reads its files into the page cache. Some virtual machines evict idle pages while the others take turns."""
        for path in (*self.folder.glob("*/*"), *self.cache_files()):
            path.read_bytes()

    def peak_memory(self, epochs: int) -> float:
        """In MiB: the most proportional set size, anonymous or shared, that its processes had between them."""
        worker = threading.Thread(target=lambda: [self.epoch() for _ in range(epochs)])
        worker.start()
        peak = 0
        while worker.is_alive():
            peak = max(peak, sum(map(_memory, family(self.process.pid))))
            time.sleep(0.02)
        return peak / 1024

    def close(self) -> None:
        self.process.communicate()
        self.home.cleanup()


def _memory(process: int) -> int:
    with suppress(OSError):  # Workers come and go.
        lines = Path(f"/proc/{process}/smaps_rollup").read_text().splitlines()
        return sum(int(line.split()[1]) for line in lines if line.startswith(("Pss_Anon", "Pss_Shmem")))
    return 0


def race(
    contestants: dict[str, Contestant], rounds: int, *, cached: Container[str] = (), files: bool = True
) -> dict[str, list[Epoch]]:
    """Each takes an epoch in turn, in an order that reverses every round."""
    results: dict[str, list[Epoch]] = {name: [] for name in contestants}
    for index in range(rounds):
        for name in list(contestants)[:: -1 if index % 2 else 1]:
            if name not in cached:
                contestants[name].forget()
            if files:
                contestants[name].warm()
            results[name].append(contestants[name].epoch())
    return results
