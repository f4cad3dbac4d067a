"""Rules about the source as a whole."""

import ast
import re
import sys
import tomllib
from collections import Counter
from importlib.metadata import packages_distributions
from pathlib import Path

ROOT = Path(__file__).parents[1]
TREES = [ast.parse(path.read_text()) for path in (ROOT / "workflow_engine").rglob("*.py")]


def test_no_public_class_name_has_two_meanings():
    classes = (node for tree in TREES for node in tree.body if isinstance(node, ast.ClassDef))
    counts = Counter(node.name for node in classes if not node.name.startswith("_"))
    assert [name for name, count in counts.items() if count > 1] == []


def test_whatever_is_imported_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    needs = [*project["dependencies"], *project["optional-dependencies"]["local"]]
    declared = {normalised(re.match(r"[\w.-]+", need)[0]) for need in needs}
    imported = set()
    for node in (node for tree in TREES for node in ast.walk(tree)):
        if isinstance(node, ast.Import):
            imported |= {alias.name.partition(".")[0] for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            imported.add(node.module.partition(".")[0])
    owners = packages_distributions()
    assert {
        module
        for module in imported - sys.stdlib_module_names - {"workflow_engine"}
        if declared.isdisjoint(map(normalised, owners.get(module, [module])))
    } == set()


def normalised(name):
    return name.lower().replace("_", "-")
