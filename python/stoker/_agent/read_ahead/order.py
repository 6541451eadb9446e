"""Tells the workers the rest of an epoch's order. It is read from the sampler's iterator, which is never advanced."""

import mmap
import os
from array import array
from collections.abc import Sequence
from contextlib import suppress
from types import GeneratorType
from typing import Any

from torch.utils.data import BatchSampler

from ..._common import run

_ITERATORS: tuple[type, ...] = (type(iter([])), type(iter(())), type(iter(range(0))))
_ITEM = array("q").itemsize
_MOST_INDICES = 1 << 24
_MOST_MISSES = 8


def _rest(iterator: Any) -> Sequence[Any]:
    """What is known to come: a sampler that draws as it goes has nothing to show."""
    while type(iterator) is GeneratorType and iterator.gi_frame is not None:
        is_batching = iterator.gi_code is getattr(BatchSampler.__iter__, "__code__", None)
        iterator = iterator.gi_frame.f_locals.get("sampler_iter") if is_batching else iterator.gi_yieldfrom
    if type(iterator) not in _ITERATORS:
        return ()
    _, (items,), *position = iterator.__reduce__()
    start = (position and position[0]) or 0
    return items[start : start + _MOST_INDICES]  # type: ignore[no-any-return]


def _packed(indices: Sequence[Any]) -> bytes:
    return array("q", indices).tobytes() if {*map(type, indices)} <= {int} else b""


class Order:
    """A fetching process asks for it, and the process that iterates gives it."""

    def __init__(self, loader: str, rank: int) -> None:
        self._path = os.path.join(run.folder, f"order-{loader}-{rank}")
        self._is_given = False
        self._mapped: tuple[tuple[int, int], mmap.mmap] | None = None
        self._position = self._misses = 0

    def ask(self) -> None:
        os.close(os.open(f"{self._path}-wanted", os.O_WRONLY | os.O_CREAT, 0o600))

    def give_if_asked(self, sampler_iterator: Any) -> None:
        if not self._is_given and os.access(f"{self._path}-wanted", os.F_OK):
            self._is_given = True
            with open(f"{self._path}-new", "wb") as file:
                file.write(_packed(_rest(sampler_iterator)))
            os.replace(file.name, self._path)

    def withdraw(self) -> None:
        """Starts an epoch."""
        if self._is_given:
            self._is_given = False
            for path in (self._path, f"{self._path}-wanted"):
                with suppress(FileNotFoundError):
                    os.unlink(path)

    @property
    def is_known(self) -> bool:
        return self._position > 0 and self._misses <= _MOST_MISSES

    def after(self, batch: list[Any], workers: int, count: int) -> list[int]:
        """About `count` indices of the batches that this worker will get after that one, as they are dealt in turn."""
        order, wanted = self._map(), _packed(batch)
        if order is None or not wanted or self._misses > _MOST_MISSES:
            return []
        start = order.find(wanted, self._position)
        while start > 0 and start % _ITEM:
            start = order.find(wanted, start + 1)
        if start < 0:
            self._misses += 1
            return []
        self._position, step, length = start + len(wanted), workers * len(wanted), min(len(wanted), count * _ITEM)
        starts = range(start + step, len(order), step)[: -(-count // len(batch))]
        return array("q", b"".join(order[it : it + length] for it in starts)).tolist()

    def _map(self) -> mmap.mmap | None:
        try:
            status = os.stat(self._path)
            version = status.st_ino, status.st_mtime_ns
            if status.st_size and (self._mapped is None or self._mapped[0] != version):
                with open(self._path, "rb") as file:
                    self._mapped = version, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
                self._position = self._misses = 0
        except FileNotFoundError:
            return None
        return self._mapped[1] if self._mapped and status.st_size else None
