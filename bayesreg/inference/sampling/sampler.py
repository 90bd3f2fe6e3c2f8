"""The course of a run: windows of warm-up, then draws until there are enough, mending faults on the way."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace

import jax
import numpy as np

from bayesreg.data.tables import Array
from bayesreg.inference.sampling.block import Chain, Settings, TransitionBlock, averaging_from
from bayesreg.inference.sampling.checkpoint import Checkpoint
from bayesreg.inference.sampling.placement import Threads, Vectorised, pick, stack
from bayesreg.inference.sampling.starts import Setup
from bayesreg.inference.sampling.state import Progress, State
from bayesreg.inference.sampling.tempering import Ladder
from bayesreg.inference.sampling.transition import Kernel, Rung
from bayesreg.posterior.diagnostics import MOST_DIVERGENT, frozen_chains, lagging_chains
from bayesreg.runtime.run import Run
from bayesreg.runtime.typing import PyTree

_BLOCK_SECONDS = 1.0  # the clock, the progress bar and the checkpoint are seen to between blocks
_WINDOW_EDGES = (0.0, 0.15, 0.35, 0.7, 1.0)  # shares of the warm-up; the last window tunes only the step
_SAMPLING = len(_WINDOW_EDGES) - 1
_WARMUP_SHARE_OF_BUDGET = 0.2  # the rest is for draws
_FIRST_STEP = 0.03  # short, as the first metric is only a guess
_FIRST_LENGTH = 3.0  # in deviations of the metric; within the range that warm-up then chooses from
_MOST_ROUNDING = 0.1  # nats of error in the single-precision density; more would have many moves rejected
_MOST_RETUNINGS = 3  # each throws away the draws so far
_LEAST_WARMUP_TO_RETUNE = 20  # transitions; a shorter warm-up has too few in a window to mend anything
_TUNING_CHAINS = 32  # whose positions and gradients are kept, which bounds memory on a GPU
_UNSETTLED_PART = 3  # the first of this many parts of a window says little about where a chain settles
_LEAST_TO_RESPACE = 4  # settled draws of each chain, for the spread of the log-likelihood
_LEAST_IN_WINDOW, _LEAST_DRAWS = 2, 8  # transitions that are made even if the time is over
_FIRST_CHECK, _MOST_KEPT = 1000, 10_000  # draws of all the chains together
_FIRST_CHECK_EACH, _MOST_KEPT_EACH = 32, 64  # floors on those for each chain, as diagnostics need some length
_SEED_STREAM = 2**20  # apart from the streams of the starts, which are numbered from zero

Records = dict[str, PyTree]


@dataclass(frozen=True)
class Plan:
    """Without `draws`, sampling goes on until there are enough. Without `length`, warm-up tunes it."""

    chains: int
    warmup: int
    draws: int | None
    kernel: Kernel
    target_accept: float
    length: float | None
    ladder: Ladder | None


class Sampler:
    def __init__(
        self, setup: Setup, plan: Plan, place: Threads | Vectorised, run: Run, checkpoint: Checkpoint | None
    ) -> None:
        self._setup, self.plan, self._place, self._run = setup, plan, place, run
        self._checkpoint, self._inputs, self._pace = checkpoint, place.put(setup.inputs), np.inf
        *seeds, self._seed = run.rng(_SEED_STREAM).integers(2**62, size=plan.chains + 1)
        fresh = self._first_state(np.array(seeds))
        self.state = checkpoint.load(fresh) if checkpoint else fresh

    def _first_state(self, seeds: Array) -> State:
        setup, plan = self._setup, self.plan
        powers = list(plan.ladder.first_powers()) if plan.ladder else [None]
        rungs = [
            Rung(setup.metric, setup.metric.inverse(), plan.length or _FIRST_LENGTH, power)
            for power in powers
        ]
        origin = np.tile(np.arange(plan.chains)[:, None] % len(setup.starts), len(powers))
        averaging = averaging_from(np.full(origin.shape, np.log(_FIRST_STEP)))
        chains = Chain(setup.starts[origin], pick(setup.memory, origin), averaging, seeds)
        return State(chains, stack(rungs), Progress(setup.allows_single, plan.target_accept))

    def sample(self, are_enough: Callable[[Records], bool]) -> Records:
        """The draws' "sites", "stats" and "log_likelihood", each (chain, draw, ...)."""
        plan = self.plan
        total = None if plan.draws is None else plan.warmup + plan.draws
        with self._run.bar(plan.kernel.algorithm, " draws", total) as self._bar:
            self._advance(0)  # compile before the budget is shared out
            while True:
                self._warm_up()
                if self._draw(are_enough):
                    return pick(self._records(), np.s_[:, : plan.draws])

    def _now(self) -> float:
        return float(self._place.agreed(self._run.elapsed))

    def _warm_up(self) -> None:
        state, begun = self.state, self._now()
        for stage in range(state.progress.stage, _SAMPLING):
            first, last = (round(edge * self.plan.warmup) for edge in _WINDOW_EDGES[stage : stage + 2])
            share = _WINDOW_EDGES[stage + 1] * _WARMUP_SHARE_OF_BUDGET
            self._fill(last - first, begun + share * (self._run.budget - begun), least=_LEAST_IN_WINDOW)
            if state.blocks:
                self._revise(self._records(), is_last=stage + 1 == _SAMPLING)
            state.begin(stage + 1)

    def _revise(self, window: Records, is_last: bool) -> None:
        state, ladder = self.state, self.plan.ladder
        settled = window["log_likelihood"][:, window["log_likelihood"].shape[1] // _UNSETTLED_PART :]
        if is_last:
            state.pool_steps()
        elif state.progress.single and self._place.agreed(
            not np.median(np.abs(window["rounding"])) < _MOST_ROUNDING
        ):
            state.progress.single = False
            state.progress.interventions.append("went over to double precision, as the noise is very small")
            state.set_steps(np.maximum(state.log_step, np.log(_FIRST_STEP)))
        else:
            if self._setup.target.size:
                state.retune(window["z"], window["gradient"], self.plan.length is None)
            if ladder and settled.shape[1] >= _LEAST_TO_RESPACE:
                state.rungs = state.rungs._replace(
                    power=ladder.respaced(state.rungs.power, np.vstack(settled))
                )
            if state.progress.stage > 0:
                self._restart(lagging_chains(settled[..., 0]))

    def _restart(self, stuck: set[int]) -> bool:
        # Where most chains are apart from the best, copying it would only hide that there are many modes.
        if not 0 < len(stuck) <= self.plan.chains // 2:
            return False
        self.state.restart(tuple(sorted(stuck)), len(self._setup.starts))
        return True

    def _draw(self, are_enough: Callable[[Records], bool]) -> bool:
        """False if the draws were given up for more warm-up. Checks fall at counts, never at times."""
        plan, progress = self.plan, self.state.progress
        goal = max(_FIRST_CHECK // plan.chains, _FIRST_CHECK_EACH)
        while goal < progress.done:
            goal += goal // 2
        while True:
            self._fill(min(goal, plan.draws or goal), self._run.budget, least=_LEAST_DRAWS)
            if self._now() >= self._run.budget:
                return True
            if self._mended():
                return False
            if plan.draws is None:
                self._thin()
                if self._place.agreed(are_enough(self._records())):
                    return True
            elif progress.done >= plan.draws:
                return True
            goal += goal // 2

    def _mended(self) -> bool:
        """Deal with stuck chains or divergences, if there is time to warm up and sample again."""
        state, progress = self.state, self.state.progress
        can_warm_up = self.plan.warmup >= _LEAST_WARMUP_TO_RETUNE and progress.retunings < _MOST_RETUNINGS
        if not can_warm_up or self._now() > self._run.budget / 2:
            return False
        share = progress.divergences / (progress.done * self.plan.chains)
        records = self._records(("log_likelihood", "stats"))
        frozen = frozen_chains(records["stats"]["acceptance_rate"])
        # A frozen chain may be in a tight place that belongs to the posterior, so shorter steps come first.
        is_restarted = self._restart(
            lagging_chains(records["log_likelihood"][..., 0]) | (frozen if progress.retunings else set())
        )
        if share > MOST_DIVERGENT or frozen:
            cause = f"{share:.1%} divergences" if share > MOST_DIVERGENT else "a chain froze"
            progress.target_accept += (1 - progress.target_accept) / 2
            progress.interventions.append(
                f"tuned again for target_accept={progress.target_accept:.3g}, after {cause}"
            )
        elif not is_restarted:
            return False
        progress.retunings += 1
        state.set_steps(state.log_step)
        state.begin(_SAMPLING - 2)
        return True

    def _thin(self) -> None:
        """Keep memory and the cost of predicting bounded, however long the chains take to agree."""
        state, most = self.state, max(_MOST_KEPT // self.plan.chains, _MOST_KEPT_EACH)
        if state.progress.done // state.progress.thinning > most:
            state.blocks = [pick(self._records(), np.s_[:, ::2])]
            state.progress.thinning *= 2

    def _records(self, names: tuple[str, ...] = ()) -> Records:
        blocks = [{name: block[name] for name in names or block} for block in self.state.blocks]
        return jax.tree.map(lambda *parts: np.concatenate(parts, axis=1), *blocks)

    def _fill(self, goal: int, until: float, least: int) -> None:
        """Run blocks until this stage has `goal` transitions, or its time is over and it has `least`."""
        state, progress = self.state, self.state.progress
        while progress.done < goal and ((left := until - self._now()) > 0 or progress.done < least):
            affordable = np.clip(min(_BLOCK_SECONDS, left) / self._pace, 1, self._place.capacity)
            count, began = min(int(self._place.agreed(affordable)), goal - progress.done), time.perf_counter()
            state.chains, records = self._advance(count)
            self._pace = (time.perf_counter() - began) / count
            self._keep(records)
            progress.iteration, progress.done = progress.iteration + count, progress.done + count
            if self._checkpoint and self._place.is_leader:
                self._checkpoint.save(state)
            self._bar.update(count)

    def _keep(self, records: Records) -> None:
        progress = self.state.progress
        for_tuning = {
            name: records.pop(name)[:_TUNING_CHAINS].copy() for name in ("z", "gradient", "rounding")
        }
        if progress.stage < _SAMPLING:
            self.state.blocks.append(for_tuning | {"log_likelihood": records["log_likelihood"].copy()})
        else:
            progress.divergences += int(records["stats"]["diverging"].sum())
            kept = np.s_[:, -progress.done % progress.thinning :: progress.thinning]
            self.state.blocks.append(jax.tree.map(lambda values: values[kept].copy(), records))

    def _advance(self, count: int) -> tuple[Chain, Records]:
        state, progress, place = self.state, self.state.progress, self._place
        kernel = replace(self.plan.kernel, single=progress.single)
        settings = Settings(
            state.rungs,
            self._setup.scales,
            np.float64(progress.target_accept),
            np.bool_(progress.stage < _SAMPLING),
            self._seed,
            np.int64(progress.iteration),
            np.int64(count),
        )
        block = TransitionBlock(self._setup.target, kernel, place.capacity, place.lockstep)
        return place.advance(block, self._inputs, settings, state.chains)
