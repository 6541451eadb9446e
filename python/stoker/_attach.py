"""Attaches the agent to a process that `stoker run` didn't start, such as a notebook's kernel."""

import json
import os
import re
import subprocess
import sys
import time
import warnings
from contextlib import suppress

from ._command import program

# It is the command of a `stoker run`, which keeps the settings and the report until this process and its forks end.
_HOLDER = "import json, os, sys; print(json.dumps(dict(os.environ)), flush=True); sys.stdin.read()"
_VARIABLES = ("STOKER_RUN", "STOKER_GRAPHS")
_AGENT = os.path.join(os.path.dirname(os.path.abspath(__file__)), "_agent")
_REPORT_SECONDS = 10

_holder: "subprocess.Popen[str] | None" = None
_flags: list[str] = []


def _is_disabled() -> bool:
    return os.environ.get("STOKER_DISABLE", "") not in ("", "0")


def attach(*, cache: int | str | None = None, verify: int = 0, graphs: bool = False) -> None:
    """Does for this process, from now on, what `stoker run` does for a script. The arguments are its flags.

    Call it first of all. It does nothing the second time, or with `STOKER_DISABLE=1`. Under `stoker run` or in a job,
    it only applies `cache` and `verify`. A loader whose results differ under `verify` raises `RuntimeError`.

    >>> stoker.attach(cache="1G")
    """
    global _holder, _flags
    flags = [f"--verify={verify}", *[f"--cache={cache}"] * (cache is not None), *["--graphs"] * bool(graphs)]
    if _flags and flags != _flags and (cache, verify, graphs) != (None, 0, False):
        warnings.warn(
            "stoker.attach() keeps the arguments of its first call; restart Python to change them", stacklevel=2
        )
    if _flags or _is_disabled():
        return
    if "STOKER_RUN" in os.environ:
        _override(cache, verify)
        _flags = flags
        return
    command, pipe = [program(), "run", *flags, "--", sys.executable, "-I", "-c", _HOLDER], subprocess.PIPE
    # Interrupting a kernel signals its whole process group.
    holder = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, text=True, start_new_session=True)
    assert holder.stdout is not None
    variables = json.loads(holder.stdout.readline() or "{}")
    if "STOKER_RUN" not in variables:
        problem = holder.communicate()[1].strip().partition("\n")[0].removeprefix("error: ")
        problem = re.sub(r"'--(\w+) <\w+>'", r"\1", problem)
        raise (ValueError if holder.returncode == 2 else RuntimeError)(f"could not attach: {problem}")
    _holder, _flags = holder, flags
    _override(None, verify)
    os.environ.update({name: variables[name] for name in _VARIABLES if name in variables})
    # For workers that are spawned.
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [f"{_AGENT}/boot", os.environ.get("PYTHONPATH")]))
    from ._agent.startup import watcher
    from ._common.import_hook import ImportHook

    watcher.install(ImportHook)


def _override(cache: int | str | None, verify: int) -> None:
    """Changes the run's settings for this process and those that it starts."""
    changes: dict[str, int] = json.loads(os.environ.get("STOKER_ATTACHED", "{}"))
    if not str(verify).isdecimal():
        raise ValueError(f"could not attach: invalid value {verify!r} for verify: expected a number of images")
    if int(verify):
        changes.update(verify=int(verify), raises=True)
    if cache is not None:
        from . import _native

        changes["cache_limit"] = _native.parse_size(str(cache)) if _native.cache_folder() else 0
    if changes:
        os.environ["STOKER_ATTACHED"] = json.dumps(changes)
    if (run := sys.modules.get("_stoker._common.run")) is not None:
        run.settings.update(changes)
    if cache is not None and (fetch := sys.modules.get("_stoker._agent.lazy.fetch")) is not None:
        fetch.forget_engine()


def report() -> str:
    """What `stoker run` would say if the process ended now. Its wording may change.

    >>> stoker.attach()
    >>> print(stoker.report())
    stoker: ...
    """
    from ._common import run

    if "STOKER_RUN" not in os.environ:
        why = "STOKER_DISABLE is set" if _is_disabled() else "call stoker.attach() first"
        return f"stoker: it has not attached to this process; {why}"
    run.folder = os.environ["STOKER_RUN"]
    path, deadline = os.path.join(run.folder, "report.txt"), time.monotonic() + _REPORT_SECONDS
    with suppress(FileNotFoundError):
        os.remove(path)
    if run.send({"kind": "ask_for_report"}, wait=True):
        while time.monotonic() < deadline:
            with suppress(FileNotFoundError), open(path, encoding="utf-8") as file:
                return file.read().rstrip()
            time.sleep(0.005)
    raise RuntimeError("the `stoker run` that keeps the report doesn't answer")
