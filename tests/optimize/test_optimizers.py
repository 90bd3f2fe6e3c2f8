import jax
import jax.numpy as jnp
import numpy as np
import pytest
from problems import linear, rms, sine
from sklearn.linear_model import Lasso, Ridge

import bayesreg as br
from bayesreg.inference.refitting import problem_of

O = br.optimizers  # noqa: E741
FORMULAS = ["polak-ribiere", "fletcher-reeves", "hestenes-stiefel"]
BATCH = [O.Newton(), O.GaussNewton(), O.BFGS(), O.LBFGS(), *map(O.ConjugateGradient, FORMULAS)]
LINE = br.Model(br.Linear(intercept=False), br.priors.Gaussian("all"))


def fit_raw(X, y, model, *options, **more):
    return br.fit(X, y, model, br.Regularized(*options, **more), standardize=False)


@pytest.mark.parametrize(
    "optimizer", [*BATCH, O.SteepestDescent(), O.SteepestDescent(0.1), O.StochasticGradient(batch=4, delay=5)]
)
def test_every_optimizer_finds_ridge_and_lasso_and_leaves_a_history(optimizer):
    X, y = linear(40, 5)
    close = 0.02 if isinstance(optimizer, O.StochasticGradient) else 1e-6
    fit = fit_raw(X, y, br.Model(br.Linear()), 0.1, optimizer=optimizer, max_steps=500)
    ridge = Ridge(4.0).fit(X, y)
    np.testing.assert_allclose(fit.weights, [*ridge.coef_, ridge.intercept_], atol=close)
    assert fit.history["cost"].iloc[-1] < fit.history["cost"].iloc[0] / 2
    assert fit.converged != isinstance(optimizer, O.StochasticGradient)
    sparse = fit_raw(X, y, br.Model(br.Linear(), br.priors.Laplace()), 0.6, optimizer=optimizer, max_steps=50)
    lasso = Lasso(0.3, tol=1e-12).fit(X, y)
    np.testing.assert_allclose(sparse.weights[:-1], lasso.coef_, atol=1e-7)
    assert (lasso.coef_ == 0).any() and ((sparse.weights[:-1] == 0) == (lasso.coef_ == 0)).all()


@pytest.mark.parametrize("optimizer", BATCH)
def test_every_batch_optimizer_reaches_the_same_minimum_of_a_network(optimizer, rng):
    X, y = sine()
    best = br.fit(X, y, br.Model(br.MLP(3)), br.Regularized(1e-3))
    start = best.weights + 0.05 * rng.normal(size=10)
    fit = br.fit(X, y, best.model, br.Regularized(1e-3, optimizer=optimizer, init=start, max_steps=5000))
    assert fit.converged
    assert fit.history["cost"].iloc[-1] == pytest.approx(best.history["cost"].iloc[-1], rel=1e-4)
    assert rms(fit.predict(X).mean - best.predict(X).mean) < 2e-3


def quadratic(condition, size):
    """A design whose Hessian has this condition number, and targets that it fits exactly."""
    X = np.diag(np.sqrt(np.linspace(1, condition, size)))
    return X, np.ones(size)


@pytest.mark.parametrize("formula", FORMULAS)
def test_conjugate_gradients_finish_a_quadratic_in_as_many_steps_as_weights(formula):
    costs = fit_raw(*quadratic(20, 6), LINE, 0, optimizer=O.ConjugateGradient(formula)).history["cost"]
    assert costs[5] > 1e-5 and costs[6] < 1e-15


def test_the_three_formulas_differ_as_defined_off_a_quadratic():
    before, direction, gradient = np.array([[2.0, 0.0], [-2.0, -1.0], [0.5, 1.0]])
    for formula, factor in zip(FORMULAS, [0.25 / 4, 1.25 / 4, 0.25 / 2], strict=True):
        found = O.ConjugateGradient(formula)._direction(None, None, gradient, (before, direction))
        np.testing.assert_allclose(found, factor * direction - gradient)


