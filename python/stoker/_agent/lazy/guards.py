"""Guards the calls of torch that take a tensor's insides without asking its class.

The guards are in place only while a fetch has recorded tensors, so that models and `torch.compile` never meet them.
Ctrl-C can stop the raising or the lowering at any call, so each can be done again from wherever it got to.
"""

import os
import threading
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .fetch import Fetch

_lock = threading.RLock()
os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)
_users = 0
_all_are_up = False
_originals: dict[tuple[type, str], Any] = {}


def computing_first(stock: Callable[..., Any]) -> Callable[..., Any]:
    def guard(*arguments: Any, **keywords: Any) -> Any:
        for value in (*arguments, *keywords.values()):
            if isinstance(value, Tensor) and (storage := getattr(value, "_stoker_storage", None)) is not None:
                storage.make_real(stock.__name__)
        return stock(*arguments, **keywords)

    return guard


_data: Any = Tensor.data
_GUARDS = (
    (Tensor, "data", property(_data.__get__, computing_first(_data.__set__), _data.__delete__)),
    (Tensor, "as_subclass", computing_first(Tensor.as_subclass)),
    (Tensor, "_make_subclass", staticmethod(computing_first(Tensor._make_subclass))),
    (torch.nn.Parameter, "__new__", staticmethod(computing_first(torch.nn.Parameter.__new__))),
)


def raise_guards(fetch: Fetch) -> None:
    """They are up until the fetch is closed."""
    global _users, _all_are_up
    if fetch.is_guarded and _all_are_up:
        return
    with _lock:
        if not fetch.is_guarded:
            # Python raises no asynchronous exception within a statement that has no call.
            fetch.lower_guards, fetch.is_guarded, _users = _lower_guards, True, _users + 1
        for owner, name, guard in _GUARDS:
            _originals.setdefault((owner, name), vars(owner).get(name))
            setattr(owner, name, guard)
        _all_are_up = True


def _lower_guards(fetch: Fetch) -> None:
    global _users, _all_are_up
    with _lock:
        if fetch.is_guarded:
            fetch.is_guarded, _users = False, _users - 1
        if _users:
            return
        _all_are_up = False
        for (owner, name), original in list(_originals.items()):
            if original is not None:
                setattr(owner, name, original)
            elif name in vars(owner):
                delattr(owner, name)
            del _originals[owner, name]
