"""Regression functions: multilayer perceptrons, linear models and users' own functions."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal

import jax
import jax.numpy as jnp
import numpy as np

from bayesreg.data.options import check_choice, check_count, check_instance
from bayesreg.data.tables import Array
from bayesreg.model.activations import ACTIVATIONS
from bayesreg.model.snapshots import Snapshot
from bayesreg.runtime.typing import PyTree

Role = Literal["hidden", "bias", "output", "linear", "parameter", "intercept"]


@dataclass(frozen=True)
class Block:
    """One array of weights. A matrix is (units, inputs); `layer` names its group under groups="layer"."""

    name: str
    shape: tuple[int, ...]
    role: Role
    layer: str
    reads_inputs: bool = False

    @property
    def size(self) -> int:
        return int(np.prod(self.shape))


class Network(ABC):
    """A function of inputs and of blocks of weights. An intercept, if any, is the last block."""

    standardizes: ClassVar[bool] = True

    @abstractmethod
    def blocks(self, inputs: int, outputs: int) -> tuple[Block, ...]: ...

    @abstractmethod
    def apply(self, blocks: Sequence[jax.Array], X: jax.Array) -> jax.Array:
        """The function at the rows of X, as (outputs, rows): rows last is the fast layout."""


class FeatureNetwork(Network):
    """A network that ends in a linear map of features, which samplers can integrate out."""

    intercept: bool

    @abstractmethod
    def features(self, blocks: Sequence[jax.Array], X: jax.Array) -> list[jax.Array]:
        """What each of the last blocks multiplies, each (features, rows); the intercept is left out."""

    def apply(self, blocks: Sequence[jax.Array], X: jax.Array) -> jax.Array:
        return self.read_out(blocks, self.features(blocks, X))

    def read_out(self, blocks: Sequence[jax.Array], features: Sequence[jax.Array]) -> jax.Array:
        matrices = blocks[:-1] if self.intercept else blocks
        terms = [matrix @ part for matrix, part in zip(matrices[-len(features) :], features, strict=True)]
        f = sum(terms[1:], terms[0])
        return f + blocks[-1][:, None] if self.intercept else f

    def _intercept_block(self, outputs: int) -> tuple[Block, ...]:
        return (Block("intercept", (outputs,), "intercept", "intercept"),) if self.intercept else ()


@dataclass(frozen=True)
class MLP(FeatureNetwork):
    """A multilayer perceptron with a linear output layer.

    Parameters
    ----------
    hidden : int or sequence of int
        Units in each hidden layer.
    activation : {"tanh", "erf", "logistic", "relu", "softplus", "silu"}
    bypass : bool
        Add a linear term from the inputs straight to the outputs.
    intercept : bool
        Add a constant to each output. It belongs to no weight group.
    """

    hidden: tuple[int, ...] = (10,)
    activation: str = "tanh"
    bypass: bool = False
    intercept: bool = True

    def __post_init__(self) -> None:
        widths = tuple(self.hidden) if isinstance(self.hidden, Iterable) else (self.hidden,)
        if not widths:
            raise ValueError("hidden must list at least one layer; for none, use Linear()")
        for width in widths:
            check_count("hidden", width)
        object.__setattr__(self, "hidden", tuple(map(int, widths)))
        check_choice("activation", self.activation, ACTIVATIONS)
        check_instance("bypass", self.bypass, bool, "True or False")
        check_instance("intercept", self.intercept, bool, "True or False")

    def blocks(self, inputs: int, outputs: int) -> tuple[Block, ...]:
        blocks = []
        for depth, shape in enumerate(zip(self.hidden, (inputs, *self.hidden), strict=False), 1):
            blocks.append(Block(f"layer{depth}", shape, "hidden", f"layer{depth}", depth == 1))
            blocks.append(Block(f"bias{depth}", shape[:1], "bias", f"bias{depth}"))
        blocks.append(Block("output", (outputs, self.hidden[-1]), "output", "output"))
        if self.bypass:
            blocks.append(Block("bypass", (outputs, inputs), "linear", "bypass", True))
        return (*blocks, *self._intercept_block(outputs))

    def activities(
        self, blocks: Sequence[jax.Array], X: jax.Array, bias_as_column: bool = False
    ) -> list[jax.Array]:
        """The inputs and then each hidden layer's outputs, each (units, rows).

        `bias_as_column` gets the biases' gradient from the same product as the matrix's, which is quicker.
        """
        layers = [X.T]
        for depth in range(len(self.hidden)):
            matrix, bias = blocks[2 * depth : 2 * depth + 2]
            if bias_as_column:
                ones = jnp.ones((1, len(X)), X.dtype)
                summed = jnp.column_stack([matrix, bias]) @ jnp.concatenate([layers[-1], ones])
            else:
                summed = matrix @ layers[-1] + bias[:, None]
            layers.append(ACTIVATIONS[self.activation].in_jax(summed))
        return layers

    def features(self, blocks: Sequence[jax.Array], X: jax.Array) -> list[jax.Array]:
        last = self.activities(blocks, X)[-1]
        return [last, X.T] if self.bypass else [last]


@dataclass(frozen=True)
class Linear(FeatureNetwork):
    """A linear model. Its intercept belongs to no weight group, so it is not shrunk."""

    intercept: bool = True

    def __post_init__(self) -> None:
        check_instance("intercept", self.intercept, bool, "True or False")

    def blocks(self, inputs: int, outputs: int) -> tuple[Block, ...]:
        return (Block("linear", (outputs, inputs), "linear", "linear", True), *self._intercept_block(outputs))

    def features(self, blocks: Sequence[jax.Array], X: jax.Array) -> list[jax.Array]:
        return [X.T]


@dataclass(frozen=True)
class Standardizing(FeatureNetwork):
    """A network for the log of the noise's scale that takes raw inputs, and answers in raw units."""

    network: FeatureNetwork
    x_mean: tuple[float, ...]
    x_gain: tuple[float, ...]
    y_scale: tuple[float, ...]
    intercept: ClassVar[bool] = True  # type: ignore[misc]

    @property
    def unit(self) -> Array:
        return np.array(self.y_scale)[:, None]

    def blocks(self, inputs: int, outputs: int) -> tuple[Block, ...]:
        return self.network.blocks(inputs, outputs)

    def inputs(self, X: Any) -> Any:
        return (X - np.array(self.x_mean)) * np.array(self.x_gain)

    def features(self, blocks: Sequence[jax.Array], X: jax.Array) -> list[jax.Array]:
        return self.network.features(blocks, self.inputs(X))

    def apply(self, blocks: Sequence[jax.Array], X: jax.Array) -> jax.Array:
        return super().apply(blocks, X) + np.log(self.unit)


