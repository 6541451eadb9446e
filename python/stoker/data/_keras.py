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


def count_batches(loader: "Loader") -> int:
    """Reads a whole epoch, and leaves the loader where it was."""
    state = loader.state_dict()
    try:
        iter(loader)  # It takes up any position that was loaded, so that the next pass is a whole one.
        return sum(1 for _ in loader)
    finally:
        loader.load_state_dict(state)


class Batches(keras.utils.PyDataset):  # type: ignore[misc]
    """Keras asks for batches by number, in any order, and is given the loader's in the loader's order."""

    def __init__(self, loader: "Loader", fields: tuple[Any, ...], length: int | None) -> None:
        super().__init__()
        distribution = keras.distribution.distribution()
        if getattr(distribution, "auto_shard_dataset", False) and getattr(distribution, "num_data_shards", 1) > 1:
            raise ValueError(
                "Keras would split each rank's share again\nhint: set distribution.auto_shard_dataset = False"
            )
        self.loader = loader
        self.fields = fields
        self.length = length
        self.batches: Iterator[Any] = iter(())
        # The loader's state at the start of Keras's current pass, and how far that pass has come.
        self.start: dict[str, Any] = {}
        self.given = 0
        self.is_restarted = False

    @property
    def num_batches(self) -> int | None:
        # This is the one sign that a pass begins. Keras drops some, such as those that only look at shapes.
        self.is_restarted = True
        return self.length

    def __getitem__(self, index: int) -> Any:
        if self.is_restarted and self.length and self.given:
            self.loader.load_state_dict(self.start)
            self.batches, self.given = iter(()), 0
        self.is_restarted = False
        if not self.given:
            self.start = self.loader.state_dict()
        for _ in range(3):
            for batch in self.batches:
                self.given = 0 if self.given + 1 == self.length else self.given + 1
                return tuple(_pick(batch, fields) for fields in self.fields) or batch
            self.batches = iter(self.loader)
        raise ValueError("the loader has no batches")
