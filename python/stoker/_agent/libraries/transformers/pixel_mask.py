"""The pixel mask of DETR and its relatives, which takes two thirds as much memory as their images."""

import functools
from typing import Any

import torch
from torch import Tensor

from ...._native import Recipe
from ...lazy.fetch import current
from ...lazy.lookup_table import LookupTable, ramp
from ...lazy.replay import modes_are_active
from ...lazy.storage import LazyStorage, open_storage
from ...patching import Function
from .own_code import CODE, hook_method, with_globals

_SITE = "pixel masks"
_ZEROS = torch._C._VariableFunctions.zeros


@functools.cache
def _integers() -> LookupTable | None:
    with torch._C._InferenceMode(False):
        return LookupTable.of(ramp((1,)).long(), 1)


def _stock_zeros(shape: tuple[int, ...]) -> Tensor:
    return _ZEROS(shape, dtype=torch.int64, device="cpu")


class _Torch:
    """torch, but its `zeros` are recorded."""

    def __getattr__(self, name: str) -> Any:
        return getattr(torch, name)

    @staticmethod
    def zeros(*arguments: Any, **keywords: Any) -> Any:
        fetch, shape = current.fetch, arguments[0] if len(arguments) == 1 else None
        is_mask = type(shape) is tuple and list(map(type, shape)) == [int] * 3 and shape[0] == 1 and min(shape[1:]) > 1
        is_mask = is_mask and keywords == {"dtype": torch.int64, "device": torch.device("cpu")}
        if shape and is_mask and fetch and torch.zeros is _ZEROS and fetch.timing[_SITE].is_ours:
            pixel, table = Recipe(b"\0", (1, 1), 1), _integers()
            recipe = pixel.then("pad", (0, 0, shape[2] - 1, shape[1] - 1), "constant", (0, 0, 0))
            if recipe and table and not modes_are_active():
                origin = fetch.admit(0, None, _SITE)
                return LazyStorage(recipe, table, (), (None, _stock_zeros, (shape,)), origin, fetch).tensor(Tensor)
        return torch.zeros(*arguments, **keywords)


def _hook(stock: Function) -> Function:
    recording = with_globals(stock, torch=_Torch())

    def pad(self: Any, *arguments: Any, **keywords: Any) -> Any:
        # That the image is recorded shows that this fetch's tensors may be.
        is_ours = arguments and open_storage(arguments[0]) and CODE.is_all_that_runs(None, stock)
        return (recording if is_ours else stock)(self, *arguments, **keywords)

    return pad


def hook_pad(kind: type) -> None:
    hook_method(kind, "pad", ("padded_size", "annotation", "update_bboxes", "fill"), _hook)
