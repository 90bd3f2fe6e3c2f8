"""Models and backends from plain words, for the command line and the estimator.

Nothing here loads JAX until it is called, so that `bayesreg --help` is quick.
"""

from dataclasses import fields, replace
from typing import Any

import bayesreg as br
from bayesreg.data.options import check_choice

METHODS = ("evidence", "map", "nuts", "hmc", "regularized", "trainbr", "brnn")
# Each word's class.
PRIORS = {"gaussian": "Gaussian", "laplace": "Laplace", "student": "StudentT", "horseshoe": "Horseshoe"}
NOISES = {
    **{
        "gaussian": "Gaussian",
        "laplace": "Laplace",
        "student": "StudentT",
        "heteroscedastic": "Heteroscedastic",
    },
    **{"lognormal": "LogNormal", "gamma": "Gamma", "beta": "Beta"},
    **{"poisson": "Poisson", "negative-binomial": "NegativeBinomial"},
}


def method_named(name: Any, hidden: Any = None) -> Any:
    """Anything but a word is taken for a backend already."""
    if not isinstance(name, str):
        return name
    check_choice("method", name, METHODS)
    if name in ("trainbr", "brnn"):
        preset = br.presets.TrainBR if name == "trainbr" else br.presets.BRNN
        return preset() if hidden is None else preset(hidden)
    return (br.Evidence, br.MAP, br.NUTS, br.HMC, br.Regularized)[METHODS.index(name)]()


def model_named(
    base: Any, method: Any, inputs: int, hidden: Any, activation: Any, prior: Any, groups: Any, noise: Any
) -> Any:
    """`base`, or else the method's default, with the parts that are named. `hidden=0` is linear."""
    if all(part is None for part in (hidden, activation, prior, groups, noise)):
        return base
    model = base or (method.default_model(inputs) if hasattr(method, "default_model") else br.Model())
    if not isinstance(model, br.Model):
        raise TypeError("hidden, activation, prior, groups and noise change a Model, not a NumPyro model")
    network, weights, errors = model.network, model.prior, model.noise
    if hidden in (0, (), [], (0,), [0]):
        network = br.Linear(getattr(network, "intercept", True))
    elif isinstance(network, br.MLP):
        sizes = network.hidden if hidden is None else hidden
        network = replace(network, hidden=sizes, activation=activation or network.activation)
    elif hidden is not None:
        network = br.MLP(hidden, activation or "tanh", intercept=getattr(network, "intercept", True))
    elif activation is not None:
        raise ValueError(f"activation needs an MLP, but the model's network is {type(network).__name__}")
    if prior is not None:
        check_choice("prior", prior, PRIORS)
        weights = _as_kind(getattr(br.priors, PRIORS[prior]), weights)
    if noise is not None:
        check_choice("noise", noise, NOISES)
        errors = _noise_named(noise, errors)
    return replace(
        model, network=network, prior=replace(weights, groups=groups or weights.groups), noise=errors
    )


def _as_kind(kind: Any, part: Any) -> Any:
    """A part of another kind, with every option that the two kinds share."""
    shared = {field.name for field in fields(kind)} & set(vars(part))
    return kind(**{name: getattr(part, name) for name in shared})


def _noise_named(name: str, given: Any) -> Any:
    is_varying = isinstance(given, br.noise.Heteroscedastic)
    if name == "heteroscedastic":
        return given if is_varying else br.noise.Heteroscedastic(given)
    return _as_kind(getattr(br.noise, NOISES[name]), given.base if is_varying else given)
