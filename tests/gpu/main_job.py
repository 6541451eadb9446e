"""On a real GPU: `stoker run` gives stock's batches, and feeds ResNet-50 faster, on 4 cores and on all.

With `--small` it rehearses at a tiny size, also without a GPU, and judges no time.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import results
from gpu_support import STOKER
from PIL import Image

JOB = str(Path(__file__).with_name("resnet_job.py"))
FEW_CORES = 4
MOST_WORKERS = 32
# The least that Stoker's rate may be over stock's: of the loader on few cores, and of anything else.
LEAST_GAIN, LEAST_RATIO = 1.5, 0.95
TWO_RANKS = ("-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d")
ON_LOOPBACK = ("--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1")


class Outcome(NamedTuple):
    figures: dict[str, Any]
    # Stoker's, of the job's loader.
    report: dict[str, Any] | None = None


def make_photos(folder: Path, count: int) -> None:
    """Smooth shapes with grain, of ImageNet's typical size in pixels and in bytes."""

    def make(index: int) -> None:
        generator = np.random.default_rng(index)
        shapes = Image.fromarray(generator.integers(0, 256, (12, 16, 3), np.uint8)).resize((500, 375))
        pixels = np.asarray(shapes) + generator.integers(-14, 15, (375, 500, 1))
        (folder / str(index % 8)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(folder / f"{index % 8}/{index}.jpg", quality=95)

    with ThreadPoolExecutor() as pool:
        list(pool.map(make, range(count)))


def run(name: str, arguments: Sequence[str], cpus: Sequence[int], flags: Sequence[str] | None = None) -> Outcome:
    """Under Stoker if it has `flags`."""
    figures = {}
    with tempfile.TemporaryDirectory() as home:
        report = Path(home, "report.json")
        stoker = [] if flags is None else [STOKER, "run", "--report", str(report), *flags]
        command = ["taskset", "-c", ",".join(map(str, cpus)), *stoker, sys.executable, *arguments]
        environment = {**os.environ, "STOKER_HOME": home, "GLOO_SOCKET_IFNAME": "lo"}
        with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as job:
            for figure, value in map(json.loads, (it for it in job.stdout or () if it.startswith(b'["'))):
                figures[figure] = value
                results.record(f"{name}: {figure}", None, value=value)
        figures["exit code"] = job.returncode
        loaders = json.loads(report.read_text())["loaders"] if report.exists() else []
    return Outcome(figures, loaders[0] if loaders else None)


def judge(name: str, stock: Outcome, ours: Outcome, *, least_gain: float | None) -> bool:
    """With no `least_gain`, times are not judged."""
    report, passed = ours.report or {}, []

    def check(what: str, is_met: bool | None, **figures: Any) -> None:
        print(f"{'FAILED' if is_met is False else 'ok':6} {name}: {what}", json.dumps(figures), flush=True)
        passed.append(results.record(f"{name}: {what}", is_met, **figures))

    check("both ran", stock.figures["exit code"] == ours.figures["exit code"] == 0)
    digests = [{key: value for key, value in it.figures.items() if key.startswith("digest")} for it in (stock, ours)]
    check("equal batches", bool(digests[0]) and digests[0] == digests[1])
    is_on = report.get("native_share", 0) > 0.99 and not report["mismatches"]
    check("the speed-up is on", is_on, **{it: report.get(it) for it in ("gain", "native_share", "left_to_python")})
    for figure in ("loader alone", "ResNet-50", "bound by the GPU"):
        if figure in stock.figures and figure in ours.figures:
            rates = {"stock": round(stock.figures[figure], 1), "stoker": round(ours.figures[figure], 1)}
            ratio = ours.figures[figure] / stock.figures[figure]
            least = least_gain if figure == "loader alone" or least_gain is None else LEAST_RATIO
            check(
                f"{figure}, images a second", None if least is None else ratio >= least, **rates, ratio=round(ratio, 2)
            )
    return all(passed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true")
    is_small = parser.parse_args().small
    if not is_small and subprocess.run([sys.executable, "-c", "import torch; torch.cuda.init()"]).returncode:
        sys.exit("error: torch finds no GPU\nhint: --small rehearses without one")
    cpus, passed = sorted(os.sched_getaffinity(0)), []
    with tempfile.TemporaryDirectory() as folder:
        make_photos(Path(folder), 16 if is_small else 2048)
        job = [JOB, folder, *(("--batch=4", "--side=32") if is_small else ("--batch=256", "--side=224"))]
        for count in sorted({min(FEW_CORES, len(cpus)), len(cpus)}):
            workers, is_few = min(count, 2 if is_small else MOST_WORKERS), count <= FEW_CORES
            batches, steps = 2 if is_small else max(24, 4 * workers), 3 if count == len(cpus) else 1
            timed = [*job, f"--workers={workers}", f"--batches={batches}", f"--steps={steps}"]
            stock = run(f"{count} cores, stock", timed, cpus[:count])
            # The files are few, so only without the cache is this like a data set that is larger than memory.
            ways = {"no cache": ["--cache=0"], **({"with the cache": []} if is_few and not is_small else {})}
            for way, flags in ways.items():
                name, least = f"{count} cores, {way}", None if is_small else LEAST_GAIN if is_few else LEAST_RATIO
                passed.append(judge(name, stock, run(name, timed, cpus[:count], flags), least_gain=least))

        # An extension must not turn the tensor steps off, and ranks share the cache and the cores.
        ranks = [*TWO_RANKS, *ON_LOOPBACK, *job, "--workers=2", "--extension"]
        name = "two ranks with an extension"
        passed.append(judge(name, run(f"{name}, stock", ranks, cpus), run(name, ranks, cpus, []), least_gain=None))
        print(json.dumps(run("peer", [*job, "--decoder"], cpus).figures))
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