def test_gouttes_bounds_at_a_condition_number_of_350():
    steps, root = np.arange(301), np.sqrt(350)
    steepest, conjugate = (349 / 351) ** (2 * steps), 4 * ((root - 1) / (root + 1)) ** (2 * steps)
    assert (1 - steepest[10], 1 - conjugate[10]) == pytest.approx((0.10, 0.53), abs=0.01)
    assert (np.argmax(steepest < 0.05), np.argmax(conjugate < 0.05)) == (263, 21)
    worst = np.diag([1, root]), np.array([1, 1 / root])  # steepest descent meets its bound from here
    costs = fit_raw(*worst, LINE, 0, optimizer=O.SteepestDescent(), max_steps=300).history["cost"]
    np.testing.assert_allclose(costs / costs[0], steepest, rtol=1e-6)
    costs = fit_raw(*quadratic(350, 60), LINE, 0, optimizer=O.ConjugateGradient(), max_steps=30).history[
        "cost"
    ]
    assert (costs / costs[0] <= conjugate[:31]).all()


def test_a_rate_that_is_too_large_is_an_error():
    with pytest.raises(ValueError, match=r"diverged.*smaller rate"):
        fit_raw(*linear(), LINE, optimizer=O.SteepestDescent(5.0))
    with pytest.raises(ValueError, match="decay"):
        O.StochasticGradient(decay=0.5)


@pytest.mark.parametrize("option", [{"jitter": 0.5}, {"slope_penalty": 0.25}])
def test_jitter_and_the_slope_penalty_are_ridge_for_a_linear_model(option):
    X, y = linear()
    fit, ridge = (
        fit_raw(X, y, br.Model(br.Linear()), **given)
        for given in ({"strength": 0, **option}, {"strength": 0.25})
    )
    np.testing.assert_allclose(fit.weights, ridge.weights, atol=1e-9)
    np.testing.assert_allclose(fit.predict(X).std, ridge.predict(X).std, rtol=1e-7)
    assert br.assess.generalization(fit) == pytest.approx(br.assess.generalization(ridge))
    noisy = fit_raw(
        X,
        y,
        br.Model(br.Linear()),
        0,
        optimizer=O.StochasticGradient(batch=4, delay=5),
        max_steps=500,
        **option,
    )
    np.testing.assert_allclose(noisy.weights, ridge.weights, atol=0.04)


def test_the_curvature_penalty_on_a_polynomial_has_its_closed_form():
    (X, y), powers = sine(), np.arange(6)
    model = br.Model(br.Function(lambda w, X: jnp.polyval(w[::-1], X[:, 0]), np.zeros(6)))
    basis, bends = X**powers, powers * (powers - 1) * X ** np.maximum(powers - 2, 0)
    exact = np.linalg.solve(basis.T @ basis + 1e-3 * bends.T @ bends, basis.T @ y)
    np.testing.assert_allclose(fit_raw(X, y, model, 0, curvature_penalty=1e-3).weights, exact, atol=1e-7)


def test_a_networks_cost_and_its_derivatives_equal_brute_force(rng, float64):
    X, y = rng.normal(size=(12, 2)), rng.normal(size=(12, 2))
    method = br.Regularized(0.01, jitter=0.02, slope_penalty=0.1, curvature_penalty=0.2)
    fit = br.fit(X, y, br.Model(br.MLP(3)), method, standardize=False)
    cost, w = method.cost(problem_of(fit)), rng.normal(size=fit.layout.size)
    nodes, shares = np.polynomial.hermite_e.hermegauss(5)

    def brute(w):
        def f(x):
            return fit.layout(w, x[None])[:, 0]

        grid = [
            (0.02 * np.array([a, b]), p * q / (2 * np.pi))
            for a, p in zip(nodes, shares, strict=True)
            for b, q in zip(nodes, shares, strict=True)
        ]
        error = sum(share * jnp.sum((fit.layout(w, X + shift).T - y) ** 2) for shift, share in grid)
        rough = 0.1 * jnp.sum(jax.vmap(jax.jacfwd(f))(X) ** 2) + 0.2 * jnp.sum(
            jax.vmap(jax.hessian(f))(X) ** 2
        )
        return (error + rough) / y.size + 0.01 * jnp.sum(w[:-2] ** 2)

    value, gradient = cost.smooth(w)
    assert value == pytest.approx(float(brute(w)), rel=1e-6)
    np.testing.assert_allclose(gradient, jax.jit(jax.grad(brute))(w), atol=1e-5)
    np.testing.assert_allclose(
        -cost.expand(cost.at(w)).descent + cost.penalty.ridge * w, gradient, atol=1e-10
    )
    differences = [(cost.smooth(w + h)[1] - cost.smooth(w - h)[1]) / 2e-5 for h in 1e-5 * np.eye(len(w))]
    np.testing.assert_allclose(cost.curvature(w, exact=True), differences, atol=1e-6)


