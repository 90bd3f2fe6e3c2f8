"""When sampling stops, how it mends faults, and how it resumes."""

import shutil
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from problems import sine

import bayesreg as br
from bayesreg.inference.sampling import programs, sampler
from bayesreg.inference.sampling.checkpoint import Checkpoint
from bayesreg.posterior.diagnostics import r_hat_and_ess

TESTS = Path(__file__).parents[2]
X, y = sine(40, 0.3)
MODEL = br.Model(br.MLP(6), noise=br.noise.StudentT())
SHORT = br.HMC(warmup=60, draws=150)


def weights(fit):
    return fit.draws().variables["weights"]


def test_with_no_draw_count_sampling_stops_once_new_rows_agree():
    fit = br.fit(X, y, MODEL, br.HMC())
    r_hat, ess = r_hat_and_ess(fit.function_draws(np.linspace(-1, 1, 30)))
    assert fit.converged and "agree" in fit.stop_reason
    assert np.median(r_hat) <= 1.01 and r_hat.max() <= 1.05 and ess.min() >= 100
    assert weights(fit).shape[1] < 2500


def test_a_run_that_does_not_pass_warns():
    with pytest.warns(br.ConvergenceWarning, match="time budget"):
        fit = br.fit(X, y, MODEL, br.HMC(), time_budget=1e-3)
    assert not fit.converged


def test_a_long_run_keeps_evenly_spaced_draws(monkeypatch):
    monkeypatch.setattr(sampler, "_MOST_KEPT", 400)
    monkeypatch.setattr(
        "bayesreg.posterior.diagnostics.Diagnostics.pass_clearly", lambda d: d.transitions > 2000
    )
    thinned = br.fit(X, y, MODEL, replace(SHORT, draws=None))
    whole = br.fit(X, y, MODEL, replace(SHORT, draws=thinned.diagnostics.transitions // 4))
    assert "One draw in 8 is kept." in thinned.notes
    np.testing.assert_array_equal(weights(thinned), weights(whole)[:, ::8])


def frequency(x, y=None):
    rate = numpyro.sample("rate", dist.Normal(0, 20))
    numpyro.sample("y", dist.Normal(numpyro.deterministic("f", jnp.sin(rate * x)), 0.1), obs=y)


@pytest.mark.parametrize("bad_starts", [1, 3])
def test_a_badly_started_chain_is_restarted_unless_most_are(bad_starts, monkeypatch):
    x, start = np.linspace(-3, 3, 50), programs.from_random_points
    chosen = np.array([[2.0]] * (4 - bad_starts) + [[4.6]] * bad_starts)
    monkeypatch.setattr(programs, "from_random_points", lambda *given: replace(start(*given), starts=chosen))
    fit = br.fit(x, np.sin(2 * x), frequency, br.NUTS(draws=400))
    if bad_starts == 1:
        assert fit.converged and "restarted stuck chain 3" in fit.summary()
        np.testing.assert_allclose(fit.predict(x).mean, np.sin(2 * x), atol=0.01)
    else:
        assert not fit.converged and fit.diagnostics.stuck_chains == (1, 2, 3)


def test_divergences_are_met_by_tuning_again():
    fit = br.fit(X, y, MODEL, br.HMC(warmup=100, draws=400, target_accept=0.2))
    assert "tuned again" in " ".join(fit.diagnostics.interventions)
    assert fit.diagnostics.divergences <= 0.02 * fit.diagnostics.transitions
    assert weights(fit).shape[:2] == (4, 400)


@pytest.mark.parametrize("saves", [1, 3, 6, 7])
def test_an_interrupted_run_resumes_to_the_same_draws(saves, tmp_path, monkeypatch):
    method, save, count = replace(SHORT, checkpoint=tmp_path / "run"), Checkpoint.save, iter(range(1, 999))

    def interrupted(self, state):
        save(self, state)
        if next(count) == saves:
            raise KeyboardInterrupt

    monkeypatch.setattr(Checkpoint, "save", interrupted)
    with pytest.raises(KeyboardInterrupt):
        br.fit(X, y, MODEL, method)
    np.testing.assert_array_equal(weights(br.fit(X, y, MODEL, method)), weights(br.fit(X, y, MODEL, SHORT)))


def test_a_killed_run_keeps_its_draws_and_can_be_extended(tmp_path, monkeypatch):
    script = (
        "from inference.sampling.test_sampling_course import *\n"
        f"br.fit(X, y, MODEL, replace(SHORT, draws=10**7, checkpoint={str(tmp_path)!r}))"
    )
    with subprocess.Popen([sys.executable, "-c", script], cwd=TESTS) as process:
        while process.poll() is None and len(list(tmp_path.glob("*block*"))) < 6:
            time.sleep(0.05)
        process.kill()
    longer = replace(SHORT, draws=2000)
    expected = weights(br.fit(X, y, MODEL, longer))
    with monkeypatch.context() as patch:
        patch.setattr(Checkpoint, "save", lambda *_: pytest.fail("saved draws were drawn again"))
        kept = br.fit(X, y, MODEL, replace(SHORT, checkpoint=tmp_path))
    np.testing.assert_array_equal(weights(kept), expected[:, :150])
    np.testing.assert_array_equal(
        weights(br.fit(X, y, MODEL, replace(longer, checkpoint=tmp_path))), expected
    )


def test_a_checkpoint_of_another_run_is_refused_and_left_alone(tmp_path):
    method = replace(SHORT, checkpoint=tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    br.fit(X, y, MODEL, method)
    before = {file.name: file.read_bytes() for file in tmp_path.iterdir()}
    for what, call in {
        "data": lambda: br.fit(X, y**3, MODEL, method),
        "seed": lambda: br.fit(X, y, MODEL, method, seed=1),
        "model": lambda: br.fit(X, y, replace(MODEL, prior=br.priors.Gaussian(firmness=0.5)), method),
        "sampler": lambda: br.fit(X, y, MODEL, replace(method, chains=2)),
    }.items():
        with pytest.raises(ValueError, match=f"another run: the {what}"):
            call()
    assert "notes.txt" in before
    assert before == {file.name: file.read_bytes() for file in tmp_path.iterdir()}
    block = next(tmp_path.glob("*block*"))
    block.write_bytes(block.read_bytes()[:200])
    with pytest.raises(ValueError, match=f"{block.name} is missing or damaged"):
        br.fit(X, y, MODEL, method)


@pytest.mark.parametrize("version", [1, 2])
def test_a_checkpoint_of_every_format_resumes(version, tmp_path):
    folder = shutil.copytree(TESTS / "saved" / f"checkpoint-{version}", tmp_path / "run")
    saved = np.hstack([np.load(file)["sites/weights"] for file in sorted(folder.glob("*block*"))])
    method = br.HMC(chains=2, warmup=20, draws=30, checkpoint=folder)
    resumed = weights(
        br.fit([1, 2, 3, 4, 5], [1, 3, 2, 5, 4], br.Model(br.MLP(2), noise=MODEL.noise), method)
    )
    assert (saved.shape[1], resumed.shape[1]) == (10, 30)
    np.testing.assert_array_equal(resumed[:, :10], saved)
