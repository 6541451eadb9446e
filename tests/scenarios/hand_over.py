"""Whatever tensors a worker returns, and whatever is done with them on either side."""

import collections
import itertools
import multiprocessing
import warnings

import numpy as np
import torch
from harness import Mapped, attempt, digest, main, scenario
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, IterableDataset, default_collate
from torch.utils.data._utils import collate
from torchvision import tv_tensors

torch.set_num_threads(1)
Pair = collections.namedtuple("Pair", "first second")


class Features(collections.UserDict):
    pass


class Tagged(torch.Tensor):
    """Tells functions apart by identity, as libraries do."""

    @classmethod
    def __torch_function__(cls, function, types, arguments=(), keywords=None):
        result = super().__torch_function__(function, types, arguments, keywords)
        if function is torch.stack or function is torch.cat:
            result.tag = function.__name__
        return result


def tensors_in(value):
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, list | tuple | dict | Features):
        for item in value if isinstance(value, list | tuple) else value.values():
            yield from tensors_in(item)
    elif isinstance(value, str):
        yield torch.tensor(list(value.encode()))


def described(batch):
    """Also where each tensor lies in its storage, and which share one."""
    storages, descriptions = {}, [type(batch).__name__]
    for tensor in tensors_in(batch):
        if tensor.layout is not torch.strided or tensor.is_nested:
            descriptions.append([str(tensor.layout), *map(digest, (it.to_dense() for it in tensor.unbind()))])
            continue
        storage = tensor.untyped_storage()
        place = storages.setdefault(storage._cdata, len(storages)), storage.nbytes(), tensor.storage_offset()
        values = tensor.dequantize() if tensor.is_quantized else tensor
        state = tensor.is_shared(), storage.resizable(), tensor.requires_grad, repr(vars(tensor))
        descriptions.append([digest(values), place, state])
    return descriptions


def collated(function, batches=6, **options):
    """Half of the batches are kept to the end, and the others' memory is reused."""
    loader = DataLoader(range(batches), collate_fn=lambda indices: function(*indices), num_workers=1, **options)
    results = [batch if index % 2 else described(batch) for index, batch in enumerate(loader)]
    return [described(result) if index % 2 else result for index, result in enumerate(results)]


def noise(*shape):
    return torch.rand(shape)


def every_kind(index):
    base, boxes = noise(40, 50), tv_tensors.BoundingBoxes(noise(3, 4), format="XYXY", canvas_size=(9, 9))
    return {
        "views": [base, base.T, base[3:, ::2], base[7], base.view(torch.int32), noise(1, 5).expand(4, 5)],
        "classes": Pair(tv_tensors.Image(noise(3, 90, 70 + index)), (boxes, torch.nn.Parameter(noise(2)))),
        "features": Features(pixels=noise(2, 3, 8, 8).to(memory_format=torch.channels_last), mask=noise(5) > 0.5),
        "types": [noise(3).to(dtype) for dtype in (torch.bfloat16, torch.complex64, torch.uint8, torch.float64)],
        "edges": [torch.empty(0), torch.empty(2, 0), torch.tensor(index), noise(2).requires_grad_()],
        "numpy": torch.from_numpy(np.random.rand(30, 40)[5:, ::3]),
        "layouts": [torch.eye(3).to_sparse(), torch.nested.nested_tensor([noise(2), noise(3)])],
        "shared": noise(7).share_memory_(),
    }


@scenario
def kinds_of_tensors():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return collated(every_kind, 4)


@scenario
def ragged_and_tiny():
    def sizes(index):
        return [noise(side, 1000) for side in np.random.randint(1, 400, 7)], [torch.tensor(it) for it in range(20)]

    return collated(sizes, 10)


@scenario
def the_default_collate():
    samples = [{"x": noise(3, 180, 180), "y": np.arange(9) * it, "z": it, "t": noise(5000)} for it in range(3)]
    loader = DataLoader(samples * 5, 3, num_workers=2)
    return [[described(batch) for batch in loader] for _ in range(2)]


def images(*shape, count=3):
    return [noise(*shape) for _ in range(count)]


def last(*shape):
    return [image.movedim(-1, -3) for image in images(*shape)]


