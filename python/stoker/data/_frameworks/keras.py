"""A loader as a data set for Keras's `fit`, `evaluate` and `predict`."""

import itertools
import warnings
from collections.abc import Iterator, Mapping
from typing import Any, Protocol

import keras


class Resumable(Protocol):
    """What is needed of a loader."""

    @property
    def epoch(self) -> int: ...
    def __iter__(self) -> Iterator[Any]: ...
    def set_epoch(self, epoch: int) -> None: ...
    def state_dict(self) -> dict[str, Any]: ...
    def load_state_dict(self, state: Mapping[str, Any]) -> None: ...


def _pick(batch: Any, fields: Any) -> Any:
    if isinstance(fields, list | tuple):
        return {name: _pick(batch, name) for name in fields}
    if isinstance(batch, Mapping) and fields not in batch:
        raise KeyError(f"the batch has no field {fields!r}: it has {list(batch)}")
    return batch[fields]


def count_batches(loader: Resumable) -> int:
    """Reads a whole epoch, and leaves the loader where it was."""
    iter(loader)  # A loop that broke is over.
    state, epoch = loader.state_dict(), loader.epoch
    try:
        # Leaving the epoch forgets any position that was loaded, so that the loop is a whole one.
        loader.set_epoch(epoch + 1)
        loader.set_epoch(epoch)
        return sum(1 for _ in loader)
    finally:
        loader.load_state_dict(state)


class Batches(keras.utils.PyDataset):  # type: ignore[misc]
    """Keras asks for batches by number, in any order, and is given the loader's in the loader's order."""

    def __init__(self, loader: Resumable, fields: tuple[Any, ...], length: int | None, is_whole_epoch: bool) -> None:
        super().__init__()
        distribution = keras.distribution.distribution()
        if getattr(distribution, "auto_shard_dataset", False) and getattr(distribution, "num_data_shards", 1) > 1:
            raise ValueError(
                "Keras would split each rank's share again\nhint: set distribution.auto_shard_dataset = False"
            )
        self.loader = loader
        self.fields = fields
        self.length = length
        self.is_whole_epoch = is_whole_epoch
        self.batches: Iterator[Any] | None = None
        # Where the loader was before Keras looked at some batches for their shapes, until its first epoch.
        self.first: dict[str, Any] | None = None
        self.has_begun = False
        # The loader's state at the start of Keras's current pass, and how far that pass has come.
        self.start: dict[str, Any] = {}
        self.given = 0
        self.is_restarted = False

    @property
    def num_batches(self) -> int | None:
        # This is the one sign that a pass begins. Keras drops some, such as those that only look at shapes.
        self.is_restarted = True
        return self.length

    def go_back(self, state: dict[str, Any]) -> None:
        self.loader.load_state_dict(state)
        self.batches, self.given = None, 0

    def on_epoch_begin(self) -> None:
        if self.first is not None and not self.has_begun:
            self.go_back(self.first)
        self.has_begun = True

    def __getitem__(self, index: int) -> Any:
        if self.is_restarted and self.length and self.given:
            self.go_back(self.start)
        self.is_restarted = False
        if self.batches is None:
            self.batches = iter(self.loader)
        if not self.given:
            self.start = self.loader.state_dict()
            self.first = self.first or self.start
        for _ in range(3):
            for batch in self.batches:
                self.given = 0 if self.given + 1 == self.length else self.given + 1
                return tuple(_pick(batch, fields) for fields in self.fields) or batch
            if self.given and self.is_whole_epoch:
                message = (
                    f"an epoch ended after {self.given} of its {self.length} batches, so Keras gets some of the next"
                )
                warnings.warn(message, RuntimeWarning, stacklevel=2)
            self.batches = iter(self.loader)
        raise ValueError("the loader has no batches")


def as_ragged_dataset(batches: Batches) -> Any:
    """On TensorFlow, Keras fixes any axis on which its first two batches agree, as rows of token ids often do."""
    if keras.backend.backend() != "tensorflow":
        return batches
    import tensorflow as tf

    def spec(*arrays: Any) -> Any:
        shape = [None if len(set(sizes)) > 1 else sizes[0] for sizes in zip(*(it.shape for it in arrays), strict=True)]
        dtype = tf.as_dtype(keras.backend.standardize_dtype(arrays[0].dtype))
        free = 2 if dtype.is_integer or dtype.is_bool else 1
        return tf.TensorSpec([None if axis < free else size for axis, size in enumerate(shape)], dtype)

    signature = keras.tree.map_structure(spec, *itertools.islice(batches, 8))
    batches.on_epoch_begin()
    dataset = tf.data.Dataset.from_generator(lambda: iter(batches), output_signature=signature)
    return dataset.apply(tf.data.experimental.assert_cardinality(batches.length or tf.data.INFINITE_CARDINALITY))
