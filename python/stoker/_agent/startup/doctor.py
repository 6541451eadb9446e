"""The part of `stoker doctor` that runs in the examined interpreter, with the agent attached."""

import contextlib
import importlib
import importlib.util
import sys
import textwrap

from ..._common import run
from .. import libraries
from ..libraries.declaration import in_order
from ..libraries.probing import variant


def _say(label: str, text: str) -> None:
    print(textwrap.fill(text, 110, initial_indent=f"{label:<10} ", subsequent_indent=" " * 11))


def _remembered() -> list[str]:
    """The pure calls of the installed libraries that passed their probes."""
    from ..libraries.pure_call import PURE_CALLS
    from ..libraries.pure_probing import fault_of

    for folder in libraries.FOLDERS.values():
        libraries.load(folder)
    passed = []
    for call in PURE_CALLS.values():
        if importlib.util.find_spec(call.package) is not None:
            try:
                fault = fault_of(call)
            except Exception as error:
                fault = f"its probe raised {error!r}"[:200]
            passed += [call.name] * (fault is None)
            if fault is not None:
                run.notes.add(f"{call.name} would not be remembered: {fault}")
    return passed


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
    remembered = _remembered() if "torch" in sys.modules and "numpy" in sys.modules else []
    if remembered:
        _say("remembered", ", ".join(remembered))
    for note in sorted(run.notes):
        _say("note", note)
    if native:
        print("DataLoaders that read images would be sped up; each native operator passed its self-check.")
    elif remembered:
        print("DataLoaders that make the remembered calls would be sped up after their first epochs.")
    else:
        print("Nothing would be sped up.")
