"""Where chains run: each in a thread, or all in one program that JAX shards over devices and hosts."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import ClassVar, TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from numpy.typing import ArrayLike

from bayesreg.data.typing import Indices
from bayesreg.inference.sampling.block import CHAIN_AXIS, Chain, Settings, TransitionBlock
from bayesreg.program.bound import Inputs
from bayesreg.runtime.run import Run
from bayesreg.runtime.threads import cores
from bayesreg.runtime.typing import PyTree

_THREADS_A_CORE = 4  # more threads than cores lets the system even out chains of unequal cost
# The most transitions in a block, whose records are allocated whole: for one chain, and for all at once.
_THREAD_CAPACITY, _VECTORISED_CAPACITY = 100, 16
_MOST_PROGRAMS = 64  # compiled blocks that are kept for later fits

_Value = TypeVar("_Value")


def pick(tree: _Value, index: Indices | int | tuple[slice, ...]) -> _Value:
    return jax.tree.map(lambda values: values[index], tree)


def stack(trees: list[_Value]) -> _Value:
    return jax.tree.map(lambda *parts: np.stack(parts), *trees)


@partial(jax.jit, static_argnums=0)
def _alone(block: TransitionBlock, inputs: Inputs, settings: Settings, chain: Chain) -> tuple[Chain, PyTree]:
    return block(inputs, settings, chain)


@dataclass(frozen=True)
class Threads:
    run: Run
    capacity: ClassVar[int] = _THREAD_CAPACITY
    lockstep: ClassVar[bool] = False
    is_leader: ClassVar[bool] = True

    def put(self, inputs: Inputs) -> Inputs:
        return jax.device_put(inputs)

    def agreed(self, value: _Value) -> _Value:
        return value

    def advance(
        self, block: TransitionBlock, inputs: Inputs, settings: Settings, chains: Chain
    ) -> tuple[Chain, PyTree]:
        """Returns the chains, and their records as (chain, transition, ...)."""

        def advance(number: int) -> tuple[Chain, PyTree]:
            chain, records = jax.device_get(_alone(block, inputs, settings, pick(chains, number)))
            return chain, pick(records, slice(settings.transitions))

        numbers = range(len(chains.seed) if settings.transitions else 1)
        return stack(self.run.map(advance, numbers, workers=min(len(numbers), _THREADS_A_CORE * cores())))


@dataclass(frozen=True)
class Vectorised:
    """Every process holds all the data and gets all the draws; the work on them is what is shared out."""

    mesh: Mesh
    capacity: ClassVar[int] = _VECTORISED_CAPACITY
    lockstep: ClassVar[bool] = True

    @classmethod
    def over(cls, devices: tuple[jax.Device, ...], chains: int, row_shards: int | None) -> "Vectorised":
        # Chains need no communication, so rows are split only among devices that would otherwise idle.
        row_shards = row_shards or len(devices) // math.gcd(chains, len(devices))
        if len(devices) % row_shards or chains % (len(devices) // row_shards):
            raise ValueError(
                f"row_shards={row_shards} must divide the {len(devices)} devices into groups that share "
                f"the {chains} chains equally"
            )
        return cls(Mesh(np.reshape(devices, (-1, row_shards)), (CHAIN_AXIS, "rows")))

    @property
    def is_leader(self) -> bool:
        return not self.mesh.is_multi_process or jax.process_index() == 0

    def put(self, tree: _Value, *axes: str) -> _Value:
        sharding = NamedSharding(self.mesh, PartitionSpec(*axes))

        def place(values: ArrayLike) -> jax.Array:
            values = np.asarray(values)
            return jax.make_array_from_callback(values.shape, sharding, lambda index: values[index])

        return jax.tree.map(place, tree)

    def agreed(self, value: _Value) -> _Value:
        """The leader's value. Clocks and rounding differ between hosts, and all must decide alike."""
        return multihost_utils.broadcast_one_to_all(value) if self.mesh.is_multi_process else value

    def advance(
        self, block: TransitionBlock, inputs: Inputs, settings: Settings, chains: Chain
    ) -> tuple[Chain, PyTree]:
        """Returns the chains, and their records as (chain, transition, ...)."""
        settings, chains = self.agreed((settings, chains))
        program = _together(block, self.mesh)
        chains, records = jax.device_get(program(inputs, self.put(settings), self.put(chains, CHAIN_AXIS)))
        return chains, pick(records, np.s_[:, : settings.transitions])


@lru_cache(maxsize=_MOST_PROGRAMS)
def _together(block: TransitionBlock, mesh: Mesh) -> Callable[..., PyTree]:
    def advance(inputs: Inputs, settings: Settings, chains: Chain) -> tuple[Chain, PyTree]:
        by_rows = NamedSharding(mesh, PartitionSpec("rows"))
        inputs = Inputs(*jax.lax.with_sharding_constraint(inputs[:3], by_rows), inputs.known)  # type: ignore[call-arg]
        return jax.vmap(partial(block, inputs, settings), axis_name=CHAIN_AXIS)(chains)

    return jax.jit(advance, out_shardings=NamedSharding(mesh, PartitionSpec()))
