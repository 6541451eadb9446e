"""What the report calls a data set, and how many samples it counts in a batch that the data set made itself."""

from typing import Any

import torch
from torch.utils.data import ConcatDataset, Subset

_MOST_PARTS = 3
_MOST_FIELDS = 32


def _classes(dataset: Any) -> list[str]:
    if type(dataset) is Subset:
        return _classes(dataset.dataset)
    if type(dataset) is ConcatDataset:
        return [name for part in dataset.datasets for name in _classes(part)]
    return [type(dataset).__name__]


def dataset_name(dataset: Any) -> str:
    names = list(dict.fromkeys(_classes(dataset)))
    return "+".join(names[:_MOST_PARTS]) + ("+..." if len(names) > _MOST_PARTS else "")


def samples_in(item: Any, index: Any, files: int) -> int:
    """With `batch_size=None` an item may be a sample or a batch. It is a batch if its index is a list; or if it holds a
    stack of images, all its tensors are that long, and it took as many files, or a multiple."""
    if type(index) is list:
        return len(index)
    if files < 2:
        return 1
    fields = list(item.values()) if type(item) is dict else item if type(item) in (list, tuple) else [item]
    tensors = [it for it in fields[:_MOST_FIELDS] if type(it) is torch.Tensor and not it.is_nested]
    lengths = {it.shape[0] if it.ndim else 0 for it in tensors}
    length = lengths.pop() if len(lengths) == 1 and any(it.ndim >= 4 for it in tensors) else 0
    return length if length and files % length == 0 else 1
