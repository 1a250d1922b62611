"""What a reader sees of a chapter can be pasted into a notebook of their own, and runs."""

import ast
import warnings

import pymc as pm
import pytensor
import pytest
from marks import thorough_but

import shrinkage as sk
from shrinkage import diagnostics
from shrinkage_book.pages import sources
from shrinkage_book.runner import execution

HIDING_TAGS = {"hide-input", "remove-input", "hide-cell", "remove-cell"}
INTERNAL_ATTRIBUTES = {"spec", "flat"}

CHAPTERS = sources.chapters().values()


def imported(node):
    if isinstance(node, ast.ImportFrom):
        return [node.module]
    return [alias.name for alias in node.names] if isinstance(node, ast.Import) else []


def internal(module):
    return module.startswith(("shrinkage.", "shrinkage_book"))


def in_view(path):
    """Give the quick parameters, the public imports, the visible cells and the solutions."""
    notebook = execution.read(path)
    parameters, imports, *cells = execution.code_cells(notebook)
    quick = notebook.metadata.get("shrinkage", {}).get("quick", {})
    public = [
        ast.unparse(node)
        for node in ast.parse(imports.source).body
        if (modules := imported(node)) and not any(map(internal, modules))
    ]
    tagged = [(cell.source, set(cell.metadata.get("tags", ()))) for cell in cells]
    visible = [source for source, tags in tagged if "solution" in tags or not tags & HIDING_TAGS]
    assert visible, "a chapter shows its code"
    return [parameters.source, *(f"{k} = {v!r}" for k, v in quick.items()), *public, *visible]


@pytest.mark.parametrize("path", CHAPTERS, ids=lambda path: path.stem)
def test_visible_cells_use_public_names(path):
    for node in ast.walk(ast.parse("\n".join(in_view(path)))):
        assert not any(map(internal, imported(node))), ast.unparse(node)
        if isinstance(node, ast.Attribute):
            assert node.attr not in INTERNAL_ATTRIBUTES, ast.unparse(node)
            assert not node.attr.startswith("_"), ast.unparse(node)
            assert ast.unparse(node.value) != "sk" or node.attr in sk.__all__, ast.unparse(node)


@pytest.fixture
def brief_sampling(monkeypatch):
    """Cut every sampler short, and spare PyMC its compiler. `make book` runs them in full."""
    monkeypatch.setattr(diagnostics, "MOST_R_HAT", float("inf"))
    monkeypatch.setattr(diagnostics, "LEAST_ESS", 0)
    sample, approximate = pm.sample, pm.fit

    def briefly(*_, model=None, **__):
        step = pm.NUTS(model=model, max_treedepth=1, early_max_treedepth=1)
        options = {"chains": 2, "cores": 1, "random_seed": 1, "progressbar": False}
        return sample(10, tune=0, step=step, model=model, **options)

    monkeypatch.setattr(pm, "sample", briefly)
    monkeypatch.setattr(pm, "fit", lambda _, **options: approximate(10, **options))
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        yield


@pytest.mark.usefixtures("brief_sampling")
@pytest.mark.parametrize("path", thorough_but([0], CHAPTERS), ids=lambda p: p.stem)
def test_visible_cells_run_on_their_own(path):
    namespace = {}
    with warnings.catch_warnings(action="ignore"):  # such short runs fail their checks
        for cell in in_view(path):
            exec(compile(cell, f"{path.name}: {cell.splitlines()[0]}", "exec"), namespace)
