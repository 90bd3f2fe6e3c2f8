"""One sampler on one posterior, in a fresh process; run by sampling_speed.py.

The peers get the same prior as a model written the way NumPyro's own example is, in their default single
precision, with a CPU device for each chain, or all chains vectorised on a GPU. An untimed pilot sizes their
runs to the time allowed.
"""

import json
import sys
import time

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS
from numpyro.infer.util import initialize_model


def network(weights, X):
    for depth in range(1, sum(name.startswith("w") for name in weights)):
        X = jnp.tanh(X @ weights[f"w{depth}"] + weights[f"b{depth}"])
    return X @ weights["w_out"] + weights["b_out"]


def stock_model(data, case):
    def model():
        alpha = iter(numpyro.sample("alpha", dist.Gamma(data["shape"], data["rate"])))

        def group(name, *shape):
            if case["prior"] == "Laplace":
                return {name: numpyro.sample(name, dist.Laplace(jnp.zeros(shape), 1 / next(alpha)))}
            return {name: numpyro.sample(name, dist.Normal(jnp.zeros(shape), next(alpha) ** -0.5))}

        weights, below = {}, data["X"].shape[1]
        for depth, units in enumerate(case["hidden"], 1):
            weights |= group(f"w{depth}", below, units) | group(f"b{depth}", units)
            below = units
        weights |= group("w_out", below) | {"b_out": numpyro.sample("b_out", dist.Normal(0.0, 1e3))}
        log_beta = numpyro.sample("log_beta", dist.ImproperUniform(dist.constraints.real, (), ()))
        f, scale = network(weights, data["X"]), jnp.exp(-log_beta / 2)
        if case["noise"] == "StudentT":
            noise = dist.StudentT(2.5 + numpyro.sample("excess_df", dist.Gamma(2.0, 0.1)), f, scale)
        else:
            noise = dist.Normal(f, scale)
        numpyro.sample("y", noise, obs=data["y"])

    return model


def numpyro_nuts(model, iterations, key, chains, **options):
    warmup = min(iterations // 2, 1000)
    mcmc = MCMC(
        NUTS(model, **options),
        num_warmup=warmup,
        num_samples=iterations - warmup,
        num_chains=chains,
        chain_method="parallel" if jax.local_device_count() >= chains else "vectorized",
        progress_bar=False,
    )
    mcmc.run(key)
    return mcmc.get_samples(group_by_chain=True)


def numpyro_pilot(*arguments):
    """With a tiny step every draw takes 1023 steps, as nearly all do on these posteriors."""
    return numpyro_nuts(*arguments, step_size=1e-7, adapt_step_size=False, adapt_mass_matrix=False)


def blackjax_mclmc(model, iterations, key, chains):
    """An iteration is 200 steps, of which one is kept. A fifth of all the steps tune the sampler."""
    import blackjax

    starts = initialize_model(jax.random.split(key, chains), model)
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
            state, _ = kernel(key, state, log_density, tuned.inverse_mass_matrix, tuned.L, tuned.step_size)
            return state, None

        def kept(state, key):
            state, _ = jax.lax.scan(step, state, jax.random.split(key, 200))
            return state, state.position

        return jax.lax.scan(kept, state, jax.random.split(draw, int(0.8 * iterations)))[1]

    return jax.pmap(chain)(starts.param_info.z, jax.random.split(jax.random.fold_in(key, 1), chains))


def timed(run, *arguments):
    jax.clear_caches()
    began = time.perf_counter()
    draws = jax.block_until_ready(run(*arguments))
    return draws, time.perf_counter() - began


def peer(data, case, sampler, seconds, seed, chains, iterations, device):
    if chains <= 16:
        numpyro.set_host_device_count(chains)
    model, key = stock_model(data, case), jax.random.key(seed)
    run, pilot = (numpyro_nuts, numpyro_pilot) if sampler == "numpyro" else (blackjax_mclmc, blackjax_mclmc)
    if not iterations:
        short = min(timed(pilot, model, 4, key, chains)[1] for _ in range(2))
        count, long = 25, short
        while long < short + 4:  # or the scatter of compilation times would swamp the difference
            count *= 4
            long = timed(pilot, model, count, key, chains)[1]
        iterations = max(int((count - 4) * (seconds - short) / (long - short)), 20)
    draws, taken = timed(run, model, iterations, key, chains)
    f = jax.vmap(lambda chain: jax.lax.map(lambda one: network(one, data["X_test"]), chain))(draws)
    return {"f": np.asarray(f, float), "seconds": taken, "iterations": iterations}


def ours(data, case, sampler, seconds, seed, chains, iterations, device):
    import bayesreg as br

    method = getattr(br, sampler)(chains=chains, draws=10**6, vectorize=chains > 16)
    model = br.Model(
        br.MLP(case["hidden"]), getattr(br.priors, case["prior"])(), getattr(br.noise, case["noise"])()
    )
    fit = br.fit(
        data["X"], data["y"], model, method, seed=seed, time_budget=seconds, progress=False, device=device
    )
    return {"f": fit.function_draws(data["X_test"]), "seconds": fit.seconds, "iterations": 0}


if __name__ == "__main__":
    file, job = sys.argv[1], json.loads(sys.argv[2])
    np.savez(file, **(ours if job["sampler"] in ("HMC", "NUTS") else peer)(dict(np.load(file)), **job))
