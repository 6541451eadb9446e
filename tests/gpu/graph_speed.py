"""On a real GPU: graphs leave results alone, and what a step costs beside stock Inductor with and without its own.

`graph_speed.py [--small] [WORKLOAD...]`. The workloads compile side by side, and then have the GPU one at a time.
"""

import argparse
import itertools
import json
import select
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

import stoker
import torch
from graph_workloads import ARCHITECTURES, PATTERNS, Workload, build, step
from results import record

STOCK = {"stock": {}, "reduce-overhead": {"mode": "reduce-overhead"}}
OURS = {it: {"backend": "stoker", "options": {"strategy": it}} for it in ("none", "graph", "indirect", "auto", "all")}
SHOWN = ("auto", "all")
ROUNDS, ROUND_SECONDS = 7, 0.03
COMPILE_SECONDS = 220
MOST_SLOWDOWN, LEAST_GAIN = 1.03, 1.2


def marked_step(workload: Workload, compiled: Callable[..., Any], inputs: tuple[Any, ...]) -> torch.Tensor:
    torch.compiler.cudagraph_mark_step_begin()
    return step(workload, compiled, inputs)


def results(workload: Workload, compiled: Callable[..., Any]) -> torch.Tensor:
    """The outputs and the changed inputs of four steps, and the last gradients."""
    torch.manual_seed(1)
    found = []
    for _ in range(4):
        inputs = workload.inputs()
        found += [marked_step(workload, compiled, inputs), *(it for it in inputs if isinstance(it, torch.Tensor))]
    found += [it.grad for it in workload.parameters if it.grad is not None]
    return torch.cat([it.flatten().float().cuda() for it in found])


def is_within_spread(found: torch.Tensor, ungraphed: list[torch.Tensor]) -> bool:
    """Where kernels add atomically, runs differ. With no such kernel, this asks for the same bits."""
    spread = max((a - b).abs().max().item() for a, b in itertools.combinations(ungraphed, 2))
    return any((found - it).abs().max().item() <= spread for it in ungraphed)


def refusals() -> int:
    return sum("replay differed" in it.reason for region in stoker.graphs.report() for it in region.blockers)


def seconds(workload: Workload, compiled: Callable[..., Any], steps: int) -> float:
    batches = [workload.inputs() for _ in range(steps)]
    torch.cuda.synchronize()
    start = time.perf_counter()
    for batch in batches:
        marked_step(workload, compiled, batch)
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / steps


def measure(workload: Workload, ways: dict[str, Callable[..., Any]]) -> dict[str, Any]:
    ungraphed, refused = [results(workload, ways["none"]) for _ in range(4)], refusals()
    different = [name for name in OURS if not is_within_spread(results(workload, ways[name]), ungraphed)]
    different += ["a replay, as `auto` or `all` judged it"] * (refusals() > refused)
    timed = [name for name in ways if name in (*STOCK, *SHOWN)]
    for name in timed:
        seconds(workload, ways[name], 4)
    steps = max(2, min(200, round(ROUND_SECONDS / seconds(workload, ways["stock"], 4))))
    rounds: dict[str, list[float]] = {name: [] for name in timed}
    for number in range(ROUNDS):
        for name in timed[:: -1 if number % 2 else 1]:
            rounds[name].append(seconds(workload, ways[name], steps))
    return {"different": different, "rounds": rounds}


def work(names: list[str], is_small: bool) -> None:
    torch._dynamo.config.recompile_limit = torch._dynamo.config.accumulated_recompile_limit = 1000
    prepared = []
    for name in names:
        workload, ways = build(name, is_small=is_small), {}
        for way, options in (STOCK | OURS).items():
            ways[way] = torch.compile(workload.function, dynamic=False, **options)
            try:
                # Only the second call measures.
                marked_step(workload, ways[way], workload.inputs())
            except Exception:
                if way != "reduce-overhead":
                    raise
                del ways[way]
        prepared.append((name, workload, ways))
    torch.cuda.synchronize()
    print(flush=True)
    input()
    for name, workload, ways in prepared:
        measured = measure(workload, ways)
        record(name, not measured["different"], **measured)
        print(json.dumps({"name": name, **measured}), flush=True)


