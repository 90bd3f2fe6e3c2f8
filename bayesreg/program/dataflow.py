"""What depends on what in a JAX function, read from its traced form without running or compiling it."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
from jax.extend import core

from bayesreg.runtime.typing import PyTree

# Operations that are linear in their operands taken together, apart from any indices.
_LINEAR = frozenset(
    {
        *("add", "add_any", "sub", "neg", "reduce_sum", "cumsum", "convert_element_type", "copy", "select_n"),
        *("broadcast_in_dim", "reshape", "squeeze", "expand_dims", "transpose", "rev", "pad", "tile"),
        *("slice", "concatenate", "split", "stack", "unstack"),
        *("gather", "dynamic_slice", "dynamic_update_slice", "scatter", "scatter-add"),
    }
)
_PRODUCTS = frozenset({"mul", "dot_general"})
_CALLS = frozenset({"jit", "pjit", "closed_call", "custom_jvp_call", "custom_vjp_call", "checkpoint"})


@dataclass(frozen=True)
class Flow:
    """The arguments that a value depends on.

    It is not linear in those of `nonlinear`, even with the others held. Those of `looked_up` reached it
    through an index that itself depends on an argument.
    """

    sources: frozenset[Hashable] = frozenset()
    nonlinear: frozenset[Hashable] = frozenset()
    looked_up: frozenset[Hashable] = frozenset()
    products: frozenset["Product"] = field(default=frozenset(), compare=False)

    @property
    def linear(self) -> frozenset[Hashable]:
        return self.sources - self.nonlinear

    def __or__(self, other: "Flow") -> "Flow":
        return Flow(*(mine | vars(other)[name] for name, mine in vars(self).items()))


class Product(NamedTuple):
    """A multiplication on the way to a value. Each is listed in both orders."""

    first: Flow
    second: Flow
    is_matrix_product: bool


def flows(
    function: Callable[[Mapping[Hashable, PyTree]], PyTree], arguments: Mapping[Hashable, PyTree]
) -> PyTree:
    """The function's result with a `Flow` for each array. Its sources are the keys of `arguments`."""
    traced, shapes = jax.make_jaxpr(
        lambda *values: function(dict(zip(arguments, values, strict=True))), return_shape=True
    )(*arguments.values())
    found = _follow(traced.jaxpr, [Flow(frozenset([key])) for key in arguments])
    return jax.tree.unflatten(jax.tree.structure(shapes), found)


def merged(tree: PyTree) -> Flow:
    result = Flow()
    for flow in jax.tree.leaves(tree):
        result |= flow
    return result


def _follow(jaxpr: Any, inputs: Sequence[Flow]) -> list[Flow]:
    known = dict(zip(jaxpr.invars, inputs, strict=True))

    def read(variable: Any) -> Flow:
        return Flow() if isinstance(variable, core.Literal) else known.get(variable, Flow())

    for equation in jaxpr.eqns:
        operands, name = list(map(read, equation.invars)), equation.primitive.name
        inner = equation.params.get("jaxpr", equation.params.get("call_jaxpr"))
        if name in _CALLS and inner is not None:
            results = _follow(getattr(inner, "jaxpr", inner), operands)
        else:
            results = [_result(name, operands)] * len(equation.outvars)
        known.update(zip(equation.outvars, results, strict=True))
    return list(map(read, jaxpr.outvars))


def _result(operation: str, operands: Sequence[Flow]) -> Flow:
    whole = merged(operands)
    if operation in _PRODUCTS:
        first, second = operands
        is_matrix = operation == "dot_general"
        products = frozenset({Product(first, second, is_matrix), Product(second, first, is_matrix)})
        return whole | Flow(nonlinear=first.sources & second.sources, products=products)
    if operation == "div":
        above, below = operands
        return whole | Flow(nonlinear=below.sources, products=frozenset({Product(below, above, False)}))
    if operation == "gather" and operands[1].sources:
        return whole | Flow(looked_up=operands[0].sources)
    return whole if operation in _LINEAR else whole | Flow(nonlinear=whole.sources)
