"""Remembers on disk how each operator fared against the installed libraries, and reports one that differs."""

import hashlib
import os
from collections.abc import Callable, Sequence

from ... import _native
from ..._common import cache_files, run
from ..._common.interruptions import let_interruptions_through
from . import installation

_DIFFERS = "differs"

_avx2 = _native.choose_instructions(run.settings["portable"])


def choose(operator: str, variants: Sequence[str], passes: Callable[[str, str], bool]) -> str | None:
    """The first of the operator's variants that passes."""
    path = _path(operator)
    result = cache_files.read(path)
    if result not in (*variants, _DIFFERS):
        try:
            result = next((each for each in variants if passes(operator, each)), _DIFFERS)
        except Exception as error:
            let_interruptions_through(error)
            run.note(f"{operator} is left to Python: its self-check raised {error!r}")
            return None
        cache_files.write(path, result)
    if result == _DIFFERS:
        run.note(f"{operator} is left to Python: in its self-check it differed from {installation.versions()}")
        return None
    return result


def _path(operator: str) -> str | None:
    if run.settings["cache_folder"] is None:
        return None
    identity = ascii((operator, _avx2, installation.everything()))
    return os.path.join(run.settings["cache_folder"], "checks-1", hashlib.sha256(identity.encode()).hexdigest())
