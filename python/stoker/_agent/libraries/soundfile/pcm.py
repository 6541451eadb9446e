"""Reads the 16-bit samples of a WAV file as floats, which libsndfile converts one at a time.

The library reads them as they are stored, and NumPy scales them. Both ways are exact.
"""

from typing import Any

import numpy as np

from ...lazy.fetch import Fetch
from ...patching import Function
from ...pure import effects
from ...pure.calls import Call, is_check_due
from ...pure.readers import is_plain
from ...report.timing import clock

_SITE = "soundfile's conversion to floats"
_FLOATS = (np.dtype(np.float32), np.dtype(np.float64))
# For fewer, asking about the file takes as long as is saved.
_FEWEST_SAMPLES = 1 << 16


def hook_array_io(call: Call, stock: Function) -> Function:
    def hook(self: Any, action: Any, array: Any, frames: Any) -> Any:
        fetch = effects.surrounding_fetch()
        if fetch is None or action != "read" or not _takes(array) or not fetch.timing[_SITE].is_ours:
            return stock(self, action, array, frames)
        is_pcm = is_plain(self, call) and self.format in ("WAV", "WAVEX") and self.subtype == "PCM_16"
        if not is_pcm or not self.seekable():
            return stock(self, action, array, frames)
        return _read(fetch, stock, self, array, frames)

    return hook


def _takes(array: Any) -> bool:
    is_large = type(array) is np.ndarray and array.dtype in _FLOATS and array.size >= _FEWEST_SAMPLES
    return is_large and bool(array.flags.c_contiguous and array.flags.writeable)


def _read(fetch: Fetch, stock: Function, file: Any, array: Any, frames: int) -> Any:
    site, position, start = fetch.timing[_SITE], file.tell(), clock()
    stored = np.empty(array.shape, np.int16)
    if stock(file, "read", stored, frames) != frames:
        # What the library leaves in the rest of the array is its own affair.
        file.seek(position)
        return stock(file, "read", array, frames)
    np.multiply(stored[:frames], array.dtype.type(2**-15), out=array[:frames])
    ours, theirs = clock() - start, None
    check = is_check_due(fetch, _SITE, site.calls + 1, ours)
    if check is not None or site.wanted_pairs:
        converted, start = array[:frames].tobytes(), clock()
        file.seek(position)
        frames = stock(file, "read", array, frames)
        theirs = clock() - start
        fetch.timing.overhead += theirs
        if fetch.verifier is not None:
            fetch.verifier.note_call(check or _SITE, _SITE, is_same=converted == array[:frames].tobytes())
    site.add(ours, theirs, array.size)
    return frames