@dataclass(frozen=True)
class Function(Network):
    """Any differentiable JAX function of a pytree of parameters. It gets the data unscaled.

    In a `Model` its parameters have a flat prior unless you give another.

    Parameters
    ----------
    f : callable
        ``f(params, X)`` with X of shape (rows, inputs), returning (rows,) or (rows, outputs).
        Each row of the result may depend on that row of X alone.
    init : pytree of numbers or arrays
        Starting values. Under groups="layer" each top-level entry of a dict is a group.
    """

    f: Callable[[PyTree, jax.Array], jax.Array]
    init: PyTree = field(compare=False)
    # Compiled code depends on the shapes of `init`, not on its values.
    _tree: jax.tree_util.PyTreeDef = field(init=False, repr=False)
    _blocks: tuple[Block, ...] = field(init=False, repr=False)
    standardizes: ClassVar[bool] = False

    def __post_init__(self) -> None:
        check_instance("f", self.f, Callable, "a function f(params, X)")
        leaves, tree = jax.tree.flatten_with_path(self.init)
        blocks = []
        for path, leaf in leaves:
            name = jax.tree_util.keystr(path, simple=True, separator=".") or "parameters"
            if np.asarray(leaf).dtype.kind not in "iuf" or not np.isfinite(leaf).all():
                raise ValueError(f"init must hold finite numbers, but {name!r} is {leaf!r}")
            is_flat_list = len(path) == 1 and np.ndim(leaf) == 0 and not isinstance(self.init, dict)
            layer = "parameters" if is_flat_list else name.split(".")[0]
            blocks.append(Block(name, np.shape(leaf), "parameter", layer))
        if not sum(block.size for block in blocks):
            raise ValueError("init holds no parameters")
        object.__setattr__(self, "_tree", tree)
        object.__setattr__(self, "_blocks", tuple(blocks))

    def blocks(self, inputs: int, outputs: int) -> tuple[Block, ...]:
        return self._blocks

    def snapshot(self) -> "Function":
        """With `f` and `init` as they are now, whatever becomes of them and of the globals that `f` reads."""
        return replace(self, f=Snapshot(self.f), init=copy.deepcopy(self.init))

    def pytree(self, blocks: Sequence[PyTree]) -> PyTree:
        return jax.tree.unflatten(self._tree, blocks)

    def start(self) -> Array:
        return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(self.init)]).astype(float)

    def result_shape(self, rows: int, inputs: int) -> tuple[int, ...]:
        """The shape that `f` returns, found without running or compiling it."""
        blocks = [jax.ShapeDtypeStruct(block.shape, jnp.result_type(float)) for block in self._blocks]
        X = jax.ShapeDtypeStruct((rows, inputs), jnp.result_type(float))
        return jax.eval_shape(self.f, self.pytree(blocks), X).shape

    def apply(self, blocks: Sequence[jax.Array], X: jax.Array) -> jax.Array:
        return self.f(self.pytree(blocks), X).reshape(len(X), -1).T
