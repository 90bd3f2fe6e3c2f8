"""The pruning prior: Laplace weights, which the optimising backends set to exactly zero."""

import bayesreg as br

model = br.Model(br.MLP(hidden=(10,)), br.priors.Laplace())

if __name__ == "__main__":
    X, y = br.datasets.motorcycle()
    fit = br.fit(X, y, model, br.MAP())
    print(f"{(fit.weights != 0).sum()} of {fit.weights.size} weights are left")
