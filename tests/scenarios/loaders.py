"""Datasets, samplers, collate functions and workers."""

import collections
import copy
import io
import itertools
import multiprocessing
import os
import pickle
import random
import tarfile
from unittest import mock

import numpy as np
import timm.data
import torch
from harness import FILES, IMAGES, JPEGS, Mapped, attempt, digest, load, main, scenario
from PIL import Image
from torch.utils.data import DataLoader, IterableDataset, WeightedRandomSampler, default_collate, get_worker_info
from torchvision import datasets
from torchvision import transforms as v1
from torchvision.transforms import v2

TRANSFORM = v1.Compose(
    [v1.RandomResizedCrop(48), v1.RandomHorizontalFlip(), v1.ToTensor(), v1.Normalize((0.4, 0.5, 0.6), (0.2, 0.3, 0.4))]
)
V2_TRANSFORM = v2.Compose([v2.RandomResizedCrop(48), v2.ToImage(), v2.ToDtype(torch.float32, scale=True)])
Pair = collections.namedtuple("Pair", "image weight")


def folder(transform=TRANSFORM):
    return datasets.ImageFolder(IMAGES, transform)


def epochs(loader, count=2):
    """Every batch is kept to the end, so that one that was overwritten would show."""
    return [list(loader) for _ in range(count)]


def each_epoch(loader, count=3):
    """No batch is kept, so that memory is reused."""
    return [[digest(batch) for batch in loader] for _ in range(count)]


@scenario(native=1)
def no_workers():
    return epochs(DataLoader(folder(), 4, shuffle=True), 3)


@scenario(native=1)
def forked():
    loader = DataLoader(folder(), 2, shuffle=True, num_workers=2)
    return epochs(loader), each_epoch(loader)


@scenario(native=1)
def persistent():
    loader = DataLoader(folder(V2_TRANSFORM), 3, shuffle=True, num_workers=2, persistent_workers=True)
    return each_epoch(loader), next(iter(loader)), epochs(loader)


@scenario(native=1)
def spawned():
    return each_epoch(DataLoader(folder(), 4, num_workers=1, multiprocessing_context="spawn"), 1)


@scenario(native=1)
def fork_server():
    return each_epoch(DataLoader(folder(), 4, num_workers=1, multiprocessing_context="forkserver"), 1)


@scenario(native=1)
def out_of_order():
    # Which worker gets which batch depends on timing, in stock too, so no draws can be compared.
    steady = v1.Compose([v1.Resize((20, 20)), v1.ToTensor()])
    return sorted(map(str, each_epoch(DataLoader(folder(steady), 2, num_workers=2, in_order=False), 1)[0]))


@scenario(native=1)
def kept_views():
    loader = DataLoader(folder(), 2, num_workers=2)
    return [
        images[1, :, 3].numpy() if index % 3 == 0 else None
        for _ in range(3)
        for index, (images, _) in enumerate(loader)
    ]


@scenario(native=1)
def batch_kept_only_by_a_fork():
    batches = iter(DataLoader(folder(), 1, num_workers=1))
    batch, (done, tell) = next(batches)[0], os.pipe()
    expected = digest(batch)
    child = os.fork()
    if child == 0:
        os.read(done, 1)
        os._exit(digest(batch) != expected)
    del batch
    rest = [digest(batch) for batch in batches]
    os.write(tell, b".")
    return os.waitpid(child, 0)[1], rest


def numpy_view_then(change):
    def use(batch):
        view = batch.numpy()
        return view, attempt(change, batch), batch

    return use


# Each gives what still reaches the batch's memory.
STORAGE_USES = [
    numpy_view_then(lambda x: (x.is_shared(), x.data_ptr() == x.share_memory_().data_ptr(), x.add_(1))),
    numpy_view_then(lambda x: x.untyped_storage().share_memory_() is x.untyped_storage()),
    numpy_view_then(lambda x: x.set_()),
    numpy_view_then(lambda x: x.untyped_storage().resize_(0)),
    numpy_view_then(lambda x: x.untyped_storage()._share_fd_cpu_() and None),
    lambda x: torch.from_dlpack(x[0]),
    lambda x: (torch.from_dlpack(x), x.untyped_storage()._share_fd_cpu_() and None),
    lambda x: torch.empty(0).set_(x.untyped_storage()),
    lambda x: (copy.copy(x), copy.deepcopy(x).is_shared(), pickle.loads(pickle.dumps(x)).is_shared()),
]


@scenario(native=1)
def whatever_is_done_with_a_storage():
    batches = iter(DataLoader(folder(), 1, sampler=list(range(15)) * 2, num_workers=1))
    kept = [use(next(batches)[0]) for use in STORAGE_USES]
    return [digest(batch) for batch in batches], kept


def read_and_write(connection):
    batches = list(iter(connection.recv, None))
    connection.recv()
    connection.send(digest(batches))
    batches[0].fill_(7)
    connection.send(None)


