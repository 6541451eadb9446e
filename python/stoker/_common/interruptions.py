"""Tells an exception that interrupted the agent from one that it caused, so that it swallows only its own."""

import signal
import sys

# Those whose exceptions the agent's own calls can raise.
_LIBRARIES = {*sys.stdlib_module_names, "_native", "pyo3_runtime", "torch", "torchvision", "PIL", "numpy", "cv2"}


def let_signals_through(error: BaseException) -> None:
    """Raises `error` again if it is Ctrl-C, or came from a signal handler, such as a script's time limit."""
    if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
        raise error
    handlers = [getattr(handler, "func", handler) for handler in map(signal.getsignal, signal.valid_signals())]
    handlers += [type(handler).__call__ for handler in handlers if callable(handler)]
    codes = [getattr(handler, "__code__", None) for handler in handlers]
    traceback = error.__traceback__
    while traceback is not None:
        if traceback.tb_frame.f_code in codes:
            raise error
        traceback = traceback.tb_next


def let_interruptions_through(error: BaseException) -> None:
    """Also raises an exception of the script's own class, as another thread can inject to enforce a time limit."""
    let_signals_through(error)
    if type(error).__module__.partition(".")[0] not in _LIBRARIES:
        raise error
