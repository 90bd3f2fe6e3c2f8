"""The paths that a GPU or a cluster takes, run on the CPU."""

import socket
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from problems import assert_same_posterior
from sharded_fit import EVIDENCE, MODEL, NEW, X, y

import bayesreg as br
from bayesreg.inference.sampling import placement
from bayesreg.posterior.diagnostics import lagging_chains, r_hat_and_ess
from bayesreg.runtime import devices


@pytest.fixture(scope="module")
def in_threads():
    return br.fit(X, y, MODEL, br.HMC(draws=1000)).function_draws(NEW)


@pytest.mark.parametrize("method", [br.HMC(256, 100, vectorize=True), br.NUTS(32, 100, vectorize=True)])
def test_many_vectorised_chains_agree_with_a_few_long_ones(method, in_threads):
    fit = br.fit(X, y, MODEL, method)
    assert fit.converged
    assert fit.function_draws(NEW).shape[0] == method.chains
    assert_same_posterior(fit.function_draws(NEW), in_threads)


def test_nested_r_hat_passes_short_chains_unless_they_remember_their_start(rng):
    draws = rng.normal(size=(256, 1, 1)) + 0.3 * rng.normal(size=(256, 8, 1))
    assert r_hat_and_ess(draws)[0] < 1.03
    assert r_hat_and_ess(draws + (np.arange(256) % 8 == 0)[:, None, None] * 2)[0] > 1.1


@pytest.mark.parametrize("processes", [1, 2])
def test_chains_and_rows_are_sharded_over_devices_and_processes(processes, in_threads, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    command = [sys.executable, Path(__file__).parents[1] / "sharded_fit.py", tmp_path]
    started = [subprocess.Popen([*command, str(n), str(processes), str(port)]) for n in range(processes)]
    try:
        assert [process.wait(300) for process in started] == [0] * processes
    finally:
        for process in started:
            process.kill()
    first, *others = (np.load(tmp_path / f"{number}.npz") for number in range(processes))
    assert [len(set(names)) for names in first["devices"]] == [4, 4]
    np.testing.assert_allclose(first["evidence"], br.fit(X, y, MODEL, EVIDENCE).predict(NEW).std, rtol=1e-6)
    assert_same_posterior(first["f"], in_threads, within=0.3)
    for other in others:
        np.testing.assert_array_equal(other["f"], first["f"])


def test_the_device_is_reported_and_can_be_chosen():
    for device in ("cpu", "cpu:0", jax.devices("cpu")[0]):
        fit = br.fit(X, y, br.Model(br.Linear()), device=device)
        assert fit.devices == ("cpu:0",) and "on cpu:0" in fit.summary()
    for device, error in [("gpu:99", ValueError), ("quantum", ValueError), (0, TypeError), ([], TypeError)]:
        with pytest.raises(error, match="device"):
            br.fit(X, y, device=device)
    with pytest.raises(ValueError, match="row_shards"):
        br.fit(X, y, MODEL, br.HMC(row_shards=3), device="cpu")


def test_only_large_problems_go_to_a_gpu(monkeypatch):
    gpu, cpus = SimpleNamespace(platform="gpu", id=0), jax.devices("cpu")
    monkeypatch.setattr(devices, "_local", lambda platform: [gpu] if platform == "gpu" else cpus)
    for method in (br.Evidence(restarts=4), br.NUTS(), br.HMC(draws=500)):
        assert devices.choose(None, method.suits_gpu(50, 10)) == (cpus[0],)
        assert devices.choose(None, method.suits_gpu(100_000, 2000)) == (gpu,)
    assert not br.Evidence().suits_gpu(1000, 10_000)  # in row space, which the host factors
    assert br.fit(X, y, br.Model(br.MLP(3))).devices == ("cpu:0",)


def test_a_backend_that_fails_to_start_says_why():
    program = """
import jax.extend, bayesreg as br
def start(): raise RuntimeError("the driver is too old")
jax.extend.backend.register_backend_factory("card", start, priority=500, fail_quietly=False)
br.fit([1, 2, 3], [1, 2, 4], br.Model(br.Linear()), device="cpu")
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "the driver is too old" in done.stderr.splitlines()[-1]


@pytest.mark.parametrize("memory", [0.0, 0.9, 0.99])
def test_many_short_sound_chains_raise_no_alarm_and_stuck_ones_do(memory, rng):
    def log_likelihood():
        z = np.empty((256, 32, 40))
        z[:, 0] = rng.normal(size=(256, 40))
        for draw in range(1, 32):
            z[:, draw] = memory * z[:, draw - 1] + np.sqrt(1 - memory**2) * rng.normal(size=(256, 40))
        return -np.sum(z**2, axis=2) / 2

    assert sum(bool(lagging_chains(log_likelihood())) for _ in range(20)) <= 1
    for stuck in ([7], range(3, 256, 8)):
        levels = log_likelihood()
        levels[stuck] -= 10 * levels.std()
        assert lagging_chains(levels) == set(stuck)


def test_chains_run_at_the_same_time_after_jax_has_been_used(monkeypatch):
    jax.numpy.ones(3).block_until_ready()
    together, advance = threading.Barrier(4, timeout=60), placement._alone

    def in_company(block, inputs, settings, chain):
        if settings.transitions:
            together.wait()  # chains that ran in turn would never all arrive
        return advance(block, inputs, settings, chain)

    monkeypatch.setattr(placement, "_alone", in_company)
    fit = br.fit(X, y, br.Model(br.Linear()), br.HMC(chains=4, warmup=10, draws=10))
    assert fit.function_draws(NEW).shape[:2] == (4, 10)
