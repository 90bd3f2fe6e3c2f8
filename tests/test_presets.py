import numpy as np
import pytest
from problems import sine

import bayesreg as br
from bayesreg.presets import BRNN, TrainBR, report


@pytest.mark.parametrize("method", [TrainBR(6), BRNN(6, change=1e-7)])
def test_the_end_is_a_fixed_point_of_the_published_updates(method):
    X, y = sine(120)
    fit = br.fit(X, y, method=method)
    found, layers = report(fit), fit.layers
    x, target = (2 * (v - v.min()) / np.ptp(v) - 1 for v in (np.ravel(X), y))
    hidden = np.tanh(np.outer(x, layers["layer1"]) + layers["bias1"])
    errors = target - hidden @ layers["output"][0] - layers.get("intercept", 0)
    slopes = (1 - hidden**2) * layers["output"]
    J = np.column_stack([slopes * x[:, None], slopes, hidden, np.ones(120)])[:, : found["weights"]]
    assert found["weights"] == 18 + isinstance(method, TrainBR)
    np.testing.assert_allclose([found["E_D"], found["E_W"]], [errors @ errors, fit.weights @ fit.weights])
    hessian = 2 * found["beta"] * J.T @ J + 2 * found["alpha"] * np.eye(found["weights"])
    gamma = found["weights"] - 2 * found["alpha"] * np.trace(np.linalg.inv(hessian))
    updates = [gamma, gamma / (2 * found["E_W"]), (120 - gamma) / (2 * found["E_D"])]
    np.testing.assert_allclose(found[["gamma", "alpha", "beta"]].astype(float), updates, rtol=1e-3)
    np.testing.assert_allclose(found["beta"] * J.T @ errors, found["alpha"] * fit.weights, atol=1e-2)
    assert fit.predict(X).noise_std[0] == pytest.approx(np.ptp(y) / 2 / np.sqrt(2 * found["beta"]), rel=0.015)


@pytest.mark.parametrize(
    ("method", "reason"),
    [
        (TrainBR(4, epochs=3), "reached the most epochs, 3"),
        (TrainBR(4, goal=0.05), "met the performance goal"),
        (TrainBR(4, min_grad=0.1), "reached the minimum gradient"),
        (TrainBR(2, epochs=10_000), "reached the maximum mu"),
        (BRNN(4), "F changed by less than 0.001"),
    ],
)
def test_each_stopping_rule(method, reason):
    assert br.fit(*sine(120), method=method).stop_reason.startswith(reason)


def test_exact_and_constant_data_and_series():
    x = np.linspace(-1, 1, 30)
    assert br.fit(x, x, method=BRNN()).stop_reason.startswith("E_D fell below 0.01")
    np.testing.assert_allclose(br.fit(x, np.full(30, 3.0), method=TrainBR(2)).predict(x).mean, 3, atol=1e-6)
    narx = br.timeseries.NARX(2, 1).fit(*br.datasets.stepped_system(300, 0.01), TrainBR(epochs=60))
    assert report(narx.regression)["weights"] == 61 and narx.score()["arv"]["free run"] < 0.02
