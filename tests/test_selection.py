import itertools
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats

import bayesreg as br
from bayesreg.selection import delta_test, select_inputs
from bayesreg.timeseries import NARX, select_lags

LINE = br.Model(br.Linear())
LEAST_SQUARES = {"model": LINE, "method": br.Regularized(0)}


def residuals(X, y):
    design = np.column_stack([X, np.ones(len(y))])
    hat = design @ np.linalg.pinv(design)
    return y - hat @ y, hat.diagonal(), design.shape[1]


@pytest.mark.parametrize("estimate", ["loo", "fpe"])
def test_forward_selection_applies_scipys_paired_t_test(estimate, rng):
    X = rng.normal(size=(80, 4))
    y = X @ [1, 0, 0.6, 0] + rng.normal(size=80)

    def losses(columns):
        errors, leverage, size = residuals(X[:, columns], y)
        return (errors / (1 - leverage)) ** 2 if estimate == "loo" else errors**2 * (80 + size) / (80 - size)

    chosen, p_values = [], []
    for column in range(4):
        p_values.append(
            stats.ttest_rel(losses(chosen), losses([*chosen, column]), alternative="greater").pvalue
        )
        chosen += [column] * int(p_values[-1] < 0.05)
    found = select_inputs(X, y, search="forward", estimate=estimate, **LEAST_SQUARES)
    np.testing.assert_allclose(found.table["p_value"], p_values, rtol=1e-5)
    assert found.columns == chosen and found.error == pytest.approx(losses(chosen).mean())


def test_f_inclusion_has_the_p_value_of_the_slope(rng):
    x = rng.normal(size=50)
    y = 0.3 * x + rng.normal(size=50)
    found = select_inputs(x, y, search="f", **LEAST_SQUARES)
    assert found.table["p_value"][0] == pytest.approx(stats.linregress(x, y).pvalue)


@pytest.mark.parametrize("search", ["stepwise", "forward", "backward", "f", "validation", "ard"])
def test_every_search_finds_the_lags_of_y_and_of_u(search, rng):
    u = rng.normal(size=1500)
    y = signal.lfilter([1], [1, -0.5, 0, 0, 0.4], np.roll(u, 2) + 0.3 * rng.normal(size=1500))
    found = select_lags(y, 5, LINE, u=u, max_u_lag=3, search=search)
    assert {1, 4} <= set(found.lags) and 2 in found.u_lags
    if search in ("stepwise", "ard"):
        assert (found.lags, found.u_lags) == ([1, 4], [2])
        assert NARX(found.lags, found.u_lags, LINE).fit(y, u).score()["rmse"][1] == pytest.approx(
            0.3, abs=0.02
        )


@pytest.mark.parametrize("model", [None, br.smoothers.KernelSmoother(), br.smoothers.NearestNeighbors()])
def test_nonlinear_models_find_the_two_lags_of_the_henon_map(model):
    assert select_lags(br.datasets.henon(500), 6, model).lags == [1, 2]


@pytest.mark.parametrize("search", ["stepwise", "delta", "ard"])
def test_white_noise_has_no_lags(search, rng):
    assert select_lags(rng.normal(size=400), 5, search=search).lags == []


def test_ordinary_columns_are_chosen_by_name(rng):
    X = pd.DataFrame(rng.uniform(-2, 2, (300, 5)), columns=list("abcde"))
    y = X["b"] ** 2 + np.sin(2 * X["e"]) + 0.1 * rng.normal(size=300)
    assert select_inputs(X, y).names == ["b", "e"]
    held_out = select_inputs(X[:200], y[:200], br.smoothers.KernelSmoother(), validation=(X[200:], y[200:]))
    assert held_out.names == ["b", "e"]


def test_fifty_lags_with_a_network_compile_a_handful_of_times(compilations):
    y = br.datasets.henon(300, 0.05)
    found = select_lags(y, 50, br.Model(br.MLP(3, "erf")), search="forward")
    assert len(found.table) == 50 and len(compilations) <= 10


def test_the_delta_test_agrees_with_counting_every_pair(rng):
    X = rng.uniform(size=(250, 2))
    y = X[:, 0] + 0.5 * X[:, 1]
    first, second = np.array(list(itertools.combinations(range(250), 2))).T
    apart = np.maximum.accumulate(np.abs(X[first] - X[second]) / X.std(axis=0), axis=1)
    is_close = np.abs(y[first] - y[second])[:, None] <= np.linspace(0, np.ptp(y), 200)[1:]
    best = [is_close.mean(axis=0)]
    for distance in apart.T:
        running = is_close[np.argsort(distance)].cumsum(axis=0) / np.arange(1, len(first) + 1)[:, None]
        best.append(running[99:].max(axis=0))
    expected = np.diff(best, axis=0).sum(axis=1) / np.sum(1 - best[0])
    np.testing.assert_allclose(delta_test(X, y)["dependability"], expected, atol=0.02)


def test_the_delta_test_holds_no_matrix_of_all_pairs():
    y = br.datasets.henon(6000)
    tracemalloc.start()
    select_lags(y, 2, search="delta")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6000**2
