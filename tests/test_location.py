import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from hypothesis import given
from hypothesis import strategies as st
from problems import known_linear_model
from scipy import integrate, optimize, stats

import bayesreg as br
from bayesreg import location

# Estimates at z = 1.5, 2.5 and 4; the edge of the zero zone; Gs; U on [-20, 20] and on the whole line.
TABLE = {
    "mpg": ([0.8333, 2.1, 3.75], 1, -0.2799, 2.366, 8 / 3),
    "mpl": ([0.2130, 2.0082, 3.7321], 1.4366, -0.2476, 4.080, 4.381),
    "gg1": ([1.0385, 2.1552, 3.7647], 0, -0.2951, 1.271, np.pi / 2),
    "gl": ([1.2042, 2.4648, 3.9997], 0.8935, -0.1218, 0.908, 0.908),
    "bgs": ([0, 2, 3.7321], 2, -0.1573, 6.365, 20 / 3),
}


@pytest.mark.parametrize("name", TABLE)
def test_gouttes_tables(name):
    (values, edge, mean, within, whole), estimator = TABLE[name], location.ESTIMATORS[name]
    np.testing.assert_allclose(estimator(-np.array([1.5, 2.5, 4])), -np.array(values), atol=1e-4)
    assert estimator(max(edge - 2e-4, 0)) == 0 < estimator(edge + 2e-4)
    assert location.mean_excess(name) == pytest.approx(mean, abs=1e-4)
    assert location.integrated_excess(name, 20) == pytest.approx(within, abs=1e-3)
    assert location.integrated_excess(name) == pytest.approx(whole, abs=1e-3)
    assert estimator(np.array([50.0, 999.0, 1e9])) == pytest.approx([50, 999, 1e9], abs=0.03)


def test_iterating_gl_widens_its_zero_zone():
    z = np.arange(1, 2, 0.002)
    edges = [z[np.argmax(location.gl(z, count) > 0)] for count in (2, 3, 60)]
    assert edges == pytest.approx([1.22, 1.38, 1.71], abs=0.01)


@given(st.floats(-6, 6), st.floats(0.05, 4))
def test_closed_forms_equal_quadrature(theta, size):
    for estimator, risk in [
        (location.weight_decay, location.weight_decay_risk),
        (location.soft_threshold, location.soft_threshold_risk),
    ]:
        numerical = location.risk(lambda z, estimator=estimator: estimator(z, size), theta)
        assert numerical == pytest.approx(risk(theta, size), abs=1e-5)
    w = np.linspace(-20, 20, 80001)
    evidence = integrate.trapezoid(stats.norm.pdf(theta - w) * stats.laplace.pdf(w, scale=1 / size), w)
    assert location.laplace_log_evidence(theta, size) == pytest.approx(np.log(evidence), abs=1e-5)


@given(st.floats(1.5, 4))
def test_thresholds_are_the_optima_that_define_them(z):
    def best(cost):
        return optimize.minimize_scalar(cost, bounds=(1e-9, z), options={"xatol": 1e-8}).x

    assert location.gl(z) == pytest.approx(z - best(lambda t: location.soft_threshold_risk(z, t)), abs=1e-5)
    assert location.mpl(z) == pytest.approx(
        z - best(lambda t: -location.laplace_log_evidence(z, t)), abs=1e-5
    )
    assert location.gg1(z) == pytest.approx(
        z / (1 + best(lambda xi: location.weight_decay_risk(z, xi))), abs=1e-5
    )


def test_estimates_from_data_are_in_its_units():
    assert location.estimate([20, 30, 10, 40], std=20) == pytest.approx(21)
    assert (
        location.maximum_likelihood([1, 2, 9]) == 4 and location.maximum_likelihood([1, 2, 9], "laplace") == 2
    )
    with pytest.raises(ValueError, match="estimator"):
        location.estimate([1.0], 1.0, "best")
    assert len(br.plots.location_risks().axes[1].lines) == len(location.ESTIMATORS)


def test_hagans_posterior_of_a_location():
    prediction = br.fit([1.0], [1.0], known_linear_model(0.5, 1.0), standardize=False).predict([1.0])
    np.testing.assert_allclose([prediction.mean, prediction.function_std**2], 2 / 3)
    assert location.weight_decay(1.0, 0.5) == pytest.approx(2 / 3)


def test_hagans_screening_example_by_sampling():
    def screening(x, y=None):
        is_ill = numpyro.sample("place", dist.Uniform()) < 0.01
        chance = numpyro.deterministic("f", jnp.where(is_ill, 0.8, 0.1) * x)
        numpyro.sample("y", dist.Bernoulli(chance), obs=y.astype(int) if y is not None else None)

    place = br.fit([1.0], [1.0], screening, br.HMC(draws=10_000)).draws().variables["place"]
    assert np.mean(place < 0.01) == pytest.approx(0.0748, abs=0.01)
