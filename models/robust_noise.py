"""Student-t noise, which discounts outliers. Its degrees of freedom are learnt."""

import numpy as np

import bayesreg as br

model = br.Model(br.MLP(hidden=(8,)), noise=br.noise.StudentT())

if __name__ == "__main__":
    x = np.linspace(-3, 3, 120)
    y = np.sin(x) + np.random.default_rng(0).normal(0, 0.1, 120)
    y[::15] += 4
    error = br.fit(x, y, model).predict(x).mean - np.sin(x)
    print(f"with eight outliers, the curve is at most {np.abs(error).max():.2f} from the truth")
