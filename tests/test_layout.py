"""Rules of the architecture that the layer check cannot express."""

import ast
import graphlib
import re

import grimp
from fits import ROOT

SOURCE = ROOT / "bayescheck"


def nodes(path):
    return ast.walk(ast.parse(path.read_text()))


def strings(path):
    return {
        n.value for n in nodes(path) if isinstance(n, ast.Constant) and isinstance(n.value, str)
    }


def test_no_module_imports_itself_through_others():
    imports = grimp.build_graph("bayescheck", cache_dir=None)
    edges = {name: imports.find_modules_directly_imported_by(name) for name in imports.modules}
    assert len(list(graphlib.TopologicalSorter(edges).static_order())) == len(edges)


def test_an_init_file_holds_no_logic():
    logic = (ast.FunctionDef, ast.ClassDef, ast.If, ast.For)
    paths = SOURCE.rglob("__init__.py")
    assert [path for path in paths if any(isinstance(n, logic) for n in nodes(path))] == []


def test_only_the_graph_layer_knows_operations_or_holds_the_pymc_model():
    pattern = re.compile(r"\b[A-Z]\w+RV\b|pymc_model|op_name|\.owner\b|rvs_to_")
    paths = [path for path in SOURCE.rglob("*.py") if SOURCE / "graph" not in path.parents]
    assert [path for path in paths if pattern.search(path.read_text())] == []


def test_every_alarm_comes_from_the_grading_policy():
    paths = (SOURCE / "checks").rglob("*.py")
    assert [path for path in paths if strings(path) & {"warn", "fail"}] == []
