"""The only module that `stoker run` puts on PYTHONPATH. Every Python runs it, so it keeps to Python 2's syntax."""

import os
import sys

_here = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [_entry for _entry in sys.path if os.path.abspath(_entry) != _here]

if sys.version_info >= (3, 10) and "STOKER_RUN" in os.environ and os.environ.get("STOKER_DISABLE", "") in ("", "0"):
    try:
        # The public `importlib.machinery` is not imported yet, and must not be.
        _loader = sys.modules["_frozen_importlib_external"].SourceFileLoader
        _watcher = type(sys)("_stoker_watcher")
        _watcher.__file__ = os.path.join(os.path.dirname(_here), "watcher.py")
        _loader(_watcher.__name__, _watcher.__file__).exec_module(_watcher)
        _watcher.install()
    except Exception as _error:
        sys.stderr.write("stoker: could not attach to Python: " + repr(_error) + "\n")

# Hand over to the user's own `sitecustomize`. If there is none, `site` expects the ImportError.
_this = sys.modules.pop("sitecustomize")
__import__("sitecustomize")
