"""Rules of the layout that the import contracts cannot state."""

import ast
from pathlib import Path

import absel_verify

ROOT = Path(__file__).parent.parent


def trees(*folders):
    paths = (path for folder in folders for path in sorted(ROOT.glob(f"{folder}/**/*.py")))
    return [(str(path.relative_to(ROOT)), ast.parse(path.read_text())) for path in paths]


def importers_of(packages, *folders):
    def modules(node):
        if isinstance(node, ast.Import):
            return [alias.name for alias in node.names]
        return [node.module or ""] if isinstance(node, ast.ImportFrom) else []

    return [
        path
        for path, tree in trees(*folders)
        if any(name.split(".")[0] in packages for node in ast.walk(tree) for name in modules(node))
    ]


def test_tests_and_benchmarks_do_not_import_each_other():
    assert importers_of({"support"}, "benchmarks")
    assert importers_of({"benchmarks"}, "tests", "properties", "support") == []
    assert importers_of({"tests", "properties"}, "benchmarks", "support") == []


def test_no_module_hides_a_public_function():
    modules = {path.stem for path in (ROOT / "absel_verify").iterdir()}
    assert modules.isdisjoint(absel_verify.__all__)
