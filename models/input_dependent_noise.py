"""Noise whose level depends on the inputs: its log scale is a second, small network."""

import bayesreg as br

model = br.Model(br.MLP(hidden=(10,)), noise=br.noise.Heteroscedastic(network=br.MLP(hidden=(5,))))

if __name__ == "__main__":
    X, y = br.datasets.motorcycle()
    before, during = br.fit(X, y, model).predict([[5.0], [30.0]]).noise_std
    print(f"the noise is {before:.1f} g before the impact and {during:.1f} g during it")
