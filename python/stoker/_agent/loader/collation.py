"""Hooks `default_collate`, so that recorded tensors are computed straight into their batch."""

import functools
from typing import Any

import torch

from ..lazy.fetch import current
from ..lazy.guards import computing_first
from ..lazy.stacking import stack
from ..lazy.tensor import make_real
from ..patching import replace, wrap


@functools.cache
def install() -> None:
    collators = torch.utils.data._utils.collate.default_collate_fn_map
    stock = collators[torch.Tensor]

    def collate(batch: Any, **keywords: Any) -> Any:
        fetch = current.fetch
        if fetch is not None and fetch.tensors:
            result = stack(batch, has_out=torch.utils.data.get_worker_info() is not None)
            if result is not None:
                return result
            make_real(list(batch), "default_collate")
        return stock(batch, **keywords)

    collators[torch.Tensor] = wrap(stock, collate)
    # Scripts import this one by name, so its guard stays up.
    for owner in (torch, torch.utils.dlpack):
        replace(owner, "to_dlpack", computing_first)
