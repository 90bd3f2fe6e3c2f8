"""One process of a run on several CPU devices, started by test_devices.py. It saves draws of f."""

import sys
from pathlib import Path

import jax
import numpy as np
from problems import sine

import bayesreg as br

X, y = sine(45, 0.3)  # the rows do not divide evenly
MODEL, NEW = br.Model(br.MLP(6), noise=br.noise.StudentT()), np.linspace(-1, 1, 5)
EVIDENCE = br.Evidence(restarts=2, max_steps=10)

if __name__ == "__main__":
    folder, process, processes, port = Path(sys.argv[1]), *map(int, sys.argv[2:])
    jax.config.update("jax_num_cpu_devices", 4 // processes)
    if processes > 1:
        address = f"127.0.0.1:{port}"
        jax.distributed.initialize(address, processes, process, coordinator_bind_address=address)
    method = br.HMC(chains=8, warmup=40, draws=60, row_shards=2, checkpoint=folder / "checkpoint")
    fit = br.fit(X, y, MODEL, method, device=jax.devices(), time_budget=600)
    evidence = br.fit(X, y, MODEL, EVIDENCE, device=jax.devices(), time_budget=600)
    results = {"f": fit.function_draws(NEW), "evidence": evidence.predict(NEW).std}
    np.savez(folder / f"{process}.npz", **results, devices=[fit.devices, evidence.devices])
