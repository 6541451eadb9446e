"""Under `--graphs`, gives what the script compiles with Inductor to `stoker.graphs`."""

import importlib
import importlib.util
import os
from typing import Any

from ..._common import run
from ..patching import Function, replace


def install(torch: Any) -> None:
    if os.environ.get("STOKER_GRAPHS") == "1":
        replace(torch._TorchCompileInductorWrapper, "__call__", _hook_backend)


def _package() -> str:
    """The script's own `stoker` if that is this very one, so that its `report()` has these regions."""
    spec = importlib.util.find_spec("stoker")
    here = os.path.dirname(os.path.dirname(run.__file__))
    is_this = spec is not None and spec.origin is not None and os.path.samefile(os.path.dirname(spec.origin), here)
    return "stoker" if is_this else "_stoker"


def _hook_backend(stock: Function) -> Function:
    def call(wrapper: Any, module: Any, inputs: Any, **options: Any) -> Any:
        try:
            backend = importlib.import_module(f"{_package()}.graphs._backend")
        except Exception as error:
            run.note(f"left torch.compile alone: {error}")
            return stock(wrapper, module, inputs, **options)
        return backend.compile_region(module, inputs, {**wrapper.config, **(options.get("config_patches") or {})})

    return call
