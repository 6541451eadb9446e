"""What attaches to an unmodified process. `docs/architecture.md` describes how the parts fit together.

It is loaded as `_stoker._agent`, so that it never collides with a `stoker` that the script's environment has.
Imports within it are therefore relative.
"""
