"""The agent's imports point one way."""

import ast
import graphlib

from support import ROOT

PACKAGE = ROOT / "python" / "stoker"
FILES = [*(PACKAGE / "_agent").rglob("*.py"), *(PACKAGE / "_common").rglob("*.py")]
MODULES = {path.relative_to(PACKAGE).with_suffix("").parts: path for path in FILES}


def imports_of(module):
    """All of them, also those within functions and those for type checking."""
    for node in ast.walk(ast.parse(MODULES[module].read_text())):
        if isinstance(node, ast.ImportFrom) and node.level:
            base = (*module[: -node.level], *(node.module.split(".") if node.module else ()))
            for alias in node.names:
                candidates = (*base, alias.name), (*base, alias.name, "__init__"), base, (*base, "__init__")
                yield next((it for it in candidates if it in MODULES), base or (alias.name,))


def test_no_modules_import_each_other():
    graph = {module: set(imports_of(module)) for module in MODULES}
    order = list(graphlib.TopologicalSorter(graph).static_order())
    assert order.index(("_common", "run")) < order.index(("_agent", "lazy", "fetch"))


def test_no_folders_import_each_other():
    graph = {}
    for module in MODULES:
        graph.setdefault(module[:2], set()).update({it[:2] for it in imports_of(module)} - {module[:2]})
    order = list(graphlib.TopologicalSorter(graph).static_order())
    layers = [("_agent", name) for name in ("report", "verify", "lazy", "pure", "libraries", "loader", "startup")]
    assert sorted(layers, key=order.index) == layers


def test_the_agent_needs_only_common_and_the_extension():
    """It runs under another name, in interpreters that don't have the package."""
    assert {it[0] for module in MODULES for it in imports_of(module)} == {"_agent", "_common", "_native"}
    assert {it[0] for module in MODULES if module[0] == "_common" for it in imports_of(module)} <= {
        "_common",
        "_native",
    }
    assert not [path for path in FILES if "import stoker" in path.read_text() or "from stoker" in path.read_text()]
