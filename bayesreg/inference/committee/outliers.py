"""Finding gross outliers, so that some members can be tried without them."""

from dataclasses import replace

import numpy as np

from bayesreg.data.dataset import Dataset
from bayesreg.data.tables import Array
from bayesreg.inference.committee.recipes import Recipe
from bayesreg.inference.evidence import Evidence
from bayesreg.inference.problem import Problem
from bayesreg.inference.results import gaussian_posterior
from bayesreg.inference.run import Run
from bayesreg.model.families import STUDENT

_ERROR_BARS, _DEVIATIONS_OF_Y = 4.0, 2.0


def gross_outliers(recipes: list[Recipe], data: Dataset, fitted_rows: int, run: Run) -> Array:
    """A mask of the rows that a robust line misses by far, as does a robust network fitted without them.

    "Far" is against both the error bars and the spread of y. The fits use the first `fitted_rows` rows.
    """
    suspect = np.ones(len(data.X), bool)
    for is_linear in (True, False):
        recipe = next(r for r in recipes if r.is_linear == is_linear and r.model.noise.family is STUDENT)
        trusted = data if is_linear else replace(data, row_weights=data.row_weights * ~suspect)
        problem = Problem(recipe.model, trusted.take(slice(fitted_rows)), recipe.scaling)
        mode = Evidence(max_steps=20, tolerance=1e-4).search(problem, run, 0).mode
        (fitted,) = gaussian_posterior(problem, mode).components(data.X[suspect])
        assert fitted.function_variance is not None
        # The line has seen these rows, so its uncertainty about them is no excuse for missing them.
        error_bar = np.sqrt(fitted.scale**2 + fitted.function_variance * (not is_linear))[0].T
        reach = np.maximum(_ERROR_BARS * error_bar, _DEVIATIONS_OF_Y * recipe.scaling.y_scale)
        suspect[suspect] = (np.abs(data.y[suspect] - fitted.mean[0].T) > reach).any(axis=1)
        if not 0 < suspect.mean() < 0.25:
            return np.zeros(len(data.X), bool)
    return suspect
