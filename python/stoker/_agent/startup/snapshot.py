"""Makes a job with a snapshot import from the copy what `pip install -e` would find in the original.

This runs as the interpreter starts, after the `.pth` files, so it imports nothing new.
"""

import os
import sys


def redirect(original: str, copy: str) -> None:
    def moved(path: str) -> str:
        real = os.path.realpath(path)
        if not os.path.isabs(path) or os.path.commonpath([real, original]) != original:
            return path
        frozen = os.path.normpath(os.path.join(copy, os.path.relpath(real, original)))
        # What is only linked, as an environment is, keeps the name that it has outside the job.
        return path if os.path.realpath(frozen) == real else frozen

    original = os.path.realpath(original)
    sys.path[:] = map(moved, sys.path)
    # For a package that is not in a folder of its own, such as `src`, setuptools installs a finder with these tables.
    for name, finder in sys.modules.items():
        if name.startswith("__editable___"):
            finder.MAPPING.update({module: moved(path) for module, path in finder.MAPPING.items()})
            for paths in finder.NAMESPACES.values():
                paths[:] = map(moved, paths)
