"""The loop of every optimising backend: steps on the weights between updates of the hyperparameters."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np

from bayesreg.runtime.run import Run

INTERPOLATING = 0.8  # effective parameters for each observation
STEPS_A_ROUND = 2
# Falls in the log evidence that show overfitting, and the steps for which one must last.
FALL, _SMALL_FALL, _PATIENCE = 10.0, 1.0, 8
_CALM_ROUNDS = 3
_WIDE = 400  # weights
# A network's tolerance, in nats for each observation, grows with rows x weights, which is a step's cost.
_TOLERANCE_BY_SIZE, _TOLERANCES, _LOOSE_TOLERANCE = 4e-9, (1e-5, 2e-4), 2e-3
_ROUNDING, _NEGLIGIBLE = 1e-10, 1e-8  # of a round's gain, in nats for each observation
# The evidence may fall by this much for each observation and each factor e of signal over noise; and at most.
_FALL_BY_SIGNAL, _MOST_HARMLESS_FALL = 0.012, 0.05
ROUGH_TOLERANCE, ROUGH_STEPS = 1e-3, 100  # for a fit that only starts another


class Stepping(Protocol):
    steps: int

    @property
    def count(self) -> float:
        """The number of observations."""


class Searching(Stepping, Protocol):
    """A mode is a state with its Gaussian approximation, and has the `step` at which it was taken."""

    def mode(self) -> Any: ...

    def record(self, mode: Any) -> None: ...

    def descend(self, steps: int) -> float:
        """Take up to `steps` steps, and return the fall in the negative log posterior."""

    def score(self, mode: Any) -> float:
        """The log evidence plus the log hyperprior."""

    def noise_share(self, mode: Any) -> float:
        """Of the variance of y."""

    def is_short(self, mode: Any) -> bool:
        """Whether the fit is close to interpolating."""


class Settling:
    """Decides when rounds of steps and updates have stopped gaining `tolerance` for each observation."""

    def __init__(self, search: Stepping, run: Run, tolerance: float, max_steps: int) -> None:
        self._threshold = tolerance * search.count
        self._search, self._run, self._last_step = search, run, search.steps + max_steps
        self._max_steps, self._previous, self._calm = max_steps, np.inf, 0
        self.converged, self.reason = False, ""

    def is_over(self, progress: float) -> bool:
        """`progress` is the last round's, in nats."""
        # Progress that is tiny and no longer shrinking is rounding error, or a kink in the cost.
        is_rounding = self._previous <= progress < _ROUNDING * self._search.count
        self._calm = self._calm + 1 if progress <= self._threshold or is_rounding else 0
        self._previous = progress
        at_limit = self._search.steps >= self._last_step
        if self._calm >= _CALM_ROUNDS or (at_limit and progress < _NEGLIGIBLE * self._search.count):
            self.converged, self.reason = True, f"settled after {self._search.steps} steps"
        elif at_limit:
            self.reason = f"still changing after max_steps={self._max_steps}; raise it"
        elif self._run.is_out_of_time():
            self.reason = f"the time budget ended after {self._search.steps} steps"
        return bool(self.reason)


def network_tolerance(count: float, size: int, counts_weights: bool, is_sketched: bool = False) -> float:
    """The last steps change predictions by far less than their error bars, so only small fits take them.

    A sketch is too rough to settle closely. So are rules that count weights, and not well-determined ones:
    on a wide network they creep on for hundreds of steps, fitting the noise.
    """
    if is_sketched or (counts_weights and size >= _WIDE):
        return _LOOSE_TOLERANCE
    return float(np.clip(_TOLERANCE_BY_SIZE * count * size, *_TOLERANCES))


class Scored(NamedTuple):
    mode: Any
    score: float


class Ending(NamedTuple):
    mode: Any
    converged: bool
    reason: str


# Changes a search's hyperparameters at a mode, and returns the nats gained.
Rule = Callable[[Any, Any], float]


def rounds(search: Searching, settling: Settling, steps: int, rule: Rule) -> Iterator[tuple[Scored, Scored]]:
    """Update the hyperparameters by `rule` every `steps` steps. Yields the best and the latest state."""
    best, progress = None, np.inf
    while True:
        mode = search.mode()
        search.record(mode)
        latest = Scored(mode, search.score(mode))
        if best is None or latest.score > best.score:
            best = latest
        yield best, latest
        if settling.is_over(progress):
            return
        progress = rule(search, mode)
        progress += search.descend(steps)


def follow(
    search: Searching, settling: Settling, steps: int, rule: Rule, may_go_back: Callable[[Any, Any], bool]
) -> Ending:
    """Run to the rule's fixed point; or, if the evidence falls on the way, go back to near its peak."""
    for best, latest in rounds(search, settling, steps, rule):
        fall = best.score - latest.score
        if fall <= _harmless_fall(search, best.mode):
            kept = latest.mode
        elif fall > FALL and latest.mode.step >= kept.step + _PATIENCE and may_go_back(kept, latest.mode):
            break
    else:
        # With few observations left the evidence has little room to fall, so a small fall counts too.
        has_fallen = fall > _SMALL_FALL and search.is_short(latest.mode)
        if not (has_fallen and kept is not latest.mode and may_go_back(kept, latest.mode)):
            return Ending(latest.mode, settling.converged, settling.reason)
    reason = f"stopped at step {kept.step}, short of a mode that overfits: the evidence peaked"
    return Ending(kept, True, f"{reason} at step {best.mode.step}")


def _harmless_fall(search: Searching, peak: Any) -> float:
    """On clean data predictions go on improving some way past the peak; on noisy data they do not."""
    log_signal = -np.log(search.noise_share(peak)) - 1
    return search.count * float(np.clip(_FALL_BY_SIGNAL * log_signal, 0, _MOST_HARMLESS_FALL))
