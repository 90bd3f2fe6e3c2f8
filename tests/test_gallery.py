import runpy
import subprocess
import sys
from pathlib import Path

import nbclient
import nbformat
import numpy as np
import pytest
from numpyro.infer.util import log_density

ROOT = Path(__file__).parents[1]
MODELS, NOTEBOOKS = sorted(ROOT.glob("models/*.py")), sorted(ROOT.glob("notebooks/*.ipynb"))


@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)
def test_each_model_runs(path, capsys):
    runpy.run_path(str(path), run_name="__main__")
    printed = capsys.readouterr().out
    assert printed and "nan" not in printed.split()


@pytest.mark.parametrize("inputs", [1, 3, 20])
def test_the_plain_numpyro_model_has_the_density_of_ours(inputs, rng, float64):
    ours, plain = (
        runpy.run_path(f"{ROOT}/models/{name}.py")["model"] for name in ("weight_decay", "plain_numpyro")
    )
    data, alphas, beta = (rng.normal(size=(15, inputs)), rng.normal(size=15)), rng.uniform(0.5, 3, 3), 2.5
    layers = {
        "layer1": rng.normal(size=(10, inputs)),
        "bias1": rng.normal(size=10),
        "output": rng.normal(size=10),
    }
    theirs = layers | {f"{name}_precision": alpha for name, alpha in zip(layers, alphas, strict=True)}
    theirs |= {"intercept": 0.3, "log_noise_precision": np.log(beta)}
    sites = {
        "weights": np.concatenate([values.ravel() for values in layers.values()]),
        "intercept": np.array([0.3]),
    }
    sites |= {"weight_precision": alphas, "noise_precision": np.array([beta])}
    # One has beta as its variable and the other its logarithm.
    expected = log_density(ours, data, {}, sites)[0] + np.log(beta)
    np.testing.assert_allclose(log_density(plain, data, {}, theirs)[0], expected, rtol=1e-12)


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_each_notebook_runs_and_was_committed_with_its_figures(path, tmp_path):
    def figures(notebook):
        outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
        return sum("image/png" in output.get("data", ()) for output in outputs)

    notebook = nbformat.read(path, as_version=4)
    committed = figures(notebook)
    nbclient.execute(notebook, cwd=tmp_path, timeout=300)
    assert figures(notebook) == committed > 0


def test_the_manual_builds_without_warnings(tmp_path):
    done = subprocess.run(
        [sys.executable, "-m", "sphinx", "-W", "-q", ROOT / "docs", tmp_path], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "trajectory_length" in (tmp_path / "api.html").read_text()
