"""What the user asks for is kept, refused or reported; the process is left as it was found."""

import threading

import numpy as np
import pytest
import threadpoolctl
from problems import SHORT_HMC, linear, rms, sine

import bayesreg as br
from bayesreg.choices import model_named
from bayesreg.inference import forms
from bayesreg.runtime import threads


def test_draws_piled_on_a_lower_bound_are_reported():
    X, y = linear()
    for low, is_reported in [(100, True), (1e-4, False)]:
        model = br.Model(br.Linear(), br.priors.Gaussian(hyperprior=br.priors.NonInformative(low=low)))
        assert ("at a bound" in br.fit(X, y, model, SHORT_HMC).stop_reason) == is_reported


def test_naming_a_part_keeps_its_options():
    prior, noise = br.priors.Laplace("all", 3.0, 7.0, 0.5), br.noise.StudentT(std=0.2, df=4)
    model = br.Model(br.MLP(3, "silu", intercept=False), prior, noise)
    fit = br.BayesianRegressor(model, prior="gaussian", noise="gaussian", hidden=0).fit(*linear()).fit_
    assert fit.model == br.Model(
        br.Linear(False), br.priors.Gaussian("all", 3.0, 7.0, 0.5), br.noise.Gaussian(0.2)
    )
    assert model_named(model, None, 1, None, None, "laplace", None, "student") == model
    for base, options, message in [
        (model, {"noise": "heteroscedastic"}, "cannot have a std"),
        (br.Model(br.Linear()), {"activation": "relu"}, "activation needs an MLP"),
        (br.Model(prior=br.priors.Gaussian(hyperprior=3.0)), {"method": "trainbr"}, "no hyperprior"),
    ]:
        with pytest.raises(ValueError, match=message):
            br.BayesianRegressor(base, **options).fit(*linear())


def test_init_takes_layers_by_name():
    (X, y), model = sine(), br.Model(br.MLP((3, 2), bypass=True))
    fit = br.fit(X, y, model)
    starts = [
        br.fit(X, y, model, br.Evidence(init=init, max_steps=1)) for init in (fit.weights, fit.layers, fit)
    ]
    assert all(np.array_equal(start.weights, starts[0].weights) for start in starts)
    with pytest.raises(ValueError, match="init must have the weights"):
        br.fit(X, y, br.Model(br.MLP((2, 3), bypass=True)), br.Evidence(init=fit))


def test_trainbrs_goal_and_gradient_are_in_ys_units():
    X, y = br.datasets.motorcycle()
    fit = br.fit(X, y, method=br.presets.TrainBR(goal=500))
    error, history = np.mean((fit.predict(X).mean - y) ** 2), fit.history["performance"]
    assert "met the performance goal" in fit.stop_reason
    assert history.iloc[-1] == pytest.approx(error) and error <= 500 < history.iloc[-2]
    first, scaled = (br.fit(X, y * unit, method=br.presets.TrainBR(epochs=40)) for unit in (1, 1e-9))
    np.testing.assert_allclose(scaled.history["gradient"][:5], 1e-18 * first.history["gradient"][:5])
    assert rms(scaled.predict(X).mean * 1e9 - y) < 25


def test_blas_gets_its_threads_back_after_fits_that_overlap():
    def counts():
        return [pool["num_threads"] for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "blas"]

    before, entered, may_leave = counts(), threading.Event(), threading.Event()

    def second():
        with threads.single_threaded_blas():
            entered.set()
            may_leave.wait()

    with threads.single_threaded_blas():
        (other := threading.Thread(target=second)).start()
        entered.wait()
    assert 1 in counts()
    may_leave.set()
    other.join()
    assert counts() == before


def test_cores_and_memory_follow_a_containers_quota(tmp_path, monkeypatch):
    (quota := tmp_path / "memory.max").write_text("300000000\n")
    monkeypatch.setattr(forms, "_MEMORY_QUOTAS", (quota, tmp_path / "absent"))
    with pytest.raises(ValueError, match=r"0\.3 GB"):
        br.fit(*sine(), br.Model(br.MLP(1000)), br.Regularized())
    quota.write_text("max\n")
    assert forms.memory_allowed() > 3e8
    monkeypatch.setattr("joblib.cpu_count", lambda: 1)
    monkeypatch.setattr(threads, "_quota", threads._quota.__wrapped__)
    assert threads.cores() == 1


def test_a_short_time_budget_bounds_the_algebra_on_a_wide_table(rng):
    X = rng.normal(size=(900, 5)) @ rng.normal(size=(5, 900)) + rng.normal(size=(900, 900))
    y = X[:, :50].sum(axis=1)
    fit = br.fit(X, y, time_budget=0.1)
    # The five factors leave the noise of the fifty columns that y sums.
    assert fit.layout.inputs == 120 and rms(fit.predict(X).mean - y) < np.sqrt(50)
    assert np.median(fit.predict(X).std) == pytest.approx(np.sqrt(50), rel=0.2)
    scaled = (X - X.mean(axis=0)) / X.std(axis=0)
    leading = np.linalg.svd(scaled, full_matrices=False)[2][:5]
    np.testing.assert_allclose(np.abs(np.diag(leading @ fit.scaling.axes[:, :5])), 1, atol=1e-6)
    network = br.fit(X, y, method=br.Evidence(), time_budget=0.1)
    assert "sketch of the rows in 128 columns" in network.summary() and len(network.history) == 1
