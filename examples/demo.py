"""One model of the motorcycle data, fitted four ways and compared on held-out rows."""

import numpy as np

import bayesreg as br

X, y = br.datasets.motorcycle()
held_out = np.arange(len(y)) % 4 == 2
model = br.Model(br.MLP(hidden=(10,)))
methods = {
    "weight decay": br.Regularized(strength=1e-3),
    "evidence": br.Evidence(restarts=4),
    "map": br.MAP(),
    "nuts": br.NUTS(),
}
fits = {name: br.fit(X[~held_out], y[~held_out], model, method) for name, method in methods.items()}

table = br.compare(fits, test=(X[held_out], y[held_out]))
print(model.describe())
print(table.drop(columns="model").round(3).T.to_string(na_rep=""))
br.plots.bands(fits).savefig("demo.png", dpi=110)
print("The bands are in demo.png")
