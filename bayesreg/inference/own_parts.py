"""Which models the closed forms cover, and which hold code of the user's own."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from bayesreg.model import hyperpriors, noise, priors
from bayesreg.model.model import Model
from bayesreg.model.networks import MLP, Function, Linear, Network
from bayesreg.model.snapshots import snapshot_of_part

_STOCK_NETWORKS = (MLP, Linear, Function)
# The backends have closed forms for the densities of exactly these.
_STOCK_DENSITIES = (
    *(Model, priors.Gaussian, priors.Laplace, priors.Flat),
    *(noise.Gaussian, noise.Laplace, noise.StudentT, noise.Heteroscedastic),
    *(hyperpriors.Fixed, hyperpriors.Gamma, hyperpriors.NonInformative, hyperpriors.Quadrature),
)


def _densities(part: object) -> Iterator[object]:
    """The part, and those that it holds."""
    yield part
    for held in vars(part).values():
        if isinstance(held, priors.Prior | noise.Noise | hyperpriors.Hyperprior):
            yield from _densities(held)


def own_density(model: Model) -> str | None:
    """The name of the first part that the closed forms do not cover. Such a model takes the general path."""
    return next(
        (type(part).__name__ for part in _densities(model) if type(part) not in _STOCK_DENSITIES), None
    )


def has_users_density(model: Model) -> bool:
    return any(not type(part).__module__.startswith("bayesreg.") for part in _densities(model))


def as_it_stands(model: Model) -> Model:
    """The model with snapshots of the user's networks, which later edits do not reach."""

    def of(network: Network) -> Any:
        network = network.snapshot() if isinstance(network, Function) else network
        return network if type(network) in _STOCK_NETWORKS else snapshot_of_part(network)

    if isinstance(model.noise, noise.Heteroscedastic):
        model = replace(model, noise=replace(model.noise, network=of(model.noise.network)))
    return replace(model, network=of(model.network))