@scenario(native=1)
def batches_sent_to_another_process():
    results = []
    for strategy in ("file_system", "file_descriptor"):
        torch.multiprocessing.set_sharing_strategy(strategy)
        ours, theirs = multiprocessing.Pipe()
        receiver = multiprocessing.get_context("fork").Process(target=read_and_write, args=(theirs,))
        receiver.start()
        batches = iter(DataLoader(folder(), 1, num_workers=1))
        view = (first := next(batches)[0]).numpy()
        ours.send(first)
        for images, _ in itertools.islice(batches, 4):
            ours.send(images)
        ours.send(None)
        # The worker would reuse the memory that only the receiver holds.
        rest = [digest(batch) for batch in batches]
        ours.send(None)
        results.append((ours.recv(), ours.recv(), first, view, rest))
        receiver.join()
    return results


@scenario(native=1)
def samplers():
    endless = itertools.islice(
        DataLoader(folder(), 4, sampler=(index % 7 for index in range(10**10)), num_workers=2), 5
    )
    weighted = DataLoader(folder(), 4, sampler=WeightedRandomSampler(range(1, 9), 20), drop_last=True)
    return list(endless), epochs(weighted), epochs(DataLoader(folder(), batch_sampler=[[0, 1], [2], [3, 3, 4]]))


@scenario(native=1)
def unbatched():
    return [epochs(DataLoader(folder(it), None, num_workers=n), 1) for it in (TRANSFORM, V2_TRANSFORM) for n in (0, 2)]


class OwnBatches(IterableDataset):
    """Keeps more of its batches than may be in shared memory, and uses some after they have been sent."""

    def __iter__(self):
        images = folder()
        batches = [torch.stack([images[index][0] for index in range(start, start + 3)]) for start in range(12)]
        yield from batches
        yield batches[0] + batches[-1]


@scenario
def batches_made_by_the_dataset():
    loader = DataLoader(OwnBatches(), batch_size=None, num_workers=1)
    return epochs(loader), each_epoch(loader)


def nested(path):
    image = load(path)
    views = [TRANSFORM(image), TRANSFORM(image)]
    crops = torch.stack([v1.ToTensor()(crop) for crop in v1.TenCrop(20)(v1.Resize(30)(image))])
    return {"views": views, "pair": Pair(views[0], random.random()), "crops": crops, "name": path.name}


@scenario(native=1)
def nested_samples_and_views():
    return [epochs(DataLoader(Mapped(nested, FILES), 4, num_workers=workers), 1) for workers in (0, 2)]


class Remembering:
    """Mixes each batch with the one before, so the worker keeps memory that it has sent."""

    last = None

    def __call__(self, samples):
        images = default_collate(samples)[0]
        mixed, self.last = images if self.last is None else images + self.last[:1], images
        return images, mixed


def mix(samples):
    return v2.RandomChoice([v2.MixUp(num_classes=3), v2.CutMix(num_classes=3)])(*default_collate(samples))


def copy_each(samples):
    batch = torch.zeros(2, len(samples), 3, 48, 48)
    for index, (image, _) in enumerate(samples):
        batch[0, index].copy_(image)
        batch[1, index].copy_(image.mul_(2))
    return batch


COLLATE_FUNCTIONS = [
    copy_each,
    mix,
    Remembering(),
    lambda samples: tuple(zip(*samples, strict=True)),
    lambda samples: torch.stack([image for image, _ in samples]).to(memory_format=torch.channels_last),
    lambda samples: default_collate(samples)[0].mul_(np.random.rand())[1:],
    lambda samples: (default_collate(samples), samples[0][0], get_worker_info() is None),
    lambda samples: np.stack([image.numpy() for image, _ in samples]),
]


@scenario(native=1)
def collate_functions():
    results = []
    for function, workers in itertools.product(COLLATE_FUNCTIONS, (0, 2)):
        results.append(each_epoch(DataLoader(folder(), 3, num_workers=workers, collate_fn=function), 1))
    return results


@scenario(native=1)
def images_as_samples():
    return [epochs(DataLoader(folder(v1.Resize(20)), 4, num_workers=n, collate_fn=list), 1) for n in (0, 2)]


@scenario
def batches_that_fail():
    uneven, images = folder(v1.ToTensor()), folder(None)
    return [attempt(list, DataLoader(dataset, 4)) for dataset in (uneven, images)]


@scenario
def some_samples_computed_early():
    noisy = v1.Compose([TRANSFORM, v1.RandomApply([v1.Lambda(lambda x: x + torch.randn_like(x))])])
    return epochs(DataLoader(folder(noisy), 5, num_workers=2), 1)


