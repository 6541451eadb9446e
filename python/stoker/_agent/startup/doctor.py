"""The part of `stoker doctor` that runs in the examined interpreter, with the agent attached."""

import contextlib
import importlib
import sys
import textwrap

from ..._common import run
from ..libraries.declaration import in_order
from ..libraries.probing import variant


def _say(label: str, text: str) -> None:
    print(textwrap.fill(text, 110, initial_indent=f"{label:<10} ", subsequent_indent=" " * 11))


def main() -> None:
    for label, name in (("torch", "torch"), ("vision", "torchvision"), ("pillow", "PIL.Image")):
        try:
            _say(label, importlib.import_module(name).__version__)
        except Exception as error:
            _say(label, f"not usable: {error}")
    native = []
    if "PIL.Image" in sys.modules and not run.notes:
        with contextlib.suppress(Exception):
            _say("opencv", importlib.import_module("cv2").__version__)
        # A library that failed to import may have got far enough to have its operators declared.
        operators = [it for it in in_order() if {module.partition(".")[0] for module in it.modules} <= set(sys.modules)]
        for module in (module for operator in operators for module in operator.modules):
            importlib.import_module(module)
        native = [operator.name for operator in operators if variant(operator.name)]
        _say("native", ", ".join(native))
    for note in sorted(run.notes):
        _say("note", note)
    if native:
        print("DataLoaders that read images would be sped up; each native operator passed its self-check.")
    else:
        print("Nothing would be sped up.")
