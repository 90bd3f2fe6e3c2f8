"""A NARX model for simulation: a network with a linear bypass, fitted on the error of 20-step runs."""

import bayesreg as br

model = br.timeseries.NARX(
    y_lags=[1, 2], u_lags=[0, 1], model=br.Model(br.MLP(hidden=(8,), bypass=True)), horizon=20
)

if __name__ == "__main__":
    y, u = br.datasets.stepped_system(600, noise_std=0.1)
    print(model.fit(y[:400], u[:400]).score(y[400:], u[400:]))
