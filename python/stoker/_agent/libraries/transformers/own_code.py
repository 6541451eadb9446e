"""What the image processors may run, and still be the library's own; and ways to hook them."""

import functools
import inspect
from collections.abc import Callable
from types import FunctionType
from typing import Any

from ...patching import Function, replace
from ...verify.reachable_code import LibraryCode

BACKENDS = "transformers.image_processing_backends"
CODE = LibraryCode(
    ("transformers",), uses=("PIL", "torchvision", "httpx", "httpx2", "huggingface_hub"), follows_classes=False
)


class _Overlay(dict[str, Any]):
    def __init__(self, names: dict[str, Any], module: dict[str, Any]) -> None:
        super().__init__(names, __name__=module["__name__"], __builtins__=module["__builtins__"])
        self.module = module

    def __missing__(self, name: str) -> Any:
        return self.module[name]


def with_globals(function: Any, **names: Any) -> Function:
    """A copy of `function` that finds these `names` in place of its module's."""
    overlay = _Overlay(names, function.__globals__)
    copy = FunctionType(function.__code__, overlay, function.__name__, function.__defaults__, function.__closure__)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


@functools.lru_cache(maxsize=512)
def hook_method(kind: type, name: str, parameters: tuple[str, ...], make_hook: Callable[[Function], Function]) -> None:
    """Hooks a method that has these `parameters` after the image. Each model has its own copy of such a method, in a
    module of its own, so it is hooked when it is first used."""
    owner = next((it for it in kind.__mro__ if name in vars(it)), None)
    method = owner and vars(owner)[name]
    if not inspect.isfunction(method) or hasattr(method, "__wrapped__") or not CODE.owns(method.__module__):
        return
    if tuple(inspect.signature(method).parameters)[2:] == parameters:
        replace(owner, name, make_hook)
