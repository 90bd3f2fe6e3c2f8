"""Run by `make gpu`, and skipped where there is none."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from problems import assert_same_posterior, sine

import bayesreg as br
from bayesreg.runtime.devices import computing_on

pytestmark = pytest.mark.skipif(jax.default_backend() != "gpu", reason="needs a GPU")
X, y = sine(200, 0.3)
NEW = np.linspace(-1, 1, 5)


@pytest.mark.parametrize("method", [br.HMC(), br.NUTS()])
@pytest.mark.parametrize(
    "model", [br.Model(br.MLP(40)), br.Model(br.MLP(8), br.priors.Laplace(), br.noise.StudentT())]
)
def test_sampling_agrees_with_the_cpu(model, method):
    on_gpu, on_cpu = (br.fit(X, y, model, method, device=name, time_budget=40) for name in ("gpu", "cpu"))
    assert on_gpu.converged and on_gpu.devices == ("gpu:0",)
    assert len(on_gpu.function_draws(NEW)) == 256
    assert_same_posterior(on_gpu.function_draws(NEW), on_cpu.function_draws(NEW))


def test_evidence_restarts_and_their_predictions_agree_with_the_cpu():
    fits = [
        br.fit(X, y, br.Model(br.MLP(5)), br.Evidence(restarts=4), device=name) for name in ("gpu", "cpu")
    ]
    on_gpu, on_cpu = (fit.predict(NEW) for fit in fits)
    np.testing.assert_allclose([on_gpu.mean, on_gpu.std], [on_cpu.mean, on_cpu.std], atol=1e-3)


def test_single_precision_products_are_not_tf32(rng):
    matrix = rng.normal(size=(512, 512)).astype(np.float32)
    with computing_on(["gpu:0"]):
        product = jnp.matmul(matrix, matrix)
    assert product.device.platform == "gpu"
    np.testing.assert_allclose(product, matrix.astype(float) @ matrix, atol=1e-3)


def test_a_small_fit_stays_on_the_cpu():
    assert br.fit(X[:50], y[:50], br.Model(br.MLP(3)), br.HMC()).devices == ("cpu:0",)
