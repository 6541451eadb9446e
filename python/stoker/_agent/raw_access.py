"""Guards the calls of torch that take a tensor's insides without asking its class.

The guards are in place only while a fetch has recorded tensors, so that models and `torch.compile` never meet them.
"""

import os
import threading
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

_lock = threading.RLock()
os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)
_users = 0
_originals: list[tuple[type, str, Any]] = []


def computing_first(stock: Callable[..., Any]) -> Callable[..., Any]:
    def guard(*arguments: Any, **keywords: Any) -> Any:
        for value in (*arguments, *keywords.values()):
            if isinstance(value, Tensor) and (cell := getattr(value, "_stoker_cell", None)) is not None:
                cell.compute(stock.__name__)
                cell.become_real()
        return stock(*arguments, **keywords)

    return guard


_data: Any = Tensor.data
_GUARDS = (
    (Tensor, "data", property(_data.__get__, computing_first(_data.__set__), _data.__delete__)),
    (Tensor, "as_subclass", computing_first(Tensor.as_subclass)),
    (Tensor, "_make_subclass", staticmethod(computing_first(Tensor._make_subclass))),
    (torch.nn.Parameter, "__new__", staticmethod(computing_first(torch.nn.Parameter.__new__))),
)


def raise_guards() -> Callable[[], None]:
    """Gives the function that lowers them again."""
    global _users
    with _lock:
        _users += 1
        if _users == 1:
            for owner, name, guard in _GUARDS:
                _originals.append((owner, name, vars(owner).get(name)))
                setattr(owner, name, guard)
    return _lower_guards


def _lower_guards() -> None:
    global _users
    with _lock:
        _users -= 1
        while _users == 0 and _originals:
            owner, name, original = _originals.pop()
            if original is None:
                delattr(owner, name)
            else:
                setattr(owner, name, original)
