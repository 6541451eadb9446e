"""Stoker runs unmodified machine-learning jobs and keeps their hardware busy. Start with `stoker run --help`."""

__all__: list[str] = []