class Archive(IterableDataset):
    def __init__(self):
        file = io.BytesIO()
        with tarfile.open(fileobj=file, mode="w:gz") as archive:
            for path in FILES:
                archive.add(path)
        self.contents = file.getvalue()

    def __iter__(self):
        with tarfile.open(fileobj=io.BytesIO(self.contents)) as archive:
            for member in archive:
                image = Image.open(archive.extractfile(member)).convert("RGB")
                sample = TRANSFORM(image)
                yield sample


class Shuffled(IterableDataset):
    def __iter__(self):
        buffer = []
        for path in FILES * 2:
            buffer.append(load(path))
            if len(buffer) > 6:
                yield TRANSFORM(buffer.pop(random.randrange(7)))


@scenario(native=1)
def iterable():
    return [epochs(DataLoader(Archive(), 4, num_workers=workers, drop_last=workers > 0)) for workers in (0, 2)]


@scenario
def shuffle_buffer():
    return epochs(DataLoader(Shuffled(), 4))


@scenario
def preloading_and_memoizing():
    images, tensors = {}, {}

    def memoized(path):
        if path not in images:
            images[path], tensors[path] = load(path), TRANSFORM(load(path))
        return TRANSFORM(images[path]), tensors[path].add_(1)

    memoizing = epochs(DataLoader(Mapped(memoized, FILES), 4), 3)
    plain = all(type(tensor) is torch.Tensor for tensor in tensors.values())
    return memoizing, plain, epochs(DataLoader(Mapped(TRANSFORM, [load(path) for path in FILES]), 4, num_workers=2))


class WholeBatches(Mapped):
    def __getitems__(self, indices):
        return torch.stack([self[index] for index in indices])


@scenario(native=1)
def whole_batches():
    return epochs(DataLoader(WholeBatches(lambda path: TRANSFORM(load(path)), FILES), 4, collate_fn=lambda it: it))


@scenario
def skipping_bad_files():
    whole = JPEGS[0].read_bytes()

    def sample(file):
        try:
            return TRANSFORM(Image.open(io.BytesIO(file)).convert("RGB"))
        except OSError:
            return torch.zeros(3, 48, 48)

    return epochs(DataLoader(Mapped(sample, [whole, whole[:-200], b"", whole[:99], whole]), 5, num_workers=1), 1)


class Subclass(DataLoader):
    def __iter__(self):
        return (images for images, _ in super().__iter__())


@scenario(native=1)
def subclassed_and_copied():
    return epochs(Subclass(folder(), 4, num_workers=1), 1), sorted(vars(copy.deepcopy(DataLoader(folder()))))


@scenario(native=1)
def pinning_thread():
    """torch's own pinning thread, with a copy standing in for page-locking, which needs a GPU."""
    accelerator = {"is_available": lambda: True, "current_device_index": lambda: 0, "set_device_index": id}
    accelerator["current_accelerator"] = lambda **_: torch.device("cpu")
    pin = mock.patch.object(torch.Tensor, "pin_memory", lambda tensor, *_: tensor.clone() + 1)
    with mock.patch.multiple(torch.accelerator, **accelerator), pin:
        return [each_epoch(DataLoader(folder(), 4, num_workers=n, pin_memory=True), 2) for n in (0, 2)]


@scenario(native=1)
def timm_loader():
    options = {"auto_augment": "rand-m9-mstd0.5-inc1", "re_prob": 0.5, "device": torch.device("cpu"), "num_workers": 2}
    results = []
    for prefetcher, training in ((True, True), (False, True), (True, False)):
        dataset = timm.data.create_dataset("", str(IMAGES))
        dataset.reader.samples = [(str(path), 0) for path in FILES]
        loader = timm.data.create_loader(dataset, (3, 48, 48), 4, training, use_prefetcher=prefetcher, **options)
        results.append(each_epoch(loader, 2))
    return results


@scenario(native=1)
def stateful_loader():
    from torchdata.stateful_dataloader import StatefulDataLoader

    first = StatefulDataLoader(folder(), 3, num_workers=2)
    start, state = next(iter(first)), first.state_dict()
    second = StatefulDataLoader(folder(), 3, num_workers=2)
    second.load_state_dict(state)
    return start, list(second)


@scenario(native=1)
def accelerate():
    from accelerate import Accelerator

    return each_epoch(Accelerator(cpu=True).prepare(DataLoader(folder(), 4, shuffle=True, num_workers=2)), 2)


@scenario(native=1)
def hugging_face_datasets():
    import datasets as hugging_face

    table = hugging_face.Dataset.from_dict({"image": list(map(str, JPEGS))}).cast_column("image", hugging_face.Image())
    table.set_transform(lambda rows: {"x": [TRANSFORM(image.convert("RGB")) for image in rows["image"]]})
    return each_epoch(DataLoader(table, 4, num_workers=2), 1)


@scenario(native=0)
def nothing_to_help():
    return epochs(DataLoader(torch.utils.data.TensorDataset(torch.randn(50, 3)), 8, shuffle=True, num_workers=2))


if __name__ == "__main__":
    main()
