"""Files are read early on slow storage, and the script can't tell."""

import os
import sys

import pytest
from support import PYTHON, ROOT, STOKER, run, run_with_report, script

LOADERS = """
import gc, hashlib, os, pathlib, sys, numpy, torch, cv2
from torch.utils.data import ConcatDataset, DataLoader, Subset
from torchvision import datasets, io, transforms as t

root, local = sys.argv[1:]
names = [f"{index:02}.txt" for index in range(48)]
torch.manual_seed(0)

def drain(name, sample, count=48, epochs=1, workers=0, **attributes):
    dataset = type(name, (), {"__len__": lambda _: count, "__getitem__": lambda _, index: sample(index)})()
    vars(dataset).update(attributes)
    loader = DataLoader(dataset, 12, shuffle=True, num_workers=workers, collate_fn=list)
    print(name, hashlib.sha256(repr([list(loader) for _ in range(epochs)]).encode()).hexdigest(), torch.rand(1))

folder = datasets.ImageFolder(f"{root}/images", t.Compose([t.RandomResizedCrop(16), t.ToTensor()]))
both = ConcatDataset([Subset(folder, range(24)), Subset(folder, numpy.arange(24, 48))])
print([images.sum().item() for images, _ in DataLoader(Subset(both, range(48)), 12, shuffle=True, num_workers=2)])

def described(index):
    try:
        with open(pathlib.Path(root, names[index] + "?" * (index == 9)), "rb" if index % 2 else "r") as file:
            return type(file), file.name, file.mode, file.tell(), file.read(), os.fstat(file.fileno()).st_size
    except FileNotFoundError as error:
        return str(error)
drain("Named", described, rows=[{"name": it} for it in names])
drain("Hidden", lambda index: pathlib.Path(root, names[index * 7 % 48]).read_text(), epochs=2, workers=1)
drain("InC", lambda index: cv2.haveImageReader(folder.samples[index * 7 % 48][0]), epochs=2, workers=1)
drain("Vision", lambda index: io.read_file(folder.samples[index][0]).sum(), samples=folder.samples)
kept = []
def part(index):
    kept or kept.append(os.open(f"{root}/large", os.O_RDONLY))
    return os.pread(kept[0], 16, index << 18)
drain("Parts", part, epochs=2, workers=1)
drain("Fast", lambda index: pathlib.Path(local, names[index]).read_text(), epochs=2, names=names)
print(open, type(torch.ops.image.read_file))
"""


@pytest.mark.services
def test_every_kind_of_data_set_is_read_ahead_with_the_same_results(tmp_path, images, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    from slow_file_system import mounted

    folder, photos = tmp_path / "data", sorted(images.glob("*/*.jpg"))
    (folder / "images/one").mkdir(parents=True)
    for index in range(48):
        (folder / f"images/one/{index}.jpg").write_bytes(photos[index % len(photos)].read_bytes())
        (folder / f"{index:02}.txt").write_text(f"line {index}\r\n" * index)
    (folder / "large").write_bytes(b"".join(bytes([index]) * (1 << 18) for index in range(48)))
    for path in folder.rglob("*"):
        os.utime(path, (1e9, 1e9))
    path = script(tmp_path, LOADERS)
    with mounted(folder, 10) as root:
        stock = run(sys.executable, path, root, folder)
        result, report = run_with_report(PYTHON, path, root, folder)
    assert result.stdout == stock.stdout and report["notes"] == []
    *slow, fast = counts = [it["files_read_ahead"] for it in report["loaders"]]
    assert len(slow) == 6 and min(slow) >= 12 and fast == 0, counts


DRIVEN = """
import os, sys, time, warnings, torch
from torch.utils.data import DataLoader, DistributedSampler, RandomSampler, WeightedRandomSampler
from _stoker._agent.loader import monitor
from _stoker._agent.read_ahead import files, order

# The order is read without drawing from a generator, whatever the sampler.
generator, items = torch.Generator(), range(100)
for sampler in (
    items,
    RandomSampler(items),
    RandomSampler(items, generator=generator),
    DistributedSampler(items, 2, 1),
    WeightedRandomSampler([1] * 100, 100),
):
    batches = iter(torch.utils.data.BatchSampler(sampler, 4, False))
    next(batches)
    states, known = (generator.get_state(), torch.get_rng_state()), order.Order(str(id(sampler)), 0)
    known.withdraw(), known.ask(), known.give_if_asked(batches)
    assert states[0].equal(generator.get_state()) and states[1].equal(torch.get_rng_state())
    rest = list(batches)
    assert known.after(rest[0], 3, 8) == rest[3] + rest[6]

class Changing:
    __len__ = lambda self: 40
    def __init__(self):
        self.paths = [os.path.abspath(f"{index}.txt") for index in range(40)]
    def __getitem__(self, index):
        if index == 1:
            # As the sampler's thread does, when it finds this one waiting for a file.
            list(monitor._by_loader.values())[-1].wait_for_file(sys._getframe(), self.paths[1], None)
        if index == 5:
            files.stop_threads()
            write("new", "replaced"), os.replace("new", self.paths[6])
            write(self.paths[7], "rewritten"), os.unlink(self.paths[8])
        try:
            with open(self.paths[index]) as file:
                return file.read(), not file.buffer.raw.closefd
        except FileNotFoundError:
            return "gone", False

def write(path, text):
    with open(path, "w") as file:
        file.write(text)

for is_warned in (False, True):
    warnings.simplefilter("error" if is_warned else "ignore", ResourceWarning)
    dataset = Changing()
    for index, path in enumerate(dataset.paths):
        write(path, str(index))
    before = len(os.listdir("/proc/self/fd"))
    ((texts, lent),) = DataLoader(dataset, 40)
    assert list(texts) == [*map(str, range(6)), "replaced", "rewritten", "gone", *map(str, range(9, 40))]
    assert lent.tolist() == [not is_warned and index not in (0, 1, 6, 7, 8) for index in range(40)]
    files.stop_threads()
    assert len(os.listdir("/proc/self/fd")) <= before + 1 and type(open) is type(len)
"""


def test_the_order_is_only_looked_at_and_a_changed_file_is_read_afresh(tmp_path):
    assert "stopped reading" not in run(STOKER, "run", PYTHON, script(tmp_path, DRIVEN), cwd=tmp_path).stderr
