"""Large temporaries reuse their pages within a fetch, and the memory that this keeps is bounded."""

import json

from support import PYTHON, run_with_report, script

SCRIPT = """
import json, os, resource, cv2, numpy as np, torch
from PIL import Image
from torch.utils.data import DataLoader
torch.set_num_threads(1), cv2.setNumThreads(0)
MAKERS = [
    lambda: np.ones(36 << 20, "uint8"),
    lambda: torch.ones(9 << 20),
    lambda: Image.new("RGB", (3000, 3000), 1),
    lambda: cv2.repeat(np.ones((600, 600), "uint8"), 10, 10),
]
def resident():
    return int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize() >> 20
def faults(indices):
    before = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
    MAKERS[indices[0] // 5]()
    return resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - before
def holes(_):
    # Each small block keeps the heap from shrinking past the large ones below it.
    large = [(np.ones(20 << 20, "uint8"), kept.append(np.ones(1 << 20, "uint8"))) for _ in range(32)]
results, kept, start = {}, [], resident()
for workers in (1, 0):
    counts = list(DataLoader(range(20), num_workers=workers, collate_fn=faults))
    results[f"faults with {workers}"] = [min(counts[index + 1 : index + 5]) for index in range(0, 20, 5)]
batches = iter(DataLoader(range(9), collate_fn=lambda _: len([np.ones(20 << 20, "uint8") for _ in range(8)])))
next(batches)
results["alive"] = resident() - start
del batches
results["dropped"] = resident() - start
results["holes"] = [resident() - start for _ in DataLoader(range(1), collate_fn=holes)][0]
print(json.dumps(results))
"""


def test_pages_are_reused_and_given_back(tmp_path):
    result, report = run_with_report(PYTHON, script(tmp_path, SCRIPT))
    results = json.loads(result.stdout)
    assert not report["notes"]
    # Even huge pages would take 17 faults.
    assert max(results["faults with 0"] + results["faults with 1"]) < 10, results
    assert results["alive"] > 150 and results["dropped"] < 64 and results["holes"] < 128, results
