"""The ImageNet recipe, as `main_job.py` runs it with and without Stoker. It prints a JSON line for each figure."""

import argparse
import ctypes
import hashlib
import json
import os
import shutil
import tempfile
import time
from collections.abc import Callable
from typing import Any

import torch
from torch.utils.data import DataLoader, DistributedSampler
from torchvision import datasets, io, models
from torchvision import transforms as t

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def say(name: str, value: Any) -> None:
    # One write, since ranks share the pipe.
    os.write(1, json.dumps([name, value]).encode() + b"\n")


def wait_for_device() -> None:
    if DEVICE == "cuda":
        torch.cuda.synchronize()


class Order:
    """A shuffled pass over the first files, which goes round again if it is longer than the data set."""

    def __init__(self, files: int) -> None:
        self.files, self.length = files, files

    def __len__(self) -> int:
        return self.length

    def __iter__(self) -> Any:
        return iter((torch.randperm(self.length) % self.files).tolist())


def digest(loader: DataLoader[Any]) -> str:
    """Of what arrives on the device. Each copy is waited for only after the next batch has been taken."""
    total, copies = hashlib.sha1(usedforsecurity=False), []
    for batch in loader:
        assert all(it.is_pinned() for it in batch) if DEVICE == "cuda" else True, "a batch is not pinned"
        copies.append([it.to(DEVICE, non_blocking=True) for it in batch])
    for tensor in (*(it for copy in copies for it in copy), torch.get_rng_state()):
        total.update(repr((tensor.dtype, tensor.shape, tensor.stride())).encode())
        total.update(tensor.cpu().contiguous().numpy().data)
    return total.hexdigest()


def rate(loader: DataLoader[Any], step: Callable[[torch.Tensor, torch.Tensor], None]) -> float:
    """Images a second over a whole pass, so that what was prefetched is paid for."""
    count, start = 0, time.perf_counter()
    for images, labels in loader:
        step(images.to(DEVICE, non_blocking=True), labels.to(DEVICE, non_blocking=True))
        count += len(labels)
    wait_for_device()
    return count / (time.perf_counter() - start)


def training_step() -> Callable[[torch.Tensor, torch.Tensor], None]:
    torch.backends.cudnn.benchmark = True
    model = models.resnet50().to(DEVICE, memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9)

    def step(images: torch.Tensor, labels: torch.Tensor) -> None:
        optimizer.zero_grad()
        with torch.autocast(DEVICE, torch.bfloat16, enabled=DEVICE == "cuda"):
            loss = torch.nn.functional.cross_entropy(
                model(images.contiguous(memory_format=torch.channels_last)), labels
            )
        loss.backward()
        optimizer.step()

    return step


def time_training(loader: DataLoader[Any], order: Order, options: argparse.Namespace) -> None:
    order.length = options.batches * options.batch
    say("loader alone", rate(loader, lambda *_: None))
    step = training_step()
    images = torch.zeros(options.batch, 3, options.side, options.side, device=DEVICE)
    labels = torch.zeros(options.batch, dtype=torch.int64, device=DEVICE)
    # The first steps choose cuDNN's kernels.
    rate([(images, labels)] * 2, step)
    say("ResNet-50 without a loader", rate([(images, labels)] * min(options.batches, 8), step))
    say("ResNet-50", rate(loader, step))
    if options.steps > 1:

        def steps(images: torch.Tensor, labels: torch.Tensor) -> None:
            for _ in range(options.steps):
                step(images, labels)

        order.length //= 2
        say("bound by the GPU", rate(loader, steps))


def time_gpu_decoder(paths: list[str]) -> None:
    files = [io.read_file(path) for path in paths]
    io.decode_jpeg(files, device=DEVICE)
    wait_for_device()
    start = time.perf_counter()
    for _ in range(4):
        io.decode_jpeg(files, device=DEVICE)
    wait_for_device()
    say("torchvision's decode_jpeg on the device, with no transform", 4 * len(files) / (time.perf_counter() - start))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    for name in ("batch", "side", "workers", "batches", "steps"):
        parser.add_argument(f"--{name}", type=int, default=0)
    parser.add_argument("--extension", action="store_true", help="load a library that links torch's bindings")
    parser.add_argument("--decoder", action="store_true", help="time only torchvision's own decoder")
    options = parser.parse_args()
    if options.extension:
        with tempfile.TemporaryDirectory() as folder:
            ctypes.CDLL(shutil.copy(str(torch._C.__file__), f"{folder}/extension.so"))
    torch.manual_seed(0)
    normalize = t.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    steps = t.Compose([t.RandomResizedCrop(options.side), t.RandomHorizontalFlip(), t.ToTensor(), normalize])
    dataset = datasets.ImageFolder(options.folder, steps)
    if options.decoder:
        return time_gpu_decoder([path for path, _ in dataset.samples[: options.batch]])
    order = Order(len(dataset))
    if has_ranks := "RANK" in os.environ:
        torch.distributed.init_process_group("gloo")
    sampler: Any = DistributedSampler(dataset) if has_ranks else order
    settings: dict[str, Any] = {"num_workers": options.workers, "persistent_workers": True}
    loader = DataLoader(dataset, options.batch, sampler=sampler, pin_memory=DEVICE == "cuda", **settings)
    say(f"digest {os.environ.get('RANK', 0)}", digest(loader))
    if options.batches:
        time_training(loader, order, options)
    if has_ranks:
        torch.distributed.barrier()
        torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main()
