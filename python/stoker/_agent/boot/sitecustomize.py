"""The only module that `stoker run` puts on PYTHONPATH. Every Python runs it, so it keeps to Python 2's syntax."""

import os
import sys

_here = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [_entry for _entry in sys.path if os.path.abspath(_entry) != _here]


def _load(folder, name):  # type: ignore[no-untyped-def]
    # The public `importlib.machinery` is not imported yet, and must not be.
    loader = sys.modules["_frozen_importlib_external"].SourceFileLoader
    module = type(sys)("_stoker_" + name)
    module.__file__ = os.path.join(os.path.dirname(os.path.dirname(_here)), folder, name + ".py")
    loader(module.__name__, module.__file__).exec_module(module)
    return module


if sys.version_info >= (3, 10) and "STOKER_SNAPSHOT_OF" in os.environ and "STOKER_SNAPSHOT" in os.environ:
    _snapshot = _load("_agent/startup", "snapshot")
    _snapshot.redirect(os.environ["STOKER_SNAPSHOT_OF"], os.environ["STOKER_SNAPSHOT"])

if sys.version_info >= (3, 10) and "STOKER_RUN" in os.environ and os.environ.get("STOKER_DISABLE", "") in ("", "0"):
    try:
        _load("_agent/startup", "watcher").install(_load("_common", "import_hook").ImportHook)
    except Exception as _error:
        sys.stderr.write("stoker: could not attach to Python: " + repr(_error) + "\n")

# Hand over to the user's own `sitecustomize`. If there is none, `site` expects the ImportError.
_this = sys.modules.pop("sitecustomize")
__import__("sitecustomize")
