"""What import-linter cannot see: circles among files, and questions past the seam."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import mvexact

PACKAGE = Path(mvexact.__file__).parent
SOURCES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
}


def imported_modules(path):
    """Those inside functions and under TYPE_CHECKING too."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module in SOURCES:
            for name in node.names:
                submodule = f"{node.module}.{name.name}"
                yield submodule if submodule in SOURCES else node.module


def test_no_files_import_each_other_in_a_circle():
    graph = {name: set(imported_modules(path)) for name, path in SOURCES.items()}
    graph["mvexact.model.mdp"].remove("mvexact.io.logs")  # MDP.from_samples, when it is called
    assert "mvexact.core.chain" in graph["mvexact.core.formulas"]
    assert len(list(TopologicalSorter(graph).static_order())) == len(SOURCES)


@pytest.mark.parametrize("package", ["solvers", "simulation", "theory", "estimators"])
def test_no_formula_above_core_looks_inside_a_working_number(package):
    question = re.compile(
        r"\.(high|balls|parts|is_dense|is_refined|is_exact)\b|\bhasattr\(|numbers\.system is"
    )
    asked = [
        f"{path.name}: {line.strip()}"
        for path in (PACKAGE / package).rglob("*.py")
        for line in path.read_text(encoding="utf-8").splitlines()
        if question.search(line)
    ]
    assert not asked
