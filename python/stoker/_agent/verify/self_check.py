"""Checks each operator against the installed libraries when it is first used, and remembers the result on disk."""

import hashlib
import os
from typing import Any

from ... import _native
from ..._common import cache_files, run
from ..._common.interruptions import let_interruptions_through
from ..lazy.fetch import Fetch, current, within
from . import installation

# Where versions of a library disagree, the ways in which the operator can be computed.
VARIANTS = {"resize": ("by shape", "across first")}
_ONLY_VARIANT = ("same",)
_DIFFERS = "differs"

_avx2 = _native.choose_instructions(run.settings["portable"])


class _Results(dict[str, "str | None"]):
    def __missing__(self, operator: str) -> str | None:
        variants = VARIANTS.get(operator, _ONLY_VARIANT)
        path = _path(operator)
        result = cache_files.read(path)
        if result not in (*variants, _DIFFERS):
            try:
                result = next((each for each in variants if _passes(operator, each)), _DIFFERS)
            except Exception as error:
                let_interruptions_through(error)
                run.note(f"{operator} is left to Python: its self-check raised {error!r}")
                self[operator] = None
                return None
            cache_files.write(path, result)
        if result == _DIFFERS:
            run.note(f"{operator} is left to Python: in its self-check it differed from {installation.versions()}")
        self[operator] = None if result == _DIFFERS else result
        return self[operator]


# How an operator must be computed to match the installed libraries, or None if it can't be.
variant = _Results().__getitem__


class _Trial(Fetch):
    def engine(self) -> _native.Engine:
        return _native.Engine(None, None)


def _passes(operator: str, candidate: str) -> bool:
    from ..libraries import probes

    def in_trial(name: str) -> str | None:
        return candidate if name == operator else variant(name) if name in VARIANTS else _ONLY_VARIANT[0]

    def described() -> list[Any]:
        values: list[Any] = probes.PROBES[operator]()
        if current.fetch is not None and any(map(probes.was_computed_by_stock, values)):
            raise RuntimeError("the operation was not recorded")
        return [probes.describe(value) for value in values]

    trial = _Trial(None, in_trial)
    try:
        passes = within(None, described) == within(trial, described)
        trial.close()
    except BaseException:
        trial.close()
        raise
    return passes


def _path(operator: str) -> str | None:
    if run.settings["cache_folder"] is None:
        return None
    identity = ascii((operator, _avx2, installation.everything()))
    return os.path.join(run.settings["cache_folder"], "checks-1", hashlib.sha256(identity.encode()).hexdigest())
