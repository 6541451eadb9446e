"""Measures the memory that a forked worker has copied from its parent, by writing to pages that they shared."""

import resource

from ..._common.interruptions import let_interruptions_through

# Python's own writes copy about half of this.
_LEAST_BYTES = 64 << 20
# Each look walks the page tables, so the next comes only when the process has used twice the CPU time.
_FIRST_LOOK = 0.25


def _sizes(file: str, *names: str) -> list[int]:
    """In bytes, with 0 for any that the kernel doesn't give."""
    try:
        with open(f"/proc/self/{file}", "rb") as text:
            fields = dict(line.partition(b":")[::2] for line in text)
    except OSError as error:
        let_interruptions_through(error)
        fields = {}
    return [int(fields.get(name.encode(), b"0").split()[0]) << 10 for name in names]


class CopiedMemory:
    def __init__(self) -> None:
        (self._inherited,) = _sizes("status", "RssAnon")
        self._next_look = _FIRST_LOOK

    def look(self, cpu: float, *, is_last: bool) -> int:
        """The bytes, or 0 if they are few or it is too soon to look again."""
        if cpu < self._next_look and not is_last:
            return 0
        self._next_look = 2 * cpu
        if resource.getrusage(resource.RUSAGE_SELF).ru_minflt * resource.getpagesize() < _LEAST_BYTES:
            return 0
        (private,), (anonymous, batches) = (
            _sizes("smaps_rollup", "Private_Dirty"),
            _sizes("status", "RssAnon", "RssShmem"),
        )
        copied = min(private - batches - max(anonymous - self._inherited, 0), self._inherited)
        return copied if copied >= _LEAST_BYTES else 0
