"""What it does to a Gaussian posterior that the noise level is only an estimate.

The true level is the estimate times a random factor, whose inverse square is chi-squared over its `df`
degrees of freedom. The factor scales the function's uncertainty and the noise alike, so a normal prediction
becomes Student's t. A `df` of None means that the level is known.
"""

from functools import lru_cache

import numpy as np
from scipy import special

from bayesreg.data.tables import Array
from bayesreg.model.noise import MIN_DF

# Quadrature nodes, and the degrees of freedom from which they give a 90% interval to about 1%.
_NODES = ((100, 1), (10, 3), (0, 11))


def variance_factor(df: float | None) -> float:
    """The factor's mean square. That is infinite up to two degrees of freedom, so it is capped."""
    return 1.0 if df is None else 1 / (1 - 2 / max(df, MIN_DF))


def random_factors(df: float | None, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    """From a stream of their own, which leaves the other draws from `rng` as they are."""
    return np.ones(shape) if df is None else np.sqrt(df / rng.spawn(1)[0].chisquare(df, shape))


@lru_cache(maxsize=256)
def quadrature(df: float) -> list[tuple[float, float]]:
    """Factors and their weights, for noise whose mixture has no closed form."""
    scores, weights = np.polynomial.hermite_e.hermegauss(next(n for least, n in _NODES if df >= least))
    factors = (special.gammaincinv(df / 2, special.ndtr(scores)) / (df / 2)) ** -0.5
    return list(zip(factors.tolist(), (weights / weights.sum()).tolist(), strict=True))
