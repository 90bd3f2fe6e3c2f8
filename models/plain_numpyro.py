"""The model of weight_decay.py, written out in NumPyro. Start here to change what the parts cannot.

A model of your own gets the raw data, so standardise them first.
"""

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist

import bayesreg as br

UNITS = 10


def layer(name, shape, conviction, typical_std):
    """Normal weights whose precision is a Gamma variable, centred where they have the typical deviation."""
    precision = numpyro.sample(f"{name}_precision", dist.Gamma(conviction, conviction * typical_std**2))
    return numpyro.sample(name, dist.Normal(0, precision**-0.5).expand(shape).to_event(len(shape)))


def model(X, y=None):
    inputs = X.shape[1]
    weights = layer(
        "layer1", (UNITS, inputs), 2 + min(UNITS * inputs * min(inputs / 8, 1), 160), inputs**-0.5
    )
    biases = layer("bias1", (UNITS,), 2 + UNITS, 1.0)
    output = layer("output", (UNITS,), 0.5, 0.1 * UNITS**-0.5)
    intercept = numpyro.sample("intercept", dist.Normal(0, 1000))
    # The density 1/beta between wide bounds is flat in its logarithm.
    log_noise_precision = numpyro.sample("log_noise_precision", dist.Uniform(-jnp.log(1e20), jnp.log(1e20)))
    f = numpyro.deterministic("f", output @ jnp.tanh(weights @ X.T + biases[:, None]) + intercept)
    numpyro.sample("y", dist.Normal(f, jnp.exp(-log_noise_precision / 2)), obs=y)


if __name__ == "__main__":
    X, y = ((part - part.mean()) / part.std() for part in br.datasets.motorcycle())
    print(br.fit(X, y, model, br.Evidence()).summary())
