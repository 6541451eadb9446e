"""Resizes a process of an elastic task, and reports its progress. Nothing else loads it."""
