"""The thread pools that a live process can resize. A lower count that the script has chosen for itself stands."""

import ctypes
import os
import sys
from _thread import _local, get_native_id
from collections.abc import Callable
from typing import Any

from ..._common import run
from ..patching import Function, replace

_OMP, _MKL, _BLIS = "OMP_NUM_THREADS", "MKL_NUM_THREADS", "BLIS_NUM_THREADS"
_NO_LIMIT = 1 << 20
_OPENBLAS = [
    (f"{prefix}openblas_get_num_threads{suffix}", f"{prefix}openblas_set_num_threads{suffix}")
    for prefix in ("", "scipy_")
    for suffix in ("", "64_", "_64")
]
# Each library's variable, the starts of its file's name, and what its getter and setter may be called.
_LIBRARIES = [
    (_OMP, ("libgomp", "libiomp", "libomp"), [("omp_get_max_threads", "omp_set_num_threads")]),
    (_MKL, ("libmkl_rt",), [("MKL_Get_Max_Threads", "MKL_Set_Num_Threads")]),
    ("OPENBLAS_NUM_THREADS", ("libopenblas", "libscipy_openblas", "libblas"), _OPENBLAS),
    (_BLIS, ("libblis",), [("bli_thread_get_num_threads", "bli_thread_set_num_threads")]),
]
_VARIABLES = [variable for variable, _, _ in _LIBRARIES]


class Pool:
    def __init__(self, get: Callable[[], int], put: Callable[[int], object], variable: str, *, is_shared: bool) -> None:
        self.get, self.put, self.variable, self.is_shared = get, put, variable, is_shared
        self.given: dict[Pool, int] = {}

    def is_off(self, threads: int) -> bool:
        """A count below the last that it was given is the script's, such as one of threadpoolctl's."""
        now, threads = self.get(), _within_choice(threads, self.variable)
        return now > threads or threads > now >= self.last_given().get(self, now)

    def last_given(self) -> "dict[Pool, int]":
        return self.given if self.is_shared else thread.given

    def resize(self, threads: int) -> None:
        threads = _within_choice(threads, self.variable)
        if self.is_off(threads):
            self.put(threads)
        if self.get() == threads:
            self.last_given()[self] = threads


class _Thread(_local):
    """What is kept for each of the script's threads."""

    def __init__(self) -> None:
        self.size = 0
        self.is_setting = False
        self.limit = _NO_LIMIT
        self.given: dict[Pool, int] = {}


def _count(text: str | bytes | None) -> int:
    try:
        return max(1, int(text or ""))
    except ValueError:
        return _NO_LIMIT


thread = _Thread()
# The governor sets all the variables alike, and hardly anything else sets BLIS's. So one that differs was chosen.
wanted = min(_count(os.environ.get(_BLIS)), _count(os.environ.get("STOKER_MOST_CORES")))
_chosen = {name: count for name in _VARIABLES if (count := _count(os.environ.get(name))) not in (wanted, _NO_LIMIT)}
_forked_with = _NO_LIMIT
_is_single = False
_torch: Pool | None = None
_found: dict[str, Pool | None] = {}
_modules_seen = 0
_input_cores = 0


def install() -> None:
    def hook_putenv(stock: Function) -> Function:
        def hook(name: Any, value: Any, /) -> None:
            stock(name, value)
            if os.fsdecode(name) in _VARIABLES and not thread.is_setting:
                _chosen[os.fsdecode(name)] = _count(value)
                _set_variables()

        return hook

    _set_variables()
    replace(os, "putenv", hook_putenv)


def _within_choice(threads: int, variable: str) -> int:
    """Every library falls back on OpenMP's variable."""
    return min(threads, _chosen.get(variable, _chosen.get(_OMP, threads)))


def _set_variables() -> None:
    thread.is_setting = True
    try:
        for name in _VARIABLES:
            if name in os.environ and name not in _chosen:
                os.environ[name] = str(wanted if name == _BLIS else _within_choice(wanted, name))
    finally:
        thread.is_setting = False


def want(threads: int) -> None:
    """Sizes the libraries and the programs that start from now on."""
    global wanted
    wanted = threads
    _set_variables()


def set_input_cores(cores: int = 0) -> None:
    global _input_cores
    _input_cores = cores or _input_cores
    for name in ("_stoker._native", "stoker._native"):
        if _input_cores and (set_grant := getattr(sys.modules.get(name), "set_grant", None)):
            set_grant(_input_cores)


def add_torch(torch: Any) -> None:
    global _torch
    pool = _torch = Pool(torch.get_num_threads, torch.set_num_threads, _MKL, is_shared=False)

    def set_num_threads(threads: Any, /) -> None:
        global _is_single
        if type(threads) is not int or threads < 1:
            pool.put(threads)
            return
        pool.put(min(threads, wanted))
        thread.limit, thread.given = threads, {}
        if os.getpid() == get_native_id():
            _is_single = threads == 1

    replace(torch, "set_num_threads", lambda _: set_num_threads)


def after_fork() -> None:
    """GNU OpenMP hangs in a child that starts threads, if its parent had any."""
    global _forked_with
    if has_openmp():
        _forked_with = min(_forked_with, wanted)


def is_single() -> bool:
    return _is_single or _chosen.get(_OMP) == 1


def open_pool(path: str) -> Pool | None:
    name = os.path.basename(path)
    for variable, starts, functions in _LIBRARIES:
        for names in functions if name.startswith(starts) else ():
            try:
                library = ctypes.PyDLL(path, os.RTLD_NOLOAD)
                get, put = library[names[0]], library[names[1]]
            except (OSError, AttributeError):
                continue
            put.argtypes, put.restype = [ctypes.c_int64], None
            return Pool(get, put, variable, is_shared=variable != _OMP)
    return None


def _pools() -> list[Pool]:
    """A process may hold several copies of a library. They come with imports, so only then are they looked for."""
    global _modules_seen
    if (modules := len(sys.modules)) != _modules_seen:
        with open("/proc/self/maps", "rb") as maps:
            paths = {os.fsdecode(line[line.find(b"/") : -1]) for line in maps if b" r-xp " in line and b"/lib" in line}
        _found.update({path: open_pool(path) for path in paths - _found.keys()})
        _modules_seen = modules
    return [pool for pool in (_torch, *_found.copy().values()) if pool is not None]


def has_openmp() -> bool:
    return _torch is not None or "sklearn" in sys.modules or any(not it.is_shared for it in _known())


def _known() -> list[Pool]:
    return [pool for pool in _found.copy().values() if pool is not None]


def apply(threads: int) -> bool:
    """Resizes the shared pools and the calling thread's. Gives whether it could."""
    try:
        for pool in _pools():
            pool.resize(threads if pool.is_shared else min(threads, thread.limit, _forked_with))
    except Exception as error:
        run.note(f"a process could not be resized: {error!r}")
        return False
    finally:
        thread.size = threads
    return True


def apply_shared(threads: int) -> None:
    for pool in _pools():
        if pool.is_shared:
            pool.resize(threads)


def has_drifted() -> bool:
    return any(pool.is_off(wanted) for pool in _known() if pool.is_shared)
