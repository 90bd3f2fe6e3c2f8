"""One sampler on one posterior, in a fresh process; run by sampling_speed.py.

The peers get the same prior as a model written the way NumPyro's own example is, in their default single
precision, with a device for each of four chains. An untimed pilot sizes their runs to the time allowed.
"""

import sys
import time

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS
from numpyro.infer.util import initialize_model

CHAINS = 4


def network(weights, X):
    return jnp.tanh(X @ weights["w1"] + weights["b1"]) @ weights["w2"] + weights["b2"]


def stock_model(data, units):
    def model():
        std = numpyro.sample("alpha", dist.Gamma(data["shape"], data["rate"])) ** -0.5
        weights = {
            "w1": numpyro.sample("w1", dist.Normal(jnp.zeros((data["X"].shape[1], units)), std[0])),
            "b1": numpyro.sample("b1", dist.Normal(jnp.zeros(units), std[1])),
            "w2": numpyro.sample("w2", dist.Normal(jnp.zeros(units), std[2])),
            "b2": numpyro.sample("b2", dist.Normal(0.0, 1e3)),
        }
        log_beta = numpyro.sample("log_beta", dist.ImproperUniform(dist.constraints.real, (), ()))
        numpyro.sample("y", dist.Normal(network(weights, data["X"]), jnp.exp(-log_beta / 2)), obs=data["y"])

    return model


def numpyro_nuts(model, iterations, key, **options):
    warmup = min(iterations // 2, 1000)
    kernel = NUTS(model, **options)
    mcmc = MCMC(
        kernel, num_warmup=warmup, num_samples=iterations - warmup, num_chains=CHAINS, progress_bar=False
    )
    mcmc.run(key)
    return mcmc.get_samples(group_by_chain=True)


def numpyro_pilot(model, iterations, key):
    """With a tiny step every draw takes 1023 steps, as nearly all do on these posteriors."""
    return numpyro_nuts(
        model, iterations, key, step_size=1e-7, adapt_step_size=False, adapt_mass_matrix=False
    )


def blackjax_mclmc(model, iterations, key):
    """An iteration is 200 steps, of which one is kept. A fifth of all the steps tune the sampler."""
    import blackjax

    starts = initialize_model(jax.random.split(key, CHAINS), model)
    kernel = blackjax.mcmc.mclmc.build_kernel()

    def log_density(position):
        return -starts.potential_fn(position)

    def chain(position, key):
        first, tune, draw = jax.random.split(key, 3)
        state = blackjax.mcmc.mclmc.init(position, log_density, first)
        state, tuned, _ = blackjax.mclmc_find_L_and_step_size(
            kernel,
            120 * iterations,
            state,
            tune,
            log_density,
            frac_tune1=0.15,
            frac_tune2=0.15,
            frac_tune3=0.02,
        )

        def step(state, key):
            return kernel(key, state, log_density, tuned.inverse_mass_matrix, tuned.L, tuned.step_size)[
                0
            ], None

        def kept(state, key):
            state, _ = jax.lax.scan(step, state, jax.random.split(key, 200))
            return state, state.position

        return jax.lax.scan(kept, state, jax.random.split(draw, int(0.8 * iterations)))[1]

    return jax.pmap(chain)(starts.param_info.z, jax.random.split(jax.random.fold_in(key, 1), CHAINS))


def timed(run, *arguments):
    jax.clear_caches()
    began = time.perf_counter()
    draws = jax.block_until_ready(run(*arguments))
    return draws, time.perf_counter() - began


def peer(name, data, units, seconds, seed):
    numpyro.set_host_device_count(CHAINS)
    model, key = stock_model(data, units), jax.random.key(seed)
    run, pilot = (numpyro_nuts, numpyro_pilot) if name == "numpyro" else (blackjax_mclmc, blackjax_mclmc)
    timed(pilot, model, 4, key)
    short, long = (timed(pilot, model, iterations, key)[1] for iterations in (4, 64))
    draws, taken = timed(run, model, max(int(60 * (seconds - short) / (long - short)), 20), key)
    return jax.vmap(lambda chain: jax.lax.map(lambda one: network(one, data["X_test"]), chain))(draws), taken


def ours(name, data, units, seconds, seed):
    import bayesreg as br

    method = getattr(br, name)(chains=CHAINS, warmup=1000, draws=10**6)
    model = br.Model(br.MLP(units))
    fit = br.fit(data["X"], data["y"], model, method, seed=seed, time_budget=seconds, progress=False)
    return fit.function_draws(data["X_test"]), fit.seconds


if __name__ == "__main__":
    file, name, units, seconds, seed = sys.argv[1:]
    sampler = ours if name in ("HMC", "NUTS") else peer
    f, taken = sampler(name, dict(np.load(file)), int(units), float(seconds), int(seed))
    np.savez(file, f=np.asarray(f, float), seconds=taken)
