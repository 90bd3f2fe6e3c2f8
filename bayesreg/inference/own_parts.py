"""Models with code of the user's own in them: a `Function`, or a subclass of one of the parts."""

from dataclasses import replace
from typing import Any

from bayesreg.model import hyperpriors, noise, priors
from bayesreg.model.model import Model
from bayesreg.model.networks import MLP, Function, Linear
from bayesreg.model.snapshots import snapshot_of_part

_STOCK_NETWORKS = (MLP, Linear, Function)
# The backends have closed forms for the densities of exactly these.
_STOCK_DENSITIES = (
    *(Model, priors.Gaussian, priors.Laplace, priors.Flat, type(None)),
    *(noise.Gaussian, noise.Laplace, noise.StudentT, noise.Heteroscedastic),
    *(hyperpriors.Fixed, hyperpriors.Gamma, hyperpriors.NonInformative, hyperpriors.Quadrature),
)


def own_density(model: Model) -> str | None:
    """The name of the first part whose density the user wrote. No closed form applies then."""
    parts: list[Any] = [model, model.prior, model.prior.hyperprior, model.noise]
    parts.append(getattr(model.noise, "hyperprior", None))
    if isinstance(model.noise, noise.Heteroscedastic):
        parts += [model.noise.base, model.noise.prior, model.noise.prior.hyperprior]
    return next((type(part).__name__ for part in parts if type(part) not in _STOCK_DENSITIES), None)


def as_it_stands(model: Model) -> Model:
    """The model with snapshots of the user's networks, which later edits do not reach."""

    def of(network: Any) -> Any:
        network = network.snapshot() if isinstance(network, Function) else network
        return network if type(network) in _STOCK_NETWORKS else snapshot_of_part(network)

    if isinstance(model.noise, noise.Heteroscedastic):
        model = replace(model, noise=replace(model.noise, network=of(model.noise.network)))
    return replace(model, network=of(model.network))
