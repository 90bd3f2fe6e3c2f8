"""A NumPyro program bound to data: what every backend starts from when it has no closed forms."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import jax
import numpy as np

from bayesreg.data.dataset import Dataset
from bayesreg.data.scaling import Scaling
from bayesreg.data.tables import Array
from bayesreg.data.typing import Floats, NumPyroModel
from bayesreg.inference.own_parts import has_users_density
from bayesreg.inference.problem import Problem
from bayesreg.inference.results import estimates
from bayesreg.model.program import INPUT_GAIN, INPUT_MEAN, RAW_INPUTS, Program
from bayesreg.model.snapshots import Snapshot
from bayesreg.posterior.programs import ProgramDraws
from bayesreg.program import checks
from bayesreg.program.bound import INPUTS, BoundProgram, Inputs, Trace, bind, uneven_weights


@dataclass(frozen=True, eq=False)
class ProgramProblem:
    """`model` is what the user gave, and `program` its snapshot.

    For a `Model` with parts of the user's own, `stock` is its problem, whose scaled data the program gets.
    """

    model: Any
    program: Program
    data: Dataset
    stock: Problem | None = None

    @classmethod
    def of(cls, model: NumPyroModel, data: Dataset) -> "ProgramProblem":
        """A user's own program, which is checked for what can be seen without compiling."""
        program = Program.of(model)
        problem = cls(model, replace(program, model=Snapshot(program.model)), data)
        checks.check_structure(problem.bound)
        if problem.bound.pooled and uneven_weights(data) is not None:
            raise ValueError(
                f"the site {problem.bound.pooled[0]!r} sums over the rows, so sample_weight cannot apply to "
                "it; give it a term for each row"
            )
        return problem

    @classmethod
    def of_parts(cls, stock: Problem, for_sampling: bool = False) -> "ProgramProblem":
        model = stock.program.for_scaled(stock.scaling.y_scale)
        if for_sampling:
            model = replace(model, prior=model.prior.for_sampling())
        return cls(
            stock.model, Program(Snapshot(model) if has_users_density(model) else model), stock.data, stock
        )

    @cached_property
    def bound(self) -> BoundProgram:
        return bind(self.program, self.data, self.stock.X.shape if self.stock else None)

    @property
    def size(self) -> int:
        return sum(site.size for site in self.bound.latent)

    @property
    def scaling(self) -> Scaling:
        return self.stock.scaling if self.stock else Scaling.identity(self.data)

    @cached_property
    def count(self) -> float:
        return float(self.data.row_weights.sum()) * self.data.y.shape[1]

    @cached_property
    def inputs(self) -> Inputs:
        """The first use compiles, and checks what needs a run on the data."""
        X, y = (self.stock.X, self.stock.y.T) if self.stock else (self.data.X, self.data.y)
        inputs = Inputs(X, y, uneven_weights(self.data), {})
        rng = np.random.default_rng(0)
        anywhere = {site.name: rng.uniform(-0.5, 0.5, site.shape) for site in self.bound.latent}
        likelihood = (
            f"{type(self.model.noise).__name__} noise" if self.stock else f"the site {self.bound.observed!r}"
        )
        checks.check_values(self.bound, inputs, anywhere, likelihood)
        if self.stock and self.stock.scaling.is_standardizing:
            return inputs._replace(known=self.model.noise.known_sites(y, self.data.row_weights))
        return inputs._replace(known=_input_scalings(self.bound, inputs, anywhere))

    @property
    def function_unit(self) -> Floats:
        """What a unit of a `Model`'s network is in f, for each output."""
        return self.inputs.known.get("y_scale", 1.0)

    def seeds(self, rng: np.random.Generator, restart: int) -> dict[str, Array]:
        """For a `Model`, starting values of the sites that hold its weights."""
        if self.stock is None:
            return {}
        layout, noise = self.stock.layout, self.model.noise
        weights = layout.random_weights(rng, self.stock.X, restart)
        if layout.intercepts:
            support = noise.support(layout.inputs, self.bound.y_shape)
            mean = noise.linked(np.average(self.stock.y, 1, self.data.row_weights), support)
            weights[-layout.intercepts :] = (mean - self.inputs.known.get("y_mean", 0)) / self.function_unit
        shapes = {site.name: site.shape for site in self.bound.latent}
        return {
            name: value for name, value in layout.sites(weights).items() if shapes.get(name) == value.shape
        }

    def posterior(self, sites: dict[str, Array], **others: Any) -> ProgramDraws:
        latent = tuple(site.name for site in self.bound.latent)
        scaling, known = self.stock.scaling if self.stock else None, self.inputs.known
        sites = {name: sites[name] for name in self.bound.kept if name not in known}
        return ProgramDraws(sites, self.program, latent, self.data, scaling, known, **others)

    def fit_fields(self, values: Mapping[str, Array]) -> dict[str, Any]:
        """Those of a `Fit`. For a `Model` they include its weights, from typical `values` of its sites."""
        fields = {"model": self.model, "data": self.data, "scaling": self.scaling}
        if self.stock is None or not {"weight_precision", *self.stock.layout.sites(np.zeros(0))} <= set(
            values
        ):
            return fields
        layout, precision = self.stock.layout, values["weight_precision"]
        if "noise_precision" in values:
            return estimates(
                self.stock,
                layout.from_sites(values),
                precision,
                values["noise_precision"] * self.function_unit**2,
            )
        by_group = self.stock.by_group(precision)
        return fields | {
            "layout": layout,
            "weight_vector": layout.from_sites(values),
            "weight_precision": by_group,
        }

    @property
    def notes(self) -> tuple[str, ...]:
        note = "The groups serve only for scores; what a group's rows share is up to your model."
        return (note,) * (self.stock is None and self.data.groups is not None)


def _input_scalings(bound: BoundProgram, inputs: Inputs, free: dict[str, Array]) -> dict[str, Array]:
    """The sites that standardise each `latent_function` whose inputs depend on the data alone."""
    known = {}
    for name, values in (_raw_inputs(bound, inputs, free) if bound.networks else {}).items():
        mean = np.average(values, 0, inputs.row_weights)
        std = np.sqrt(np.average((values - mean) ** 2, 0, inputs.row_weights))
        known[f"{name}/{INPUT_MEAN}"] = mean
        known[f"{name}/{INPUT_GAIN}"] = np.divide(
            1, std, out=np.zeros(len(std)), where=std > 1e-14 * abs(mean)
        )
    return known


@partial(jax.jit, static_argnums=0)
def _raw_inputs(bound: BoundProgram, inputs: Inputs, free: dict[str, Array]) -> dict[str, jax.Array]:
    def raw(trace: Trace) -> dict[str, jax.Array]:
        return {name: trace[f"{name}/{RAW_INPUTS}"]["value"] for name in bound.networks}

    flows = bound.flows(raw)
    found = raw(bound.trace(inputs, free)).items()
    return {name: X for name, X in found if flows[name].sources == {INPUTS} and len(X) == len(inputs.X)}
