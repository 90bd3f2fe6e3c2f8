"""What a user's NumPyro model may need from us: names for its parts, and a network to put in it."""

import inspect
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpyro

from bayesreg.data.options import check_instance, check_positive
from bayesreg.data.typing import NumPyroModel, TableLike
from bayesreg.model import priors
from bayesreg.model.layout import Layout
from bayesreg.model.networks import MLP, FeatureNetwork

# The sites of a `latent_function` through which a fit standardises its inputs.
RAW_INPUTS, INPUT_MEAN, INPUT_GAIN = "raw_inputs", "input_mean", "input_gain"


@dataclass(frozen=True)
class Program:
    """A NumPyro model ``model(X, y=None)``, with the roles of its sites stated.

    `fit` takes the bare function too. Wrap it only if `fit` asks you to, or to overrule what it finds.

    Parameters
    ----------
    model : callable
    observed : str, optional
        The sample site with ``obs=y``.
    function : str, optional
        The deterministic site of the regression function, which has y's shape. The default is "f" if there
        is such a site, and otherwise the mean of y.
    hyperparameters : sequence of str, optional
        The sites that `Evidence` optimises, `MAP` integrates out and `Regularized` holds. All other latent
        sites are weights. By default they are the sites that set only other sites' priors, or the noise.

    Examples
    --------
    >>> import numpyro, numpyro.distributions as dist
    >>> import bayesreg as br
    >>> def line(x, y=None):
    ...     mu = numpyro.deterministic("mu", numpyro.sample("slope", dist.Normal(0, 10)) * x)
    ...     numpyro.sample("obs", dist.Normal(mu, numpyro.sample("sigma", dist.HalfNormal(1))), obs=y)
    >>> fit = br.fit([1, 2, 3, 4], [2.1, 3.9, 6.2, 7.8], br.Program(line, function="mu"), br.Evidence())
    >>> list(fit.parameters().index)
    ['slope', 'sigma']
    """

    model: NumPyroModel
    observed: str | None = None
    function: str | None = None
    hyperparameters: Sequence[str] | None = None

    def __post_init__(self) -> None:
        check_instance("model", self.model, Callable, "a NumPyro model, model(X, y=None)")
        with suppress(ValueError):  # some callables have no signature
            taken = list(inspect.signature(self.model).parameters)
            if "y" in taken[2:]:
                raise TypeError(
                    f"a NumPyro model is called as model(X, y); pass {taken[: taken.index('y')]} as one dict"
                )
        check_instance("observed", self.observed, str | None, "the name of a site")
        check_instance("function", self.function, str | None, "the name of a site")
        if (names := self.hyperparameters) is not None:
            check_instance("hyperparameters", names, str | list | tuple | set, "a list of sites' names")
            object.__setattr__(self, "hyperparameters", (names,) if isinstance(names, str) else tuple(names))

    def __call__(self, X: TableLike, y: TableLike = None) -> object:
        return self.model(X, y)

    @classmethod
    def of(cls, model: NumPyroModel) -> "Program":
        return model if isinstance(model, Program) else cls(model)


def latent_function(
    name: str,
    X: TableLike,
    network: FeatureNetwork | None = None,
    prior: priors.Prior | None = None,
    *,
    scale: float = 1.0,
) -> jax.Array:
    """A network with its prior, for use inside a NumPyro model. It returns one value for each row of X.

    Its sites are "weights", "intercept" and "weight_precision", each after `name` and a slash, and its
    values are at the site `name`. Within `fit`, inputs that depend on no latent site are standardised.

    Parameters
    ----------
    name : str
    X : array, (rows, inputs) or (rows,)
    network : MLP or Linear
        ``MLP(10)`` by default.
    prior : a prior from `bayesreg.priors`
        Gaussian by default.
    scale : float
        About how much the function varies, in the units of its result.
    """
    network, prior = network or MLP(), prior or priors.Gaussian()
    check_instance("name", name, str, "a name for its sites")
    check_instance("network", network, FeatureNetwork, "an MLP or Linear")
    check_instance("prior", prior, priors.Prior, "a prior such as priors.Gaussian()")
    check_positive("scale", scale)
    X = jnp.asarray(X, float).reshape(len(X), -1)
    with numpyro.handlers.scope(prefix=name):
        mean = numpyro.deterministic(INPUT_MEAN, jnp.zeros(X.shape[1]))
        gain = numpyro.deterministic(INPUT_GAIN, jnp.ones(X.shape[1]))
        inputs = (numpyro.deterministic(RAW_INPUTS, X) - mean) * gain
        layout = Layout(network, X.shape[1], 1)
        weights = prior.sites(layout)
    return numpyro.deterministic(name, scale * layout(weights, inputs)[0])
