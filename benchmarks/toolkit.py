"""What cross-validation, paths, pruning and the smoothers cost. Times are for a repeat call."""

import multiprocessing
import resource
import time

import numpy as np
from statsmodels.nonparametric.kernel_regression import KernelReg

import bayesreg as br


def timed(job):
    began = time.perf_counter()
    return job(), time.perf_counter() - began


def refits(name, X, y, model):
    """A single fit's time is the mean over the seeds, or over the path's own strengths."""
    for method in (br.Evidence(), br.Regularized(1e-3)):
        fit = br.fit(X, y, model, method, progress=False)
        fit.predict(X)
        single = np.mean(
            [br.fit(X, y, model, method, seed=seed, progress=False).seconds for seed in range(6)]
        )
        seconds = timed(lambda fit=fit: br.assess.cross_validate(fit, 10, progress=False))[1]
        print(f"{name}, 10 folds of {type(method).__name__}: {seconds:.2f} s, {seconds / single:.1f} fits")
    strengths = np.geomspace(1e-5, 1, 30)
    single = np.mean([br.fit(X, y, model, br.Regularized(xi), progress=False).seconds for xi in strengths])
    seconds = timed(lambda: br.assess.regularization_path(X, y, model, strengths, progress=False).table)[1]
    print(f"{name}, path of 30 with its estimates: {seconds:.2f} s, {seconds / single:.1f} fits")


def bumps(rows, inputs):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, inputs))
    return X, np.sin(2 * X).prod(axis=1) + 0.3 * rng.normal(size=rows)


def many_rows():
    X, y = bumps(100_000, 3)
    for smoother in (br.smoothers.KernelSmoother(), br.smoothers.NearestNeighbors()):
        tuning = timed(lambda smoother=smoother: smoother.fit(X, y))[1]
        smoothing = timed(lambda smoother=smoother: smoother.predict(X))[1]
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        print(
            f"{smoother}, 100,000 x 3: tuned in {tuning:.1f} s, smoothed in {smoothing:.1f} s, {peak:.2f} GB"
        )


def main():
    process = multiprocessing.get_context("spawn").Process(target=many_rows)  # for a peak of its own
    process.start()
    process.join()
    br.smoothers.KernelSmoother().fit(*bumps(50, 1))
    for inputs in (1, 3):
        X, y = bumps(2000, inputs)
        peer, peer_seconds = timed(lambda X=X, y=y: KernelReg(y, X, "c" * X.shape[1], "lc", "cv_ls"))
        ours, seconds = timed(lambda X=X, y=y: br.smoothers.KernelSmoother().fit(X, y))
        errors = ours.loo_error_, float(np.ravel(peer.cv_loo(peer.bw, peer.est["lc"]))[0])
        print(
            f"2,000 x {inputs}: {seconds:.2f} s, {peer_seconds / seconds:.0f}x KernelReg; LOO errors {errors}"
        )
    X, y = br.datasets.concrete()
    refits("concrete, 10 units", X, y, br.Model(br.MLP(10)))
    refits("motorcycle, 20 units", *br.datasets.motorcycle(), br.Model(br.MLP(20)))
    fit = br.fit(X, y, br.Model(br.MLP(50)), progress=False)
    table, seconds = timed(lambda: br.pruning.obs(fit, progress=False).table)
    print(f"OBS from {fit.layout.size} weights, {len(table)} networks with their estimates: {seconds:.1f} s")


if __name__ == "__main__":
    main()
