"""Samples a second from slow storage, against stock: `slow_storage.py FOLDER [LOADER...]`.

FOLDER has JPEGs in class folders. They are read through a FUSE file system that waits before each operation.
"""

import argparse
import hashlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from slow_file_system import mounted
from tables import heading, row

STOKER = str(Path(sys.executable).with_name("stoker"))
LOADERS = {
    "folder": "`ImageFolder`",
    "names": "A list of names, joined to a root",
    "hidden": "Paths that only `__getitem__` knows",
}


class Samples:
    def __init__(self, count: int, sample: Callable[[int], Any]) -> None:
        self.count, self.sample = count, sample
        self.names: list[str] = []

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> Any:
        return self.sample(index)


def dataset_of(kind: str, root: str, count: int) -> Any:
    import torch
    from PIL import Image
    from torchvision import datasets
    from torchvision import transforms as t

    steps = t.Compose([t.RandomResizedCrop(224), t.RandomHorizontalFlip(), t.ToTensor(), t.Normalize(0.45, 0.22)])
    folder = datasets.ImageFolder(root, steps)
    if kind == "folder":
        return torch.utils.data.Subset(folder, range(min(count, len(folder))))
    names = [os.path.relpath(path, root) for path, _ in folder.samples[:count]]
    dataset = Samples(len(names), lambda index: (steps(Image.open(f"{root}/{names[index]}").convert("RGB")), index))
    dataset.names = names if kind == "names" else []
    return dataset


def load(kind: str, root: str, options: argparse.Namespace) -> None:
    """Prints each epoch's rate and digest."""
    import torch

    torch.manual_seed(0)
    torch.set_num_threads(1)
    # The first use of a library costs the same on any storage.
    list(torch.utils.data.DataLoader(dataset_of(kind, str(options.folder), 8), 4))
    dataset = dataset_of(kind, root, options.samples)
    loader = torch.utils.data.DataLoader(dataset, options.batch, shuffle=True, num_workers=options.workers)
    for _ in range(options.epochs):
        # The kernel forgets names by then, as it would in a long epoch.
        time.sleep(1.1)
        digest, start = hashlib.sha256(), time.perf_counter()
        for images, labels in loader:
            digest.update(images[:, :, ::8, ::8].numpy().tobytes() + labels.numpy().tobytes())
        print(json.dumps([len(dataset) / (time.perf_counter() - start), digest.hexdigest()]), flush=True)


def epochs(prefix: list[str], kind: str, root: Path) -> list[tuple[float, str]]:
    with tempfile.TemporaryDirectory() as home:
        command = [*prefix, sys.executable, __file__, *sys.argv[1:], "--load", kind, str(root)]
        output = subprocess.check_output(command, env={**os.environ, "STOKER_HOME": home}, text=True)
    return [json.loads(line) for line in output.splitlines()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("loaders", nargs="*", help=f"of {', '.join(LOADERS)}")
    parser.add_argument("--latency", type=float, default=5, help="of each operation, in ms")
    for name, default in (("samples", 1024), ("batch", 32), ("workers", 2), ("epochs", 2)):
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--load", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.load:
        return load(options.load[0], options.load[1], options)
    if unknown := {*options.loaders} - {*LOADERS}:
        parser.error(f"no loader is named {', '.join(unknown)}")
    title = f"{options.latency:g} ms an operation, {options.workers} workers, batches of {options.batch}"
    heading(title, "Data set", "Epoch", "Stock, samples a second", "Stoker", "Times stock's rate")
    with mounted(options.folder, options.latency) as root:
        for kind in options.loaders or LOADERS:
            both = zip(epochs([], kind, root), epochs([STOKER, "run"], kind, root), strict=True)
            for epoch, ((stock, expected), (ours, digest)) in enumerate(both, 1):
                if digest != expected:
                    raise SystemExit(f"error: the batches of {kind} differ in epoch {epoch}")
                row(LOADERS[kind], epoch, f"{stock:.0f}", f"{ours:.0f}", f"{ours / stock:.1f}")


if __name__ == "__main__":
    main()
