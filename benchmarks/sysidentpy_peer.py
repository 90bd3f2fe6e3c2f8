"""Time SysIdentPy's free run. `series_speed.py` runs this in the peer's environment."""

import sys
import time

import numpy as np
import torch
from sysidentpy.basis_function import Polynomial
from sysidentpy.model_structure_selection import FROLS
from sysidentpy.neural_network import NARXNN
from sysidentpy.parameter_estimation import LeastSquares

file, order, units = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
with np.load(file) as given:
    u, y, u_new, y_new = (given[name][:, None] for name in ("u", "y", "u_new", "y_new"))
lags = {"ylag": order, "xlag": order}
network = torch.nn.Sequential(torch.nn.Linear(2 * order, units), torch.nn.Tanh(), torch.nn.Linear(units, 1))
models = {
    "linear": FROLS(
        **lags,
        order_selection=False,
        n_terms=2 * order + 1,
        basis_function=Polynomial(1),
        estimator=LeastSquares(),
    ),
    "polynomial": FROLS(
        **lags, order_selection=False, n_terms=20, basis_function=Polynomial(3), estimator=LeastSquares()
    ),
    "network": NARXNN(**lags, net=network, basis_function=Polynomial(1), epochs=5, optim_params={}),
}
seconds = {}
for name, model in models.items():
    model.fit(X=u, y=y)
    times = []
    for _ in range(3):
        started = time.perf_counter()
        model.predict(X=u_new, y=y_new[:order])
        times.append(time.perf_counter() - started)
    seconds[name] = min(times)
np.savez(file, **seconds)
