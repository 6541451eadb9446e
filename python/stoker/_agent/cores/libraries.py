"""Hooks each library, as it is imported, for its steps and for the times when it can't be resized."""

import contextlib
import os
import sys
from _thread import _local
from collections.abc import Callable, Iterator
from time import perf_counter
from types import ModuleType
from typing import Any

from ..._common import run
from ..._common.import_hook import ImportHook
from ..patching import Function, replace, wrap
from . import controller, pools, progress, resize

# Imports that take seconds, on one thread; and those of them that bring GNU OpenMP.
_HEAVY = {"torch", "sklearn", "tensorflow", "jax", "keras", "torch._dynamo", "torchvision"}
_COUNT_CPUS = {"torch", "sklearn"}


def _stepping(source: str) -> Callable[[Function], Function]:
    def make_hook(stock: Function) -> Function:
        def hook(*arguments: Any, **keywords: Any) -> Any:
            progress.tick(source)
            resize.follow_if_behind()
            return stock(*arguments, **keywords)

        return hook

    return make_hook


def _loading(is_alongside: Callable[[Any], object]) -> Callable[[Function], Function]:
    def make_hook(stock: Function) -> Function:
        def hook(self: Any) -> Any:
            start = perf_counter()
            batch = stock(self)
            if is_alongside(self):
                progress.add_wait(perf_counter() - start)
            progress.tick("loader")
            resize.follow_if_behind()
            return batch

        return hook

    return make_hook


def _torch(torch: Any) -> None:
    def after_step(*_: Any) -> None:
        if not torch.compiler.is_compiling():
            progress.tick("optimizer")
            resize.follow_if_behind()

    def warn_of_workers(stock: Function) -> Function:
        """torch compares them with the CPUs that the task has just now."""
        return lambda self: stock(self) if (self.num_workers or 0) > (os.cpu_count() or 1) else None

    pools.add_torch(torch)
    iterator = torch.utils.data.dataloader._BaseDataLoaderIter
    replace(iterator, "__next__", _loading(lambda self: getattr(self, "_num_workers", 0)))
    sys.modules["torch.optim.optimizer"].register_optimizer_step_post_hook(after_step)
    replace(torch.utils.data.DataLoader, "check_worker_number_rationality", warn_of_workers)


def _dynamo(module: Any) -> None:
    """Compiled code has its count of threads built in, and each new count would compile it again."""

    def make_hook(stock: Function) -> Function:
        def hook(*arguments: Any, **keywords: Any) -> Any:
            resize.hold("torch.compile")
            run.note("torch.compile fixes the number of threads, so the process kept those that it had then")
            return stock(*arguments, **keywords)

        return hook

    replace(module.CatchErrorsWrapper, "__call__", make_hook)


class _Fits(_local):
    def __init__(self) -> None:
        self.open: list[object] = []


_fits = _Fits()


@contextlib.contextmanager
def _fitting() -> Iterator[None]:
    progress.tick("fit")
    _fits.open.append(object())
    try:
        yield
    finally:
        resize.release(_fits.open.pop())


def _sklearn_fits(base: Any) -> None:
    def make_hook(stock: Function) -> Function:
        def hook(**keywords: Any) -> Function:
            def decorate(method: Function) -> Function:
                inner = stock(**keywords)(method)

                def fit(*arguments: Any, **keywords: Any) -> Any:
                    with _fitting():
                        return inner(*arguments, **keywords)

                return wrap(inner, fit)

            return decorate

        return hook

    replace(base, "_fit_context", make_hook)


def _sklearn_threads(helpers: Any) -> None:
    """A fit that has asked how many threads there are goes on using that many."""

    def make_hook(stock: Function) -> Function:
        def hook(*arguments: Any, **keywords: Any) -> Any:
            resize.follow_if_behind()
            if _fits.open:
                resize.hold(_fits.open[-1])
            return stock(*arguments, **keywords)

        return hook

    replace(helpers, "_openmp_effective_n_threads", make_hook)


_HOOKS: dict[str, Callable[[Any], None]] = {
    "numpy": lambda _: resize.follow(),
    "torch": _torch,
    "torch._dynamo.convert_frame": _dynamo,
    "sklearn.base": _sklearn_fits,
    "sklearn.utils._openmp_helpers": _sklearn_threads,
    "keras.src.callbacks.callback_list": lambda it: replace(it.CallbackList, "on_train_batch_end", _stepping("keras")),
    "tensorflow.python.eager.context": lambda it: replace(it.Context, "call_function", _stepping("tensorflow")),
    "stoker.data._loader": lambda it: replace(it._Epoch, "__next__", _loading(lambda _: True)),
}


def _load(name: str, module: ModuleType, execute: Callable[[ModuleType], None]) -> None:
    if name in _HEAVY:
        controller.begin_import(counts_cpus=name in _COUNT_CPUS)
    try:
        execute(module)
    finally:
        if name in _HEAVY:
            controller.end_import()
    _import_hook.waiting.discard(name)
    try:
        if name in _HOOKS:
            _HOOKS[name](module)
    except Exception as error:
        run.note(f"could not follow the steps or threads of {name}: {error!r}")
    if name in _COUNT_CPUS:
        resize.follow()


_import_hook = ImportHook({*_HEAVY, *_HOOKS}, _load)


def install() -> None:
    pools.install()
    controller.start()
    _import_hook.install()
