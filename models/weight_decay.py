"""Weight decay whose strength the data choose: Gaussian weights, with one precision for each layer."""

import bayesreg as br

model = br.Model(br.MLP(hidden=(10,)), br.priors.Gaussian(groups="layer"), br.noise.Gaussian())

if __name__ == "__main__":
    X, y = br.datasets.motorcycle()
    print(br.fit(X, y, model, br.Evidence()).summary())