def test_hagans_fifty_steps_are_loosely_a_weight_decay_of_one():
    X, y = np.array([[1.0, 1.0]] * 3 + [[-1.0, 1.0]]), np.array([1.0, 1.0, 1.0, -1.0])
    stopping = br.EarlyStopping(validation=(X, y))
    fit = fit_raw(X, y, LINE, 0, optimizer=O.SteepestDescent(0.01), max_steps=50, early_stopping=stopping)
    np.testing.assert_allclose(fit.weights, [0.5885, 0.1935], atol=1e-4)
    assert fit.strength["all"] == pytest.approx(1.0)


def test_early_stopping_restores_the_best_weights_and_beats_running_on():
    X, y = sine(40, 0.4)
    model, grid = br.Model(br.MLP(20)), np.linspace(-0.9, 0.9, 50)
    stopped, overfitted = (
        br.fit(X, y, model, br.Regularized(0, early_stopping=s)) for s in (br.EarlyStopping(0.25), None)
    )
    errors, rows = stopped.history["validation_error"], stopped.held_out
    assert len(rows) == 10 and errors.idxmin() == len(errors) - 51
    assert rms(stopped.predict(X[rows]).mean - y[rows]) ** 2 == pytest.approx(errors.min() * y.var())
    assert f"step {errors.idxmin()}" in stopped.stop_reason and "xi =" in stopped.stop_reason
    misses = [rms(fit.predict(grid).mean - np.sin(np.pi * grid)) for fit in (stopped, overfitted)]
    assert misses[0] < 0.3 < misses[1]
    assert np.isfinite(br.compare({"stopped": stopped, "evidence": br.fit(X, y, model)})["elpd_loo"]).all()
    assert len(br.plots.history(stopped).axes) == 3


def test_the_equivalent_strength_gives_ridge_the_same_training_error():
    X, y = linear(40, 8)
    X *= np.geomspace(0.1, 3, 8)
    stopped = fit_raw(X, y, LINE, 0, max_steps=2, early_stopping=br.EarlyStopping(validation=(X, y)))
    ridge = fit_raw(X, y, LINE, stopped.strength)
    assert rms(ridge.predict(X).mean - y) == pytest.approx(rms(stopped.predict(X).mean - y))


def test_a_penalty_picks_the_lower_of_two_frequencies_that_fit_exactly():
    x = np.linspace(0, 2, 10)

    def wave(a, X):
        return jnp.sin(a * np.pi * X[:, 0])

    def ends(strength):
        return [
            fit_raw(x, np.sin(np.pi * x), br.Model(br.Function(wave, a)), strength) for a in (1.05, 10.05)
        ]

    assert [float(fit.weights) for fit in ends(0)] == pytest.approx([1, 10])
    assert min(ends(0.01), key=lambda fit: fit.history["cost"].iloc[-1]).weights == pytest.approx(1, abs=0.01)


def test_a_function_does_not_leap_onto_a_plateau_or_crawl_along_a_valley():
    def saturation(b, X):
        return b[0] * (1 - jnp.exp(-b[1] * X[:, 0]))

    def thermistor(b, X):
        return b[0] * jnp.exp(b[1] / (X[:, 0] + b[2]))

    for function, x, truth, start in [
        (saturation, np.arange(1.0, 9), [200, 0.5], [1.0, 1.0]),
        (thermistor, np.arange(50.0, 130, 5), [0.006, 6000, 350], [2.0, 4e5, 2.5e4]),
    ]:
        with jax.enable_x64(True):
            y = np.asarray(function(truth, x[:, None]))
        np.testing.assert_allclose(
            fit_raw(x, y, br.Model(br.Function(function, start)), 0).weights, truth, rtol=1e-6
        )


def test_options_that_need_squared_errors_refuse_other_noise():
    with pytest.raises(ValueError, match=r"noise\.Gaussian"):
        fit_raw(*linear(), br.Model(noise=br.noise.StudentT()), jitter=0.1)
    with pytest.raises(ValueError, match="Laplace"):
        fit_raw(*linear(), br.Model(prior=br.priors.Laplace()), early_stopping=br.EarlyStopping())
