"""Honours `record_stream` for the memory that graphs lend.

A script calls it so that it can drop a tensor which another stream is still using. torch's allocator then holds the
memory back, but lent memory never returns to the allocator, and the next replay would overwrite it at once.
"""

import functools
from collections.abc import Iterable
from typing import Any

import torch

from ._memory import storage_start

_BELOW = torch._C._dispatch_keyset_full_after(torch._C.DispatchKey.BackendSelect)

# For the start of each block that is lent, the streams that may be using it.
_streams: dict[int, set[torch.Stream]] = {}
# Those of them with any.
_in_use: set[int] = set()


def _record_stream(keys: Any, tensor: torch.Tensor, stream: torch.Stream) -> None:
    torch.ops.aten.record_stream.default.redispatch(keys & _BELOW, tensor, stream)
    if keys.has(torch._C.DispatchKey.CUDA) and (streams := _streams.get(start := storage_start(tensor))) is not None:
        streams.add(stream)
        _in_use.add(start)


@functools.cache
def _listen() -> torch.library.Library:
    """Every call passes this key, from C++ and from tensor subclasses too. The kernel lasts as long as the result."""
    library = torch.library.Library("aten", "IMPL")
    library.impl("record_stream", _record_stream, "BackendSelect", with_keyset=True)
    return library


def watch(blocks: Iterable[int]) -> None:
    for start in blocks:
        _listen()
        _streams[start] = set()


def forget(blocks: Iterable[int]) -> None:
    """The allocator takes over, since it has heard of each stream too."""
    for start in blocks:
        _streams.pop(start, None)
        _in_use.discard(start)


def wait(stream: torch.cuda.Stream, blocks: set[int]) -> None:
    """Makes `stream` wait for whatever may still be using them."""
    for start in _in_use & blocks:
        _in_use.discard(start)
        while _streams[start]:
            it = _streams[start].pop()
            stream.wait_stream(
                torch.cuda.Stream(stream_id=it.stream_id, device_index=it.device_index, device_type=it.device_type)
            )
