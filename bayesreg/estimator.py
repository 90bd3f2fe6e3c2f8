"""`BayesianRegressor`: `fit` behind scikit-learn's interface."""

import copy
from collections.abc import Sequence
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from bayesreg.choices import method_named, model_named
from bayesreg.data.labels import check_same_order, labels_of
from bayesreg.data.typing import NumPyroModel, TableLike
from bayesreg.inference.committee.method import Committee
from bayesreg.inference.fitting import fit
from bayesreg.inference.method import Method
from bayesreg.posterior.prediction import Prediction
from bayesreg.runtime.typing import DeviceLike


class BayesianRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """Bayesian neural regression. With nothing set, it is the default committee of `bayesreg.fit`.

    Parameters
    ----------
    model : Model or NumPyro model, optional
    method : backend or str, optional
        The words are "evidence", "map", "nuts", "hmc", "regularized", "trainbr" and "brnn".
    hidden : int or tuple of int, optional
        Units in each layer, or 0 for a linear model. This and the next four replace parts of the model.
    activation : str, optional
    prior : {"gaussian", "laplace", "student", "horseshoe"}, optional
    groups : {"layer", "all", "input"}, optional
    noise : str, optional
        "gaussian", "laplace", "student", "heteroscedastic", "lognormal", "gamma", "beta", "poisson" or
        "negative-binomial".
    standardize, time_budget, device
        As for `bayesreg.fit`.
    random_state : int, RandomState or None

    Attributes
    ----------
    fit_ : Fit

    Examples
    --------
    >>> import bayesreg as br
    >>> X, y = br.datasets.motorcycle()
    >>> mean, std = br.BayesianRegressor(hidden=8).fit(X, y).predict(X, return_std=True)
    """

    def __init__(
        self,
        model: NumPyroModel | None = None,
        method: Method | Committee | str | None = None,
        *,
        hidden: int | Sequence[int] | None = None,
        activation: str | None = None,
        prior: str | None = None,
        groups: str | None = None,
        noise: str | None = None,
        standardize: bool | None = None,
        time_budget: float | None = None,
        device: DeviceLike | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.model, self.method, self.hidden, self.activation = model, method, hidden, activation
        self.prior, self.groups, self.noise, self.standardize = prior, groups, noise, standardize
        self.time_budget, self.device, self.random_state = time_budget, device, random_state

    def __sklearn_clone__(self) -> Self:
        """A JAX device cannot be copied, so clones share it."""
        without = copy.copy(self)
        without.device = None
        return BaseEstimator.__sklearn_clone__(without).set_params(device=self.device)

    def fit(
        self, X: TableLike, y: TableLike, sample_weight: TableLike = None, groups: TableLike = None
    ) -> Self:
        """A data frame may have categories and missing values. A row's weight is how often it counts.

        `groups` labels the rows that belong together, as for `bayesreg.fit`. It has nothing to do with the
        estimator's parameter of that name, which groups the weights.
        """
        check_same_order(X=labels_of(X), y=labels_of(y), sample_weight=labels_of(sample_weight))
        if nw.dependencies.is_into_dataframe(X):
            validate_data(self, X, y, skip_check_array=True)
        else:
            X, checked = validate_data(self, X, y, dtype=float, multi_output=True, y_numeric=True)
            y = y if hasattr(y, "name") or hasattr(y, "columns") else checked
        if sample_weight is not None:
            sample_weight = check_array(
                sample_weight, ensure_2d=False, dtype=float, input_name="sample_weight"
            )
            if 0 < sample_weight.sum() < 1 + 1e-9:  # shares, which cannot be counts
                sample_weight = sample_weight * np.count_nonzero(sample_weight) / sample_weight.sum()
        seed = self.random_state
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31 - 1)
        method = method_named(self.method, self.hidden)
        parts = self.hidden, self.activation, self.prior, self.groups, self.noise
        self.fit_ = fit(
            X,
            y,
            model_named(self.model, method, self.n_features_in_, *parts),
            method,
            seed=int(seed),
            standardize=self.standardize,
            sample_weight=sample_weight,
            groups=groups,
            time_budget=self.time_budget,
            progress=False,
            device=self.device,
        )
        return self

    def predict_distribution(self, X: TableLike) -> Prediction:
        """With intervals, densities and the flag for extrapolation. A frame's columns are matched by name."""
        check_is_fitted(self)
        encoding = self.fit_.data.encoding
        is_named = nw.dependencies.is_into_dataframe(X) and encoding is not None and not encoding.by_position
        return self.fit_.predict(X if is_named else validate_data(self, X, dtype=float, reset=False))

    def score(self, X: TableLike, y: TableLike, sample_weight: TableLike = None) -> float:
        """R squared."""
        check_same_order(X=labels_of(X), y=labels_of(y), sample_weight=labels_of(sample_weight))
        return float(super().score(X, y, sample_weight))

    def predict(self, X: TableLike, return_std: bool = False) -> Any:
        """The mean and, with `return_std`, the deviation of a new observation, noise included."""
        check_is_fitted(self)
        if nw.dependencies.is_into_dataframe(X):
            validate_data(self, X, skip_check_array=True, reset=False)
        found = self.predict_distribution(X)
        return (found.mean, found.std) if return_std else found.mean
