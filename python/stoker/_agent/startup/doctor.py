"""The part of `stoker doctor` that runs in the examined interpreter, with the agent attached."""

import importlib
import sys
import textwrap

from ..._common import run

_MODULES = (
    *(f"PIL.{name}" for name in ("JpegImagePlugin", "PngImagePlugin", "WebPImagePlugin")),
    *(f"PIL.{name}" for name in ("ImageEnhance", "ImageFilter", "ImageOps")),
    "torchvision.transforms.v2",
)
_NEED_TORCHVISION = {
    "random crop",
    "resized crop",
    "pad from the edges",
    "hue",
    "grayscale",
    "Gaussian blur",
    "to tensor",
    "normalize",
    "erase",
    "torchvision's JPEG",
    "tensor geometry",
}


def _say(label: str, text: str) -> None:
    print(textwrap.fill(text, 110, initial_indent=f"{label:<10} ", subsequent_indent=" " * 11))


def main() -> None:
    for label, name in (("torch", "torch"), ("vision", "torchvision"), ("pillow", "PIL.Image")):
        try:
            _say(label, importlib.import_module(name).__version__)
        except Exception as error:
            _say(label, f"not usable: {error}")
    vision = "torchvision" in sys.modules
    native = []
    if "PIL.Image" in sys.modules and not run.notes:
        from ..libraries.probes import PROBES
        from ..verify.self_check import variant

        for name in _MODULES if vision else _MODULES[:-1]:
            importlib.import_module(name)
        lacking = set() if vision else {*_NEED_TORCHVISION}
        try:
            importlib.import_module("cv2")
        except Exception:
            lacking.add("OpenCV's JPEG")
        else:
            _say("opencv", sys.modules["cv2"].__version__)
        native = [name for name in PROBES if name not in lacking and variant(name)]
        _say("native", ", ".join(native))
    for note in sorted(run.notes):
        _say("note", note)
    if native:
        print("DataLoaders that read images would be sped up; each native operator passed its self-check.")
    else:
        print("Nothing would be sped up.")
