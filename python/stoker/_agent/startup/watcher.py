"""Waits for the script to import torch, and then hooks each library as it is imported.

This runs at the start of every Python process, outside the package. Unless the task is elastic, it imports nothing
that `site` has not.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

# Each module, and each `module.function` of `hooks` that is given it.
HOOKS = {
    "torch": "torch_remote_gpu.install torch_compile.install torch_loader.install",
    "PIL.Image": "pillow_image.install",
    "PIL.ImageFile": "pillow_image.install_files",
    "PIL.WebPImagePlugin": "pillow_image.install_webp",
    "PIL.ImageOps": "pillow_ops.install",
    "PIL.ImageEnhance": "pillow_enhance.install",
    "torchvision.transforms._functional_pil": "torchvision_pil.install",
    "torchvision.transforms._functional_tensor": "torchvision_tensor.install",
    "torchvision.transforms.functional": "torchvision_tensor.install_conversions torchvision_crop.install_functional",
    "torchvision.transforms.transforms": "torchvision_crop.install",
    "torchvision.transforms.v2._geometry": "torchvision_crop.install_v2",
    "torchvision.datasets.folder": "torchvision_folder.install",
    "torchvision.tv_tensors": "torchvision_tensor.install_tv_tensors",
    "torchvision.transforms.v2.functional": "torchvision_tensor.install_v2 torchvision_geometry.install",
    "torchvision.io.image": "torchvision_io.install",
    "cv2": "opencv.install",
}
# The other hooks need these, and work without each other.
FOUNDATIONS = ("torch", "PIL.Image", "PIL.ImageFile")


class Finder:
    """Finds nothing itself, but has the loading of the modules that it is waiting for."""

    def __init__(self, waiting: "set[str]") -> None:
        self.waiting = waiting
        self.finding: set[str] = set()

    def find_spec(self, name: str, path: "Sequence[str] | None" = None, target: "Any" = None) -> "ModuleSpec | None":
        # Another finder that asks all the others would ask this one again.
        if name not in self.waiting or name in self.finding:
            return None
        self.finding.add(name)
        try:
            specs = (finder.find_spec(name, path, target) for finder in sys.meta_path if hasattr(finder, "find_spec"))
            spec = next(filter(None, specs), None)
        finally:
            self.finding.discard(name)
        if spec is not None and hasattr(spec.loader, "exec_module"):
            spec.loader = Loader(spec, self)  # type: ignore[assignment]
        return spec

    def load(self, name: str, module: "ModuleType", execute: "Callable[[ModuleType], None]") -> None:
        raise NotImplementedError


class Watcher(Finder):
    def __init__(self) -> None:
        super().__init__({"torch"})
        self.run_folder = os.environ["STOKER_RUN"]

    def load(self, name: str, module: "ModuleType", execute: "Callable[[ModuleType], None]") -> None:
        execute(module)
        self.imported(name, module)

    def imported(self, name: str, module: "ModuleType") -> None:
        if name not in self.waiting:
            return
        self.waiting.remove(name)
        try:
            if name == "torch":
                load_package(self.run_folder)
            for hook_module, function in (hook.split(".") for hook in HOOKS[name].split()):
                getattr(__import__(f"_stoker._agent.hooks.{hook_module}", fromlist=[function]), function)(module)
        except Exception as error:
            if name in FOUNDATIONS:
                self.waiting.clear()
            run = sys.modules.get("_stoker._agent.run")
            if run is not None:
                run.note(f"left {name} alone: {error}")
            return
        if name == "torch":
            self.waiting = set(HOOKS) - {"torch"}
            for earlier in HOOKS:
                if earlier in sys.modules:
                    self.imported(earlier, sys.modules[earlier])


class Loader:
    """Stands in for a module's loader until the module runs."""

    def __init__(self, spec: "ModuleSpec", finder: Finder) -> None:
        self._spec, self._finder = spec, finder
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> "Any":
        return getattr(object.__getattribute__(self, "_loader"), name)

    def exec_module(self, module: "ModuleType") -> None:
        self._spec.loader = module.__loader__ = self._loader
        self._finder.load(self._spec.name, module, self._loader.exec_module)


def load_package(run_folder: str) -> None:
    package = sys.modules.setdefault("_stoker", type(sys)("_stoker"))
    package.__path__ = [os.path.dirname(os.path.dirname(__file__))]
    __import__("_stoker._agent.run", fromlist=["join"]).join(run_folder)


def install() -> None:
    watcher = Watcher()
    sys.meta_path.insert(0, watcher)
    if "torch" in sys.modules:
        watcher.imported("torch", sys.modules["torch"])
    if "STOKER_MOST_CORES" in os.environ and os.path.isdir(os.environ["STOKER_RUN"]):
        load_package(os.environ["STOKER_RUN"])
        __import__("_stoker._agent.elastic.libraries", fromlist=["install"]).install()
