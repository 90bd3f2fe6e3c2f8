"""sklearn-contrib-bde at the settings of its README; run by accuracy.py. It pins an old BlackJAX."""

import os
import sys
import time

import numpy as np

if __name__ == "__main__":
    os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=8"
    from bde import BdeRegressor
    from bde.loss import GaussianNLL

    data = dict(np.load(sys.argv[1]))
    training = {"epochs": 200, "validation_split": 0.15, "lr": 1e-3, "weight_decay": 1e-4, "patience": 10}
    sampling = {"warmup_steps": 5000, "n_samples": 2000, "n_thinning": 2}
    peer = BdeRegressor(
        hidden_layers=[16, 16], n_members=8, seed=0, loss=GaussianNLL(), **training, **sampling
    )
    began = time.perf_counter()
    peer.fit(data["X"], data["y"][:, None])
    mean, std = map(np.ravel, peer.predict(data["X_test"], mean_and_std=True))
    np.savez(sys.argv[1], mean=mean, std=std, seconds=time.perf_counter() - began)
