"""Everything that a run of chains knows, and the revisions that warm-up makes to it."""

from dataclasses import dataclass, field

import numpy as np

from bayesreg.data.tables import Array
from bayesreg.inference.sampling.block import Chain, averaging_from
from bayesreg.inference.sampling.metric import Metric
from bayesreg.inference.sampling.placement import pick, stack
from bayesreg.inference.sampling.transition import Rung
from bayesreg.runtime.typing import PyTree

_QUARTER_SWING = 1.5  # about pi / 2, the time for it in a normal of unit deviation
_LENGTHS = (1.5, 4.0)  # the shortest and longest trajectory, in deviations of the metric; see `_length`
_MOST_STEP_GAIN = 0.2  # in a chain's log step from pooling, as its own place may need short steps
_RECENT_GRADIENTS = 50  # the last of each chain's window, from nearest to where it now is
_TINY = 1e-30  # keeps the ratio at one where all the gradients are zero


@dataclass
class Progress:
    """The part of a run's state that is plain numbers and text.

    `done` counts each chain's transitions in this stage, of which every `thinning`-th is kept.
    """

    single: bool
    target_accept: float
    stage: int = 0
    iteration: int = 0
    done: int = 0
    thinning: int = 1
    divergences: int = 0
    retunings: int = 0
    interventions: list[str] = field(default_factory=list)


@dataclass
class State:
    """`chains` are (chain, temperature, ...). `blocks` are this stage's records, (chain, draw, ...)."""

    chains: Chain
    rungs: Rung
    progress: Progress
    blocks: list[dict[str, PyTree]] = field(default_factory=list)

    @property
    def log_step(self) -> Array:
        return self.chains.averaging[1]

    def begin(self, stage: int) -> None:
        self.blocks, self.progress.stage = [], stage
        self.progress.done, self.progress.divergences, self.progress.thinning = 0, 0, 1

    def set_steps(self, log_step: Array) -> None:
        self.chains = self.chains._replace(averaging=averaging_from(log_step))

    def retune(self, z: Array, gradients: Array, tune_length: bool) -> None:
        """Revise each temperature's metric from (chain, draw, temperature, round coordinates)."""
        rungs, shifts = [], []
        for number in range(z.shape[2]):
            old, draws, slopes = pick(self.rungs, number), z[:, :, number], gradients[:, :, number]
            metric = old.metric.updated(draws, slopes)
            rung = old._replace(metric=metric, inverse_metric=metric.inverse())
            rungs.append(rung._replace(length=_length(rung, old.metric(draws))) if tune_length else rung)
            shifts.append(_step_shift(old.inverse_metric, metric, slopes))
        self.rungs = stack(rungs)
        self.set_steps(self.log_step + shifts)

    def pool_steps(self) -> None:
        """A chain that ended its warm-up in an easy place will meet the others' hard ones."""
        self.set_steps(np.minimum(self.log_step.mean(axis=0), self.log_step + _MOST_STEP_GAIN))

    def restart(self, stuck: tuple[int, ...], superchains: int) -> None:
        """Move stuck chains to where sound ones are. They keep their own random numbers."""
        source = np.arange(len(self.chains.seed))
        sound = np.delete(source, stuck)
        for turn, chain in enumerate(stuck):
            relatives = sound[sound % superchains == chain % superchains]
            choice = relatives if len(relatives) else sound
            source[chain] = choice[turn % len(choice)]
        self.chains = pick(self.chains, source)._replace(seed=self.chains.seed)
        moves = ", ".join(f"{chain} (from {source[chain]})" for chain in stuck)
        self.progress.interventions.append(f"restarted stuck chain{'s' * (len(stuck) > 1)} {moves}")


def _length(rung: Rung, positions: Array) -> Array:
    """A quarter of a swing: half of one would only mirror each draw. Predictions gain nothing past four."""
    spread = np.sqrt(rung.inverse_metric(positions).var(axis=1).mean())
    return np.clip(_QUARTER_SWING * spread, *_LENGTHS)


def _step_shift(old_inverse: Metric, new: Metric, gradients: Array) -> float:
    """The change in the log step that keeps the change in energy over one step as it was."""
    before = gradients[:, -_RECENT_GRADIENTS:].reshape(-1, gradients.shape[-1])
    after = new.transposed()(old_inverse.transposed()(before))
    return 0.5 * float(np.log((np.sum(before**2) + _TINY) / (np.sum(after**2) + _TINY)))
