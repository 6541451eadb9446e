"""Batches travel from workers in reused memory, which is neither `/dev/shm` nor a descriptor for each tensor."""

import json
import os

import pytest
from support import PYTHON, ROOT, run, run_with_report, script
from test_same_results import compare


def test_the_same_as_stock(images):
    compare("hand_over", images)


HEAD = """
import gc, json, os, resource, sys, torch
from torch.utils.data import DataLoader
torch.set_num_threads(1)
def file_of(tensor):
    for line in open("/proc/self/maps"):
        span, _, _, _, inode, *name = line.split()
        if int(span.split("-")[0], 16) <= tensor.data_ptr() < int(span.split("-")[1], 16):
            return inode if name and "stoker-batch" in name[0] else None
def slabs(process="self"):
    paths = [f"/proc/{process}/fd/{number}" for number in os.listdir(f"/proc/{process}/fd")]
    return [os.stat(path).st_blocks * 512 for path in paths if "stoker-batch" in os.path.realpath(path)]
def loader(batches, collate, **options):
    return DataLoader(range(batches), collate_fn=lambda indices: collate(*indices), **{"num_workers": 1, **options})
"""

RESOURCES = """
def joined(_):
    parts = [torch.ones(400, 400)] * 2
    results = torch.stack(parts), torch.cat(parts), torch.nn.utils.rnn.pad_sequence(parts)
    return results, [file_of(result) is not None for result in results]
assert [direct for _, direct in loader(6, joined)][-1] == [True] * 3

ragged = loader(30, lambda index: [torch.ones(side * 10_000 + index) for side in range(1, 12)] + [torch.tensor(1)])
epochs = [{file_of(tensor) for batch in ragged for tensor in batch} for _ in range(2)]
assert None not in epochs[0] and len(epochs[0]) < 15 and epochs[0] & epochs[1], epochs

# Another loader's worker has inherited the slabs, and lives on.
other = loader(1, str, persistent_workers=True)
list(other)
worker = other._iterator._workers[0].pid
assert sum(slabs()) > 4 << 20 and sum(slabs(worker)) > 4 << 20
del ragged
gc.collect()
assert slabs() == [] and sum(slabs(worker)) < 1 << 20, (slabs(), slabs(worker))

# The script keeps one tensor in twenty.
kept = [batch[7] for batch in loader(60, lambda index: [torch.full((20_000,), index) for _ in range(20)])]
assert all(tensor.eq(index).all() for index, tensor in enumerate(kept))
assert sum(slabs()) < 60 * 400_000, slabs()
del kept

# The script keeps every batch, and so does the worker.
resource.setrlimit(resource.RLIMIT_NOFILE, (160, 160))
cache = []
def keeping(index):
    cache.append([torch.full((length,), index) for length in (1, 2, 3, 3000, 140_000)])
    return cache[-1]
kept = list(loader(200, keeping, timeout=100))
assert all(tensor.eq(index).all() for index, batch in enumerate(kept) for tensor in batch)
"""


def test_memory_is_reused_and_given_back_and_descriptors_last(tmp_path):
    result, report = run_with_report(PYTHON, script(tmp_path, HEAD + RESOURCES))
    assert not report["notes"] and "Too many open files" not in result.stderr


@pytest.mark.services
def test_a_small_dev_shm(tmp_path):
    unshare = ["unshare", "--mount"] + ["--map-root-user"] * (os.getuid() != 0)
    if run(*unshare, "true", check=False).returncode:
        pytest.skip("needs a mount namespace")
    prefix = [*unshare, "sh", "-c", 'mount -t tmpfs -o size=64m x /dev/shm && exec "$@"', "sh"]
    body = """
if len(sys.argv) > 1:
    sys.modules["_stoker._agent.lazy.batch_memory"].CAN_MOVE = False
for collate in (None, lambda samples: {"ragged": [it[1:] for it in samples]}, torch.stack):
    samples = [torch.ones(5 << 20) for _ in range(4)]
    for batch in DataLoader(samples * 2, 4, num_workers=1, collate_fn=collate):
        assert all(it[-1] == 1 for it in (batch["ragged"] if type(batch) is dict else batch))
"""
    path = script(tmp_path, HEAD + body)
    assert "shared memory" in run(*prefix, PYTHON, path, check=False).stderr
    for arguments in ([], ["as with an older torch"]):
        assert not run_with_report(PYTHON, path, *arguments, prefix=prefix)[1]["notes"]


@pytest.mark.services
def test_the_classes_of_other_libraries(tmp_path):
    body = """
# MONAI needs this to be imported, and the newest torch has dropped it.
vars(torch.jit).setdefault("interface", lambda kind: kind)
from monai.data import MetaTensor, list_data_collate
from transformers import BatchFeature
def collate(index):
    scans = [{"scan": MetaTensor(torch.full((1, 70, 70, 70), index + 0.5), meta={"name": index})} for _ in range(2)]
    joined = torch.stack([it["scan"] for it in scans])
    return BatchFeature({"stacked": list_data_collate(scans)["scan"], "one": scans[0]["scan"][:, 1:], "joined": joined})
described, files = [], set()
for batch in loader(5, collate):
    files |= set(map(file_of, batch.values()))
    for it in batch.values():
        meta = sorted(map(repr, it.meta.items()))
        described.append(repr((type(batch), type(it), it.stride(), it.is_batch, meta, it.sum().item())))
print(json.dumps([described, None in files]))
"""
    python, path = ROOT / "build/others/bin/python", script(tmp_path, HEAD + body)
    stock, ours = json.loads(run(python, path).stdout), json.loads(run_with_report(python, path)[0].stdout)
    assert ours == [stock[0], False]
