"""The priors from which a `Model` simulates data of a useful size.

The default priors of the intercept and the noise are wide enough for data in any units, so a draw from them
is far from any data. Standardised data rule out nearly all of that width: they fix the function's mean over
the rows, and the noise cannot be much larger than y. Narrowing just those two all but keeps the posterior.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from numpyro.primitives import Messenger

from bayesreg.model.layout import Layout
from bayesreg.model.networks import FeatureNetwork
from bayesreg.model.noise import VAGUE_PRECISION, Noise
from bayesreg.model.priors import Prior
from bayesreg.runtime.typing import Numeric

MEAN_STD = 2.5  # in standard deviations of y: weakly informative, and rstanarm's default too
MOST_NOISE = 10.0  # in the same unit


def default_sites(layout: Layout, prior: Prior, noise: Noise) -> tuple[str, ...]:
    """Those of the two whose prior the user left as it was."""
    is_wide = prior.intercept_std == Prior.intercept_std and not prior.is_flat
    has_default = {
        "intercept": is_wide and isinstance(layout.network, FeatureNetwork),
        "noise_precision": getattr(noise, "base", noise).is_vague,
    }
    return tuple(name for name in has_default if has_default[name])


class NarrowedDefaults(Messenger):
    """A handler around a run of a `Model` on X, which narrows the priors of these `sites`.

    `level` is about the mean of the network's output, and `unit` the standard deviation of y.
    """

    def __init__(
        self, layout: Layout, sites: tuple[str, ...], X: jax.Array, level: Numeric = 0.0, unit: Numeric = 1.0
    ) -> None:
        super().__init__()
        self._layout, self._sites, self._X, self._level, self._unit = layout, sites, X, level, unit
        self._weights: jax.Array | None = None

    def process_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] != "sample" or msg["name"] not in self._sites:
            return
        if msg["name"] == "intercept" and self._weights is not None:
            without = self._layout(jnp.append(self._weights, jnp.zeros(self._layout.intercepts)), self._X)
            msg["fn"] = dist.Normal(self._level - without.mean(axis=1), MEAN_STD).to_event(1)
        elif msg["name"] == "noise_precision":
            scale = jnp.ones(self._layout.outputs) / self._unit**2
            msg["fn"] = dist.LogUniform(scale / MOST_NOISE**2, scale * VAGUE_PRECISION.high).to_event(1)

    def postprocess_message(self, msg: dict[str, Any]) -> None:
        if msg.get("name") == "weights":
            self._weights = msg["value"]
