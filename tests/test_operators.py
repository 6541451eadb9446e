"""The agent's declarations agree with the docs and with the extension. Run this file to rewrite the docs' table."""

import re

from stoker import _native
from stoker._agent import libraries
from stoker._agent.libraries.declaration import in_order
from stoker._agent.libraries.pure_call import PURE_CALLS
from support import ROOT

COVERAGE = ROOT / "docs" / "coverage.md"
TABLE = re.compile(r"^\| Operator \|.*?\n\n", re.MULTILINE | re.DOTALL)
CALLS = re.compile(r"^\| Call \|.*?\n\n", re.MULTILINE | re.DOTALL)


def operators():
    for folder in libraries.FOLDERS.values():
        libraries.load(folder)
    return in_order()


def table():
    rows = [f"| {it.name} | {it.takes}s | {it.covers} | {it.refuses} |" for it in operators()]
    return "\n".join(["| Operator | On | Native | Left to Python |", "|---|---|---|---|", *rows, "\n"])


def table_of_calls():
    operators()
    rows = [
        f"| {it.name} | {it.covers} | {it.refuses} |"
        for _, it in sorted(PURE_CALLS.items(), key=lambda it: it[0].lower())
    ]
    return "\n".join(["| Call | Remembered | Left to the library |", "|---|---|---|", *rows, "\n"])


def test_the_table_in_the_docs_is_current():
    assert TABLE.findall(COVERAGE.read_text()) == [table()], "run `python tests/test_operators.py`"
    assert CALLS.findall(COVERAGE.read_text()) == [table_of_calls()], "run `python tests/test_operators.py`"


def test_each_native_operator_is_declared():
    declared = {name for operator in operators() for name in operator.native}
    # `Engine.pixels` adds this one itself.
    assert declared == set(_native.OPERATORS) - {"pillow_pixels"}


if __name__ == "__main__":
    COVERAGE.write_text(CALLS.sub(lambda _: table_of_calls(), TABLE.sub(lambda _: table(), COVERAGE.read_text())))
