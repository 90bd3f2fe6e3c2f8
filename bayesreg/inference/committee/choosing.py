"""Which of the trials' snapshots make up a committee."""

from typing import NamedTuple

from bayesreg.data.dataset import Dataset
from bayesreg.data.tables import Array
from bayesreg.inference.committee.kernels import KernelRecipe, KernelSnapshot, are_worthwhile
from bayesreg.inference.committee.recipes import Recipe
from bayesreg.inference.committee.stacking import Stack, stack
from bayesreg.inference.committee.trials import Snapshot

_LEAST_SHARE = 0.03
_LEAST_FINISHED = 3

AnyRecipe = Recipe | KernelRecipe
AnySnapshot = Snapshot | KernelSnapshot
Member = tuple[AnyRecipe, AnySnapshot]
Candidate = tuple[AnyRecipe, list[AnySnapshot]]  # with a snapshot for each fold


class Choice(NamedTuple):
    """The members are in order of share, but the first is always a line or a network."""

    shares: dict[Member, float]
    stack: Stack


def choices(
    candidates: list[Candidate], held_out: Dataset, trusted: Array, worth: float, excess_rows: int
) -> list[Choice]:
    """The committee of lines and networks; and before it one with the processes too, if they earn a place.

    `trusted` is the held-out rows' weights, with none on the suspects. See `stack` for `worth`.
    """

    def choice(among: list[Candidate]) -> Choice:
        predictions = [[snapshot.held_out for snapshot in snapshots] for _, snapshots in among]
        found = stack(predictions, held_out.y.T, held_out.row_weights, worth)
        return Choice(_worth_finishing(among, found.shares, excess_rows), found)

    networks = [candidate for candidate in candidates if isinstance(candidate[0], Recipe)]
    plain = choice(networks)
    if len(networks) == len(candidates):
        return [plain]
    whole = choice(candidates)
    has_process = any(isinstance(recipe, KernelRecipe) for recipe, _ in whole.shares)
    return (
        [whole, plain]
        if has_process and are_worthwhile(plain.stack.errors, whole.stack.errors, trusted)
        else [plain]
    )


def _worth_finishing(candidates: list[Candidate], shares: Array, excess_rows: int) -> dict[Member, float]:
    """`excess_rows` is how many times more rows there are than the trials saw, which makes each dear."""
    totals: dict[Member, float] = {}
    for (recipe, snapshots), share in zip(candidates, shares, strict=True):
        for snapshot in snapshots:
            key = recipe, snapshot
            if recipe.has_one_solution:  # on all the rows, whichever trial it comes from
                key = next((known for known in totals if known[0] is recipe), key)
            totals[key] = totals.get(key, 0) + share / len(snapshots)
    ranked, least = sorted(totals, key=lambda key: -totals[key]), _LEAST_SHARE / len(candidates[0][1])
    leader = next(key for key in ranked if isinstance(key[0], Recipe))
    kept = [leader, *(key for key in ranked if key != leader and totals[key] >= least)]
    networks = [key for key in kept if isinstance(key[0], Recipe)]
    dropped = networks[max(_LEAST_FINISHED, len(networks) // excess_rows) :]
    return {key: totals[key] for key in kept if key not in dropped}
