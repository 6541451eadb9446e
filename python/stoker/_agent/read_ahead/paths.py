"""Learns which files a sample reads, from the files that samples were seen to read.

A path that holds one of the data set's own strings for its sample gives a *pattern*, which serves the other samples at
once. Any other is kept for later epochs, in the run's folder.
"""

import json
import os
from collections import Counter
from contextlib import suppress
from typing import Any, NamedTuple

from ..._common import run
from ..report.shared_log import SharedLog
from .samples import Column, Sample, string_in, strings_of

_MOST_READS = 8
_MOST_GUESSES = 256
# Of the two files that hold what a loader has learnt.
_MOST_LOG_BYTES = 256 << 20
_MOST_SAMPLES = 1 << 25
_SLOT = 8


class Read(NamedTuple):
    """A whole file, or with a `length` a part of one that the script keeps open."""

    path: str
    # Whether it is opened where the agent can hand over what it has read.
    is_hooked: bool
    offset: int = 0
    length: int = 0


class _Pattern(NamedTuple):
    column: Column
    # Whether the string loses its folder and its extension, as where a mask is named after its image.
    is_stem: bool
    before: str
    after: str


def _stem(text: str) -> str:
    return os.path.splitext(os.path.basename(text))[0]


def open_files() -> dict[str, int]:
    files = {}
    for name in os.listdir("/proc/self/fd"):
        with suppress(FileNotFoundError):
            files[os.readlink(f"/proc/self/fd/{name}")] = int(name)
    return files


class Paths:
    def __init__(self, loader: str) -> None:
        self._name = f"reads-{loader}"
        # By route; each with whether its files are hooked.
        self._patterns: dict[tuple[int, ...], dict[_Pattern, bool]] = {}
        # Those that have fitted one sample.
        self._guesses: dict[_Pattern, Sample] = {}
        self._unexplained: dict[Sample, list[Read]] = {}

    def reads_of(self, sample: Sample, dataset: Any) -> list[Read]:
        return [*self._predicted(sample, dataset), *self._stored(sample)]

    def _predicted(self, sample: Sample, dataset: Any) -> list[Read]:
        return [
            Read(it.before + (_stem(text) if it.is_stem else text) + it.after, is_hooked)
            for it, is_hooked in self._patterns.get(sample.route, {}).items()
            if (text := string_in(it.column, dataset, sample.number))
        ]

    def observe(self, sample: Sample, dataset: Any, read: Read) -> bool:
        """Says whether it changed what is expected of other samples."""
        patterns = self._patterns.setdefault(sample.route, {})
        fitting = []
        for column, text in strings_of(dataset, sample.number):
            for is_stem, part in enumerate((text, _stem(text))):
                if part and part in read.path:
                    before, _, after = read.path.rpartition(part)
                    fitting.append(_Pattern(column, bool(is_stem), before, after))
        if (known := next((it for it in fitting if it in patterns), None)) is not None:
            # The script may look a file up before it opens it.
            is_news = read.is_hooked and not patterns[known]
            patterns[known] |= read.is_hooked
            return is_news
        if len(self._guesses) > _MOST_GUESSES:
            self._guesses.clear()
        for pattern in sorted(fitting, key=lambda it: len(it.before + it.after)):
            earlier = self._guesses.setdefault(pattern, sample)
            is_whole = not pattern.before and not pattern.after
            # A string that two samples share, such as their class, does not name their files.
            names_both = string_in(pattern.column, dataset, earlier.number) != string_in(
                pattern.column, dataset, sample.number
            )
            if (is_whole or names_both) and len(patterns) < _MOST_READS:
                patterns[pattern] = read.is_hooked
                self._unexplained.pop(earlier, None)
                return True
        self._unexplained.setdefault(sample, []).append(read)
        return False

    def store(self) -> None:
        """Ends a batch. Only then can a sample's own files be told from those that serve many."""
        unexplained, self._unexplained = self._unexplained, {}
        if not unexplained:
            return
        still_open = open_files()
        readers = Counter(path for reads in unexplained.values() for path in {it.path for it in reads})
        for sample, reads in unexplained.items():
            stored = self._stored(sample)
            # Closing a file that the script has open would release its locks.
            parts = [it for it in reads if it.length and it.path in still_open]
            own = [it for it in reads if readers[it.path] == 1 and os.path.abspath(it.path) not in still_open]
            # The kernel gives a descriptor's file another name than the script did.
            whole = [Read(it.path, it.is_hooked) for it in (*stored, *own) if it in own or not it.length]
            hooked = {it.path: it for it in whole if it.is_hooked}
            by_name = {os.path.basename(it.path): it for it in reversed(whole)}
            for path in hooked:
                by_name.pop(os.path.basename(path), None)
            kept = [*hooked.values(), *by_name.values(), *(it for it in stored if it.length), *parts]
            if {*(kept := list(dict.fromkeys(kept))[:_MOST_READS])} != {*stored}:
                self._write(sample, kept)

    def _table(self, sample: Sample) -> str:
        """It has a slot for each sample, with the end and the length of its line in the log."""
        return os.path.join(run.folder, "-".join([self._name, "table", *map(str, sample.route)]))

    def _write(self, sample: Sample, reads: list[Read]) -> None:
        line, log = json.dumps(reads) + "\n", SharedLog(self._name)
        if sample.number < _MOST_SAMPLES and log.size() < _MOST_LOG_BYTES and (end := log.append(line)):
            with open(os.open(self._table(sample), os.O_WRONLY | os.O_CREAT, 0o600), "wb", buffering=0) as table:
                os.pwrite(table.fileno(), (end << 32 | len(line)).to_bytes(_SLOT, "little"), sample.number * _SLOT)

    def _stored(self, sample: Sample) -> list[Read]:
        slot = _bytes_at(self._table(sample), min(sample.number, _MOST_SAMPLES) * _SLOT, _SLOT)
        end, length = divmod(int.from_bytes(slot, "little"), 1 << 32)
        line = _bytes_at(os.path.join(run.folder, self._name), end - length, length) if length else b""
        return [Read(*it) for it in json.loads(line)] if line.endswith(b"]\n") else []


def _bytes_at(path: str, offset: int, length: int) -> bytes:
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except FileNotFoundError:
        return b""
    try:
        return os.pread(descriptor, length, offset)
    finally:
        os.close(descriptor)
