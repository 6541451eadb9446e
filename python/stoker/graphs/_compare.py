"""Compares what a replay gives with what plain calls do.

Results come to the CPU a piece at a time, and only a checksum and a sample of each are kept. So it takes little memory
on either side, and relies on no kernel.
"""

import ctypes
import zlib
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import torch

from ._memory import extent, form, over

_PIECE_BYTES = 32 << 20
# About how many elements are kept of a tensor.
_SAMPLE = 1 << 14
_PLAIN_CALLS = 3
# Where plain calls differ, a replay may differ by this many times as much, or by this many steps of the largest value.
_SPREADS, _STEPS = 4, 2


class Summary(NamedTuple):
    """Of one result."""

    # All but a tensor's values, or else the whole result.
    form: object
    checksum: int = 0
    sample: torch.Tensor | None = None

    def equals(self, other: "Summary") -> bool:
        return (self.form, self.checksum) == (other.form, other.checksum)


def _pieces(tensor: torch.Tensor) -> Iterator[torch.Tensor]:
    """Takes dimensions that are ordered by falling stride."""
    if extent(tensor) <= _PIECE_BYTES:
        yield tensor
    else:
        for half in tensor.chunk(2, next(dim for dim, size in enumerate(tensor.shape) if size > 1)):
            yield from _pieces(half)


def summarize(result: object) -> Summary:
    if not isinstance(result, torch.Tensor):
        return Summary(result)
    if result.numel() == 0:
        return Summary(form(result))
    dims = sorted((it for it in zip(result.stride(), result.shape, strict=True) if it[0]), reverse=True)
    shape, strides = tuple(size for _, size in dims), tuple(stride for stride, _ in dims)
    ordered = over(result, 0, result.dtype, shape, strides, (False, False))
    # An odd step doesn't keep to one column of a matrix whose width is a power of two.
    checksum, samples, step = 0, [], ordered.numel() // _SAMPLE | 1
    for piece in _pieces(ordered):
        memory = over(piece, 0, torch.uint8, (extent(piece),), (1,)).cpu()
        values = memory.view(piece.dtype).as_strided(piece.shape, piece.stride()).contiguous().view(-1)
        checksum = zlib.crc32((ctypes.c_char * values.nbytes).from_address(values.data_ptr()), checksum)
        samples.append(values[::step].clone())
    return Summary(form(result), checksum, torch.cat(samples))


def _is_close(found: Summary, plain: list[Summary]) -> bool:
    samples = [it.sample for it in (found, *plain) if it.sample is not None and it.form == found.form]
    if len(samples) <= len(plain):
        return False
    is_inexact = samples[0].is_floating_point() or samples[0].is_complex()
    if not is_inexact and all(it.equals(plain[0]) for it in plain):
        return False
    step = torch.finfo(samples[0].dtype).eps if is_inexact else 0
    values = torch.stack([torch.view_as_real(it) if it.is_complex() else it for it in samples]).double().flatten(1)
    finite, special = values.nan_to_num(0, 0, 0), values.masked_fill(values.isfinite(), 0).nan_to_num(1, 2, 3)
    spread = (finite[1:].amax(0) - finite[1:].amin(0)).max()
    allowed = max(_SPREADS * float(spread), _STEPS * step * float(finite[1:].abs().max()))
    return bool((special[0] == special[1:]).any(0).all() and (finite[0] - finite[1]).abs().max() <= allowed)


def difference(replayed: Mapping[str, Summary], call_plainly: Callable[[], Mapping[str, Summary]]) -> str | None:
    """The name of a result that differs. Where plain calls repeat to the bit, so must a replay."""
    calls = [call_plainly()]
    if odd := replayed.keys() ^ calls[0].keys():
        return min(odd)
    if not (names := [name for name, it in replayed.items() if not it.equals(calls[0][name])]):
        return None
    calls += [call_plainly() for _ in range(_PLAIN_CALLS - 1)]
    # Kernels that add atomically give other last bits each time, though a small result may repeat by chance.
    if all(it[name].equals(calls[0][name]) for it in calls for name in replayed):
        return names[0]
    return next((name for name in names if not _is_close(replayed[name], [it[name] for it in calls])), None)
