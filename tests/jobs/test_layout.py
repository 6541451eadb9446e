"""The wings don't use each other, and the modules of the jobs wing import each other in one direction."""

import graphlib
import re

import pytest
from support import ROOT

CRATES = ROOT / "crates"
WINGS = ("input", "jobs", "cuda", "common")
SOURCES = [*CRATES.glob("jobs/*/src"), CRATES / "common/host/src", CRATES / "cli/src"]


def test_a_wing_uses_only_itself_and_common():
    manifests = {path: path.read_text() for wing in WINGS for path in CRATES.glob(f"{wing}/*/Cargo.toml")}
    wings = {re.search(r'name = "(.+)"', text)[1]: path.parts[-3] for path, text in manifests.items()}
    assert set(wings.values()) == set(WINGS)
    for path, text in manifests.items():
        assert {wings[name] for name in re.findall(r"^stoker[\w-]+", text, re.MULTILINE)} <= {path.parts[-3], "common"}


def imports(module, text):
    """The paths within its crate that a module names, outside its comments and tests."""
    text = re.sub(r"//.*", "", text.partition("#[cfg(test)]\nmod ")[0])
    for start, middle, group in re.findall(r"\b(crate::|(?:super::)+)([\w:]*)(?:\{([^}]*)\})?", text):
        base = () if start == "crate::" else module[: -start.count("super")]
        for last in group.split(","):
            yield (*base, *(middle + last.strip()).split("::"))


@pytest.mark.parametrize("source", SOURCES, ids=lambda source: source.parent.name)
def test_sibling_modules_have_no_cycle(source):
    """A module counts as one with its submodules, which may use what it defines."""
    files = {path.relative_to(source).with_suffix("").parts: path for path in source.rglob("*.rs")}
    files = {name[:-1] if name[-1] in ("mod", "lib", "main") else name: path for name, path in files.items()}
    uses = {}
    for module, path in files.items():
        for used in imports(module, path.read_text()):
            depth = next((at + 1 for at, (one, other) in enumerate(zip(module, used, strict=False)) if one != other), 0)
            if depth and used[:depth] in files:
                uses.setdefault(module[:depth], set()).add(used[:depth])
    graphlib.TopologicalSorter(uses).prepare()
