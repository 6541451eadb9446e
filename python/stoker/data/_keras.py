"""A loader as a data set for Keras's `fit`, `evaluate` and `predict`."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import keras

if TYPE_CHECKING:
    from ._loader import Loader


def _pick(batch: Any, fields: Any) -> Any:
    if isinstance(fields, list | tuple):
        return {name: _pick(batch, name) for name in fields}
    if isinstance(batch, Mapping) and fields not in batch:
        raise KeyError(f"the batch has no field {fields!r}: it has {list(batch)}")
    return batch[fields]


class Batches(keras.utils.PyDataset):  # type: ignore[misc]
    """Keras asks for batches by number, in any order, and is given the loader's in the loader's order."""

    def __init__(self, loader: "Loader", fields: tuple[Any, ...], length: int | None) -> None:
        super().__init__()
        self.loader = loader
        self.fields = fields
        self.length = length
        self.batches: Iterator[Any] | None = None
        # Where the loader was before Keras looked at the first batches for their shapes.
        self.start: dict[str, Any] | None = None
        self.in_epoch = False

    @property
    def num_batches(self) -> int | None:
        return self.length

    def on_epoch_begin(self) -> None:
        if self.start is not None:
            self.loader.load_state_dict(self.start)
            self.batches = self.start = None
        self.in_epoch = True

    def on_epoch_end(self) -> None:
        self.in_epoch = False

    def __getitem__(self, index: int) -> Any:
        if not self.in_epoch and self.start is None:
            self.start = self.loader.state_dict()
        for _ in range(3):
            self.batches = self.batches or iter(self.loader)
            for batch in self.batches:
                return tuple(_pick(batch, fields) for fields in self.fields) or batch
            self.batches = None
        raise ValueError("the loader has no batches")
