import ast
import doctest
import graphlib
import importlib
import re
import subprocess
import sys
from pathlib import Path

import pytest

import bayesreg as br

ROOT = Path(__file__).parents[1]
LAYERS = [
    "data",
    "runtime",
    "model",
    "program",
    "curvature",
    "optimize",
    "posterior",
    "io",
    "results",
    "inference",
    "assess",
    "pruning",
    "smoothers",
    "presets",
    "selection",
    "timeseries",
    "location",
    "datasets",
    "plots",
    "choices",
    "estimator",
    "cli",
]


def test_each_layer_imports_only_from_those_above_it():
    for file in (ROOT / "bayesreg").glob("*/**/*.py"):
        layer = file.relative_to(ROOT).parts[1]
        for node in ast.walk(ast.parse(file.read_text())):
            modules = [node.module] if isinstance(node, ast.ImportFrom) else []
            modules += [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            for module in modules:
                if module.startswith("bayesreg."):
                    assert LAYERS.index(module.split(".")[1]) <= LAYERS.index(layer), (
                        f"{file} imports {module}"
                    )


def test_no_modules_import_each_other_in_a_cycle():
    files = {
        ".".join(file.relative_to(ROOT).with_suffix("").parts): file for file in ROOT.glob("bayesreg/**/*.py")
    }

    def imported(node):
        if isinstance(node, ast.ImportFrom):
            yield from files.keys() & {node.module, *(f"{node.module}.{alias.name}" for alias in node.names)}
        else:
            for child in ast.iter_child_nodes(node):
                yield from imported(child)

    graph = {name: set(imported(ast.parse(file.read_text()))) for name, file in files.items()}
    order = list(graphlib.TopologicalSorter(graph).static_order())
    assert order.index("bayesreg.inference.loop") < order.index("bayesreg.inference.fitting")


def test_importing_changes_no_setting_and_loads_nothing_slow():
    script = """
import sys, jax
before = dict(jax.config.values)
import bayesreg
bayesreg.fit, bayesreg.plots, bayesreg.timeseries, bayesreg.assess
assert {name: jax.config.values[name] for name in before} == before
assert not jax.live_arrays()
assert not {"matplotlib", "arviz_base", "arviz_stats", "sklearn"} & set(sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=ROOT).returncode == 0


def test_numpyro_stays_whole_if_arviz_is_imported_first():
    script = "import arviz_stats, bayesreg, numpyro; bayesreg.fit; numpyro.distributions.distribution.Unit"
    assert subprocess.run([sys.executable, "-c", script], cwd=ROOT).returncode == 0


def test_shipped_data():
    assert br.datasets.motorcycle()[0]["times"].nunique() == 94
    assert br.datasets.concrete()[0].shape == (1030, 8)
    assert (br.datasets.sunspots().idxmax(), br.datasets.sunspots().max()) == (1957, 190.2)


@pytest.mark.parametrize("page", ["README.md", *sorted(f"docs/{p.name}" for p in ROOT.glob("docs/*.md"))])
def test_examples_in_the_manual_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = (ROOT / page).read_text()
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), {})
    for link in re.findall(r"\]\(([^)#:]+)[)#]", text):
        assert (ROOT / page).parent.joinpath(link).exists()


@pytest.mark.parametrize(
    "module",
    [
        "bayesreg.inference.fitting",
        "bayesreg.model.model",
        "bayesreg.timeseries.narx",
        "bayesreg.timeseries.lag_selection",
    ],
)
def test_examples_in_docstrings_run(module):
    result = doctest.testmod(importlib.import_module(module))
    assert result.attempted and not result.failed


def test_the_demo_prints_the_table_and_saves_the_figure(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec((ROOT / "examples" / "demo.py").read_text(), {})
    assert "elpd_loo" in capsys.readouterr().out
    assert (tmp_path / "demo.png").stat().st_size > 10_000


@pytest.mark.parametrize("first", ["priors", "optimizers", "timeseries"])
def test_every_public_name_loads_whichever_comes_first(first):
    script = f"import bayesreg; bayesreg.{first}; from bayesreg import *"
    assert subprocess.run([sys.executable, "-c", script], cwd=ROOT).returncode == 0
