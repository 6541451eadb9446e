"""On a real GPU: programs give the same bits through a server as without one, and what a training step then costs."""

import os
import re
import secrets
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from gpu_support import BUILT, CASES, EXAMPLES, build, serving
from results import record

TIMED = ["--width=512", "--layers=6", "--batch=32", "--length=256", "--steps=40"]


def both(local, remote, *command, **options):
    results = [subprocess.run([*it, *command], capture_output=True, text=True, **options) for it in (local, remote)]
    is_same = all(it.returncode == 0 and it.stdout == results[0].stdout for it in results)
    print("same" if is_same else "DIFFERENT", *(Path(word).name for word in command), flush=True)
    record(" ".join(Path(word).name for word in command), is_same)
    if not is_same:
        print(*(f"  exit {it.returncode}: {it.stdout[-500:]}{it.stderr[-1500:]}" for it in results), sep="\n")
    return results if is_same else None


def compare_programs(local, remote, architecture):
    cases = build(CASES, "", architecture)
    build(CASES, ".fatbin", architecture)
    commands = [[cases, name] for name in subprocess.check_output([*remote, cases], text=True).split()]
    commands += [[build(source, "", architecture)] for source in sorted(EXAMPLES.glob("*.cu"))]
    return [both(local, remote, *command, cwd=BUILT / architecture) for command in commands]


def time_training(local, remote, flags, rounds):
    runs = [both(local, remote, sys.executable, EXAMPLES / "transformer.py", *flags) for _ in range(rounds)]
    if all(runs):
        pairs = [[float(re.search(r"median step (\S+)", it.stderr)[1]) for it in pair] for pair in runs]
        ratios = [b / a for a, b in pairs]
        print(f"a local step takes {statistics.median(a for a, _ in pairs):.2f} ms; remote over local:", end=" ")
        print(f"{statistics.median(ratios):.3f} ({min(ratios):.3f} to {max(ratios):.3f})", flush=True)
        record(f"a step of {' '.join(flags)}", None, local_and_remote_ms=pairs)
    return runs


def main():
    import torch

    architecture = "sm_{}{}".format(*torch.cuda.get_device_capability())
    with tempfile.TemporaryDirectory() as home:
        os.environ.update(STOKER_HOME=home, STOKER_GPU_TOKEN=secrets.token_hex(), TORCHINDUCTOR_CACHE_DIR=home)
        with serving(driver=()) as server:
            results = compare_programs([], server.prefix, architecture)
            for mode in ("eager", "graphs", "compile"):
                results += time_training([], server.prefix, [f"--mode={mode}", "--layers=1"], 1)
            cases = subprocess.run([*server.prefix, sys.executable, CASES.with_name("torch_cases.py")])
            results.append(record("torch_cases.py", cases.returncode == 0))
            results += time_training([], server.prefix, TIMED, 3)
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
