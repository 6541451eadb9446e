"""What the agent knows of a pure call whose results it remembers. Its hooks, `stoker doctor`, the differential tests
and its table in `docs/coverage.md` are all made from this."""

import io
import os
import sys
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, NamedTuple

from torch.compiler import is_dynamo_compiling

from ..lazy.fetch import contain
from ..patching import Function, wrap
from ..pure import readers, sources
from ..pure.calls import Call, Step, place_of_caller
from ..pure.identity import build_of
from ..pure.library import Library
from ..pure.memory import is_array
from .declaration import Binding, add_bindings

# Given a call's arguments, it gives the call's data and its settings; or None, for a call that is left to the library.
Bind = Callable[..., tuple[Any, Any] | None]


class PureCall(NamedTuple):
    # What the report and `stoker doctor` call it.
    name: str
    # For the docs: the library's functions, and the calls of them that are not remembered.
    covers: str
    refuses: str
    bindings: Sequence[Binding]
    # Writes what it needs in a folder, and gives a function that makes calls which must all be remembered.
    probe: Callable[[str], Callable[[], Any]]

    @property
    def package(self) -> str:
        return self.bindings[0].module.partition(".")[0]


PURE_CALLS: dict[str, PureCall] = {}


def declare_pure(call: PureCall) -> None:
    if PURE_CALLS.setdefault(call.name, call) is not call:
        raise ValueError(f"the call {call.name!r} is declared twice")
    add_bindings(*call.bindings, operator=call.name)


def pure_hook(library: Library, module: str, path: str, make_hook: Callable[[Call, Function], Function]) -> Binding:
    """Replaces a function, or `Class.method`, with what `make_hook` makes of it, if this version has it."""
    return Binding(module, lambda it, name: install_hook(library, it, path, name, make_hook))


def install_hook(
    library: Library, module: Any, path: str, call_name: str, make_hook: Callable[[Call, Function], Function]
) -> None:
    owner_name, _, name = path.rpartition(".")
    owner = vars(module).get(owner_name) if owner_name else module
    if (stock := getattr(owner, name, None)) is None:
        return
    build_of(library)
    hook = wrap(stock, make_hook(Call(call_name, library, stock, *[owner] * bool(owner_name)), stock))
    setattr(owner, name, hook)
    if not owner_name:
        _replace_imported(name, stock, hook)


def _replace_imported(name: str, stock: Function, hook: Function) -> None:
    """`pickle` refuses a function that its own module doesn't have, so modules that imported it get the hook too."""
    for module in list(sys.modules.values()):
        names = object.__getattribute__(module, "__dict__") if issubclass(type(module), ModuleType) else {}
        # Only the script's are searched for other names.
        is_installed = "/python3." in str(names.get("__file__")) or not names.get("__name__")
        for each in [name] if is_installed else list(names):
            if names.get(each) is stock:
                names[each] = hook


def bound(bind: Function, arguments: Any, keywords: Any) -> Any:
    """Arguments that don't fit are left to the library, which has its own error for them."""
    try:
        return bind(*arguments, **keywords)
    except TypeError:
        return None
    except BaseException as error:
        contain(error)
        return None


def arrays_first(*arguments: Any, **keywords: Any) -> tuple[Any, Any] | None:
    """Takes the first array for the data. A list of arrays counts as one."""
    for value in (*arguments, *keywords.values()):
        if is_array(value) or (type(value) is list and value and is_array(value[0])):
            return value, (*arguments, keywords)
    return None


def hook_of(bind: Bind) -> Callable[[Call, Function], Function]:
    def make_hook(call: Call, stock: Function) -> Function:
        def hook(*arguments: Any, **keywords: Any) -> Any:
            # Models call some of these too.
            fetch = None if is_dynamo_compiling() else call.fetch()
            if fetch is None or (inputs := bound(bind, arguments, keywords)) is None:
                return stock(*arguments, **keywords)
            step = Step(inputs[1], lambda _: stock(*arguments, **keywords))
            return call.remembered(fetch, place_of_caller(), inputs[0], [step])

        return hook

    return make_hook


def function(library: Library, module: str, path: str, bind: Bind = arrays_first) -> Binding:
    """A function, or a method. By default its arguments, and its object's attributes, are all that it reads."""
    return pure_hook(library, module, path, hook_of(bind))


def file_function(
    library: Library,
    module: str,
    name: str,
    accepts: Callable[[bytes], bool] | None = None,
    allows: Callable[..., bool] = lambda *_, **__: True,
) -> Binding:
    """A function whose first argument is a path or an open file. It `accepts` a file by its first bytes, and `allows`
    a call by its other arguments."""

    def bind(file: Any, /, *arguments: Any, **keywords: Any) -> tuple[Any, Any] | None:
        if not allows(*arguments, **keywords):
            return None
        if (path := sources.path_of(file)) is not None:
            return sources.file_at(path, accepts), (None, *arguments, keywords)
        if type(file) not in (io.BytesIO, io.BufferedReader) or file.closed or accepts is not None:
            return None
        contents = sources.all_of(file)
        # The name's suffix can decide the format.
        suffix = os.path.splitext(str(getattr(file, "name", "")))[1]
        return None if contents is None else (contents, ((file.tell(), suffix), *arguments, keywords))

    def make_hook(call: Call, stock: Function) -> Function:
        def hook(*arguments: Any, **keywords: Any) -> Any:
            fetch = call.fetch()
            if fetch is None or (inputs := bound(bind, arguments, keywords)) is None:
                return stock(*arguments, **keywords)
            data, settings = inputs

            def run(_: None) -> tuple[Any, int | None]:
                return stock(*arguments, **keywords), settings[0] and arguments[0].tell()

            result, position = call.remembered(fetch, place_of_caller(), data, [Step(settings, run)])
            if position is not None:
                arguments[0].seek(position)
            return result

        return hook

    return pure_hook(library, module, name, make_hook)


def reader(
    library: Library, module: str, name: str, bind: Function, handle: str | None, learn: Function | None = None
) -> Binding:
    """A class whose objects open a file. `readers.hook_constructor` says what the arguments are."""

    def install(module: Any, call_name: str) -> None:
        owner = getattr(module, name)

        def make_hook(call: Call, stock: Function) -> Function:
            return readers.hook_constructor(call, owner, stock, bind, handle, learn)

        if handle is not None:
            setattr(owner, handle, readers.Handle(handle))
        install_hook(library, module, f"{name}.__init__", call_name, make_hook)

    return Binding(module, install)
