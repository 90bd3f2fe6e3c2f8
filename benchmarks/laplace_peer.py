"""laplace-torch's marginal-likelihood training. `laplace_speed.py` runs this in the peer's environment."""

import sys
import time

import numpy as np
import torch
from laplace import marglik_training
from torch.utils.data import DataLoader, TensorDataset

SETTINGS = {
    "its defaults": {},
    "quicker": {"optimizer_kwargs": {"lr": 1e-2}, "marglik_frequency": 10, "n_hypersteps": 50},
}
file, units, settings = sys.argv[1], int(sys.argv[2]), SETTINGS[sys.argv[3]]
with np.load(file) as given:
    X, y, X_test = (torch.tensor(given[name], dtype=torch.float32) for name in ("X", "y", "X_test"))
torch.manual_seed(0)
network = torch.nn.Sequential(torch.nn.Linear(X.shape[1], units), torch.nn.Tanh(), torch.nn.Linear(units, 1))
loader = DataLoader(TensorDataset(X, y[:, None]), batch_size=128, shuffle=True)
started = time.perf_counter()
posterior, *_ = marglik_training(
    network, loader, likelihood="regression", hessian_structure="full", **settings
)
seconds = time.perf_counter() - started
mean, variance = posterior(X_test)
std = (variance.flatten() + posterior.sigma_noise**2).sqrt()
np.savez(file, seconds=seconds, mean=mean.detach().flatten(), std=std.detach())
