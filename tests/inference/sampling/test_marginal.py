import re

import jax
import numpy as np
from scipy.stats import multivariate_normal

from bayesreg.inference.sampling.marginal import Regression, log_marginal


def test_vectorised_chains_give_lapack_no_batch_to_deadlock_on(rng, float64):
    features, y = rng.normal(size=(5, 3, 7)), rng.normal(size=7)
    together = jax.jit(jax.vmap(lambda F: log_marginal(Regression(F, np.ones(1), np.ones(1), np.ones(3), y))))
    calls = re.findall(
        r"custom_call @lapack.*", together.trace(features).lower(lowering_platforms=("cpu",)).as_text()
    )
    assert calls and not any("5x3x3" in call for call in calls)
    expected = [
        multivariate_normal(cov=np.eye(7) + F.T @ F).logpdf(y) + 3.5 * np.log(2 * np.pi) for F in features
    ]
    np.testing.assert_allclose(together(features), expected)
