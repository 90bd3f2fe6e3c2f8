"""Which members a committee tries. The choice follows the size of the data and the shape of X."""

from dataclasses import dataclass, replace

import numpy as np

from bayesreg.data.dataset import Dataset
from bayesreg.data.scaling import Scaling
from bayesreg.data.tables import Array
from bayesreg.inference.committee.efforts import Effort
from bayesreg.inference.committee.ridge import tuned_ridge
from bayesreg.inference.forms import OPERATIONS_A_SECOND
from bayesreg.inference.problem import Problem, with_outputs
from bayesreg.model import noise, priors
from bayesreg.model.model import Model
from bayesreg.model.networks import MLP, Linear

_MANY_INPUTS, _TOO_MANY_INPUTS, _MOST_LINEAR_INPUTS = 24, 120, 1500
_COMPONENTS = 16
_FIRMNESS = 0.25
# The linear members together take about so many times rows x inputs**2 operations.
_LINEAR_PASSES = 200
_LIGHT_DISCOUNT = 0.1


@dataclass(frozen=True, eq=False)
class Recipe:
    """`correlation` is that of the rows in a group, for which they are discounted."""

    model: Model
    scaling: Scaling
    steps: int
    ignored: Array | None = None
    correlation: float = 0.0

    def problem(self, data: Dataset) -> Problem:
        """`data` is the rows that `ignored` marks, or the first of them."""
        if data.groups is not None:  # held-out groups calibrate a committee, so its members need no jackknife
            data = replace(data.discounted(self.correlation), groups=None, discount=None)
        if self.ignored is not None:
            data = replace(data, row_weights=data.row_weights * ~self.ignored[: len(data.X)])
        return Problem(with_outputs(self.model, data), data, self.scaling)

    @property
    def is_linear(self) -> bool:
        return isinstance(self.model.network, Linear)

    @property
    def has_one_solution(self) -> bool:
        return self.is_linear


@dataclass(frozen=True)
class _Sizes:
    """Widths, the most weights in a first layer, and the steps of a trial."""

    shallow: int
    deep: tuple[int, int]
    first_layer: int
    steps: int

    @classmethod
    def of(cls, rows: int) -> "_Sizes":
        if rows < 150:
            return cls(10, (8, 6), 150, 45)
        if rows < 3000:
            return cls(30, (14, 12), 250, 60)
        return cls(40, (20, 16), 260, 54)


def plan(data: Dataset, seconds: float, effort: Effort) -> list[Recipe]:
    """The recipes, cheapest first, within a budget of so many seconds."""
    rows, inputs = data.X.shape
    sizes, plain = _Sizes.of(rows), Scaling.robust(data)
    steps = int(effort.pace * sizes.steps)
    affordable = OPERATIONS_A_SECOND * seconds / (_LINEAR_PASSES * rows)
    most_linear = int(np.clip(np.sqrt(affordable), _TOO_MANY_INPUTS, _MOST_LINEAR_INPUTS))
    gaussian, student = noise.Gaussian(), noise.StudentT()
    varying, varying_student = noise.Heteroscedastic(), noise.Heteroscedastic(student)

    def line(groups: str, scaling: Scaling, errors: noise.Noise) -> Recipe:
        return Recipe(Model(Linear(), priors.Gaussian(groups), errors), scaling, steps)

    def net(depth: int, activation: str, groups: str, scaling: Scaling, errors: noise.Noise) -> Recipe:
        fan_in = scaling.inputs(data.X[:1]).shape[1] + 1
        first, *rest = (sizes.shallow,) if depth == 1 else sizes.deep
        widths = (int(np.clip(sizes.first_layer * (3 - depth) // fan_in, 3, first)), *rest)
        prior = priors.Gaussian(groups, firmness=_FIRMNESS)
        return Recipe(Model(MLP(widths, activation), prior, errors), scaling, steps)

    spanned = plain.projected(data, most_linear) if inputs > min(rows, most_linear) else plain
    recipes = [line("all", spanned, gaussian), line("all", spanned, student)]
    if inputs > rows / 10:
        recipes.append(Recipe(tuned_ridge(data, spanned), spanned, steps))
    if 1 < inputs <= _TOO_MANY_INPUTS:
        recipes.append(line("input", plain, student))

    # Networks cannot afford very many inputs, nor reach the faint directions of correlated ones.
    whitened = plain.whitened(data, min(_COMPONENTS, max(rows // 6, 2)))
    if inputs > _TOO_MANY_INPUTS:
        first, second = plain.projected(data, min(2 * _COMPONENTS, rows // 3)), whitened
    else:
        first, second = (
            plain,
            whitened if inputs > _MANY_INPUTS or _is_collinear(plain, data) else plain.unskewed(data),
        )
    networks = [
        net(2, "tanh", "layer", first, student),
        net(2, "tanh", "layer", second, gaussian),
        net(2, "tanh", "layer", first, varying),
        net(2, "tanh", "layer", second, varying_student),
        net(2, "tanh", "input", first, gaussian),
        net(2, "silu", "input", second, varying_student),
        net(1, "tanh", "layer", first, gaussian),
    ]
    return recipes + [networks[at] for at in effort.networks]


def around_outliers(
    recipes: list[Recipe], data: Dataset, outliers: Array, seconds: float, effort: Effort
) -> list[Recipe]:
    """Every recipe without the outliers; and with them, in case they are real, a line and two networks."""
    trusted = replace(data, row_weights=data.row_weights * ~outliers[: len(data.X)])
    networks = [recipe for recipe in recipes if not recipe.is_linear]
    return [
        *(replace(recipe, ignored=outliers) for recipe in plan(trusted, seconds, effort)),
        recipes[0],
        *networks[:2],
    ]


def for_groups(recipes: list[Recipe], correlation: float) -> list[Recipe]:
    """Every recipe with the rows of a group discounted; and some again with a light discount.

    The discount is right for what differs between groups, but too heavy for what changes within each.
    """
    if not correlation:
        return recipes
    networks = [recipe for recipe in recipes if not recipe.is_linear and recipe.ignored is recipes[0].ignored]
    light = [
        replace(recipe, correlation=_LIGHT_DISCOUNT * correlation) for recipe in (recipes[0], *networks[::2])
    ]
    return [*(replace(recipe, correlation=correlation) for recipe in recipes), *light]


def _is_collinear(scaling: Scaling, data: Dataset) -> bool:
    """Whether most directions of the standardised inputs are faint."""
    spread = np.linalg.svd(scaling.inputs(data.X), compute_uv=False)
    return bool(np.median(spread) < 0.1 * spread[0])