def enlarged():
    batch = torch.cat(images(300, 300))
    view = batch[1]
    batch.resize_(1000, 300)[900:] = 1
    return batch, view


JOINS = [
    lambda: [torch.stack(images(300, 300), dim) for dim in (0, 1, -1)],
    lambda: [torch.stack(last(150, 200, 3)), torch.stack(last(2, 100, 150, 3), dim=1), torch.cat(last(2, 99, 160, 3))],
    lambda: [torch.cat([noise(200, 900), noise(0), noise(200, 500)], -1), torch.concat(tuple(images(90_000)))],
    lambda: [torch.cat([noise(200_000), noise(200_000).double()]), torch.concatenate(images(300, 300), axis=1)],
    lambda: [pad_sequence([noise(700, 128), noise(900, 128)], *it) for it in ((), (True, -1.5), (True, 2, "left"))],
    lambda: pad_sequence([torch.arange(70_000), torch.arange(90_000)], padding_value=-100),
    lambda: [join([it.as_subclass(Tagged) for it in images(300, 300)]) for join in (torch.stack, torch.cat)],
    lambda: str(attempt(torch.stack, [noise(500, 500), noise(500, 501)])),
    lambda: str(attempt(torch.cat, images(300, 300), 2)),
    lambda: str((torch.stack in {torch._C._VariableFunctions.stack}, torch.cat.__name__)),
    lambda: torch.stack([it.requires_grad_() for it in images(300, 300)]).detach() * torch.stack(images(300, 300)),
    enlarged,
]


@scenario
def joins():
    # They are replaced once a large tensor has been sent, which the first three batches make sure of.
    return collated(lambda index: noise(300_000) if index < 3 else JOINS[index - 3](), len(JOINS) + 3)


@scenario
def memory_from_the_idiom_of_other_libraries():
    def own(index):
        element = torch.empty(0)
        batch = element.new(element._typed_storage()._new_shared(300_000))
        return batch[:index].add_(1), batch[1000:].add_(index)

    return collated(own, 8), collate.default_collate([noise(2)] * 2).is_shared()


@scenario
def tensors_that_the_dataset_keeps():
    """Stock shares them with the training process, so a change there shows in the next epoch."""
    table, own = noise(6, 5000), images(10, count=6)
    dataset = Mapped(lambda index: (table[index], own[index]), range(6))
    loader, results = DataLoader(dataset, 2, collate_fn=list, num_workers=1, persistent_workers=True), []
    for _ in range(3):
        batches = list(loader)
        results.append(described(batches))
        for tensor in tensors_in(batches):
            tensor.add_(1)
    return results, table


@scenario
def batches_as_another_loaders_samples():
    kept = list(DataLoader(images(9) + images(300_000), None, num_workers=1))
    loader = DataLoader(kept, 2, collate_fn=list, num_workers=1)
    for tensor in tensors_in(list(loader)):
        tensor.mul_(2)
    return described(kept), described(list(loader))


class Telling(IterableDataset):
    """Also sends its batches through a queue of the script's."""

    def __init__(self):
        self.queue = multiprocessing.SimpleQueue()

    def __iter__(self):
        for length in (3, 5, 200_000):
            batch = default_collate(images(length))
            self.queue.put((batch, noise(2)))
            yield batch


@scenario
def a_workers_own_queue():
    dataset = Telling()
    batches = itertools.islice(DataLoader(dataset, None, num_workers=1, persistent_workers=True), 3)
    return [(dataset.queue.get(), batch.add_(1)) for batch in batches]


def produce(queue):
    queue.put(list(DataLoader(images(9), 1, num_workers=1)))


@scenario
def a_producer_that_ends_first():
    torch.multiprocessing.set_sharing_strategy("file_system")
    queue = multiprocessing.SimpleQueue()
    producer = multiprocessing.get_context("fork").Process(target=produce, args=(queue,))
    producer.start()
    producer.join()
    try:
        return queue.get(), collated(lambda _: images(9000), 3)
    finally:
        torch.multiprocessing.set_sharing_strategy("file_descriptor")


if __name__ == "__main__":
    multiprocessing.set_start_method("fork")
    main()