def ratios(over: list[float], under: list[float]) -> tuple[float, str]:
    each = [a / b for a, b in zip(over, under, strict=True)]
    return statistics.median(each), f"{statistics.median(each):.3f} ({min(each):.3f} to {max(each):.3f})"


def summarize(measured: list[dict[str, Any]]) -> bool:
    """Prints the table. Only a different result is a failure, since a GPU that is shared spoils times."""
    titles = [f"`{way}`: {it}" for way in SHOWN for it in ("time over the better stock", "gain on `reduce-overhead`")]
    print(f"| Workload | Results | Stock, µs | {' | '.join(titles)} |\n{'|---' * (len(titles) + 3)}|")
    slowdowns: dict[str, list[float]] = {way: [] for way in SHOWN}
    gains: dict[str, list[float]] = {way: [] for way in SHOWN}
    for it in measured:
        rounds = it["rounds"]
        best = min((rounds[name] for name in STOCK if name in rounds), key=statistics.median)
        verdict = f"DIFFERENT: {', '.join(it['different'])}" if it["different"] else "same"
        cells = [it["name"], verdict, f"{1e6 * statistics.median(rounds['stock']):.0f}"]
        for way in SHOWN:
            slowdown, text = ratios(rounds[way], best)
            slowdowns[way].append(slowdown)
            if "reduce-overhead" in rounds:
                gain, gain_text = ratios(rounds["reduce-overhead"], rounds[way])
                gains[way].append(gain)
            cells += [text, gain_text if "reduce-overhead" in rounds else "stock fails"]
        print(f"| {' | '.join(cells)} |")
    for way in SHOWN:
        worst, mean = max(slowdowns[way]), statistics.geometric_mean(gains[way] or [float("nan")])
        print(f"{way}: at worst {worst:.3f} of the better stock's time ({_verdict(worst <= MOST_SLOWDOWN)});", end=" ")
        print(f"a geometric mean of {mean:.3f} times reduce-overhead ({_verdict(mean >= LEAST_GAIN)})")
    return not any(it["different"] for it in measured)


def _verdict(is_met: bool) -> str:
    return "met" if is_met else "MISSED"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="shrink the architectures")
    parser.add_argument("--work", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("workloads", nargs="*")
    options = parser.parse_args()
    if options.work:
        return work(options.workloads, options.small)
    names = options.workloads or [*PATTERNS, *ARCHITECTURES]
    patterns = [name for name in names if name in PATTERNS]
    groups = [patterns[at : at + 6] for at in range(0, len(patterns), 6)] + [[it] for it in names if it not in PATTERNS]
    command = [sys.executable, __file__, "--work", *["--small"] * options.small]
    workers = [subprocess.Popen([*command, *it], stdin=subprocess.PIPE, stdout=subprocess.PIPE) for it in groups]
    # One that is slow to compile must not cost the others their turns.
    end = time.monotonic() + COMPILE_SECONDS
    for worker in list(workers):
        if select.select([worker.stdout], [], [], max(end - time.monotonic(), 0) if len(workers) > 1 else None)[0]:
            worker.stdout.readline()
        else:
            worker.kill()
            worker.communicate()
            workers.remove(worker)
    measured = [json.loads(line) for worker in workers for line in worker.communicate(b"\n")[0].splitlines()]
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}; medians of {ROUNDS} rounds, with the range")
    is_same = bool(measured) and summarize(measured)
    if missing := sorted({*names} - {it["name"] for it in measured}):
        print("FAILED:", *missing, sep="\n  ")
    sys.exit(bool(missing) or not is_same)


if __name__ == "__main__":
    main()
