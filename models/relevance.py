"""Automatic relevance determination (ARD): the weights that leave each input share a precision."""

import bayesreg as br

model = br.Model(br.MLP(hidden=(10,)), br.priors.Gaussian(groups="input"))

if __name__ == "__main__":
    X, y = br.datasets.concrete()
    print(br.fit(X, y, model, br.Evidence(restarts=4)).relevance())
