"""Waits for the script to import torch, and then hooks each library as it is imported.

This runs at the start of every Python process, outside the package. Unless the task is elastic, it imports nothing
that `site` has not.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import ModuleType

    from ..._common.import_hook import ImportHook

# Each module, and each `module.function` of the agent that is given it.
HOOKS = {
    "torch": "gpu.remote.install gpu.graphs.install loader.data_loader.install",
    "PIL.Image": "libraries.pillow.core.install",
    "PIL.ImageFile": "libraries.pillow.core.install_files",
    "PIL.WebPImagePlugin": "libraries.pillow.core.install_webp",
    "PIL.ImageOps": "libraries.pillow.pad.install",
    "PIL.ImageEnhance": "libraries.pillow.enhance.install",
    "torchvision.transforms._functional_pil": "libraries.torchvision.hue.install",
    "torchvision.transforms._functional_tensor": "libraries.torchvision.to_tensor.install",
    "torchvision.transforms.functional": (
        "libraries.torchvision.to_tensor.install_conversions libraries.torchvision.resized_crop.install_functional"
    ),
    "torchvision.transforms.transforms": "libraries.torchvision.resized_crop.install",
    "torchvision.transforms.v2._geometry": "libraries.torchvision.resized_crop.install_v2",
    "torchvision.datasets.folder": "libraries.torchvision.pil_loader.install",
    "torchvision.tv_tensors": "libraries.torchvision.to_tensor.install_tv_tensors",
    "torchvision.transforms.v2.functional": (
        "libraries.torchvision.to_tensor.install_v2 libraries.torchvision.tensor_geometry.install"
    ),
    "torchvision.io.image": "libraries.torchvision.decode.install",
    "cv2": "libraries.opencv.decode.install",
}
# The other hooks need these, and work without each other.
FOUNDATIONS = ("torch", "PIL.Image", "PIL.ImageFile")


class Watcher:
    def __init__(self) -> None:
        self.waiting = {"torch"}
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
            for hook_module, function in (hook.rsplit(".", 1) for hook in HOOKS[name].split()):
                getattr(__import__(f"_stoker._agent.{hook_module}", fromlist=[function]), function)(module)
        except Exception as error:
            if name in FOUNDATIONS:
                self.waiting.clear()
            run = sys.modules.get("_stoker._common.run")
            if run is not None:
                run.note(f"left {name} alone: {error}")
            return
        if name == "torch":
            self.waiting.update(HOOKS.keys() - {"torch"})
            for earlier in HOOKS:
                if earlier in sys.modules:
                    self.imported(earlier, sys.modules[earlier])


def load_package(run_folder: str) -> None:
    package = sys.modules.setdefault("_stoker", type(sys)("_stoker"))
    package.__path__ = [os.path.dirname(os.path.dirname(os.path.dirname(__file__)))]
    __import__("_stoker._common.run", fromlist=["join"]).join(run_folder)


def install(import_hook: "type[ImportHook]") -> None:
    watcher = Watcher()
    import_hook(watcher.waiting, watcher.load).install()
    if "torch" in sys.modules:
        watcher.imported("torch", sys.modules["torch"])
    if "STOKER_MOST_CORES" in os.environ and os.path.isdir(os.environ["STOKER_RUN"]):
        load_package(os.environ["STOKER_RUN"])
        __import__("_stoker._agent.cores.libraries", fromlist=["install"]).install()
