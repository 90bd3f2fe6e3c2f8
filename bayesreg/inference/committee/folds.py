"""Which rows each trial is denied."""

from dataclasses import replace

import numpy as np

from bayesreg.data.dataset import Dataset
from bayesreg.data.groups import dealt
from bayesreg.data.tables import Array

FIFTHS = 5
_MOST_HELD_OUT = 1200
_ENOUGH_GROUPS = 300  # with fewer, every group is held out in its turn, however many rows there are


def shuffled_for_folds(data: Dataset, rng: np.random.Generator) -> Dataset:
    """The rows in random order, the same whether they came repeated, weighted or sorted.

    Identical rows are merged, so that a copied row cannot vouch for its twin. But where one x has several
    values of y, repeats are a tally of a discrete outcome; hiding all of one value would mislead, so those
    are dealt out again.
    """
    distinct = data.distinct()
    _, x_number, outcomes = np.unique(distinct.X, axis=0, return_inverse=True, return_counts=True)
    is_tally = outcomes[x_number.ravel()] > 1
    copies = np.where(is_tally, np.clip(distinct.row_weights, 1, 4 * FIFTHS), 1).astype(int)
    shared = replace(distinct, row_weights=distinct.row_weights / copies)
    return shared.take(rng.permutation(np.repeat(np.arange(len(copies)), copies)))


def held_out_rows(data: Dataset, folds: int, rng: np.random.Generator) -> list[Array]:
    """For each fold a run of the shuffled rows, or some whole groups. After five folds they begin again."""
    rows = len(data.X)
    if data.groups is not None and (groups := len(np.unique(data.groups))) > 1:
        parts = min(FIFTHS, groups)
        part_of = dealt(data.groups, parts, rng)
        count = max(folds, parts) if groups < _ENOUGH_GROUPS else folds
        return [np.flatnonzero(part_of == fold % parts) for fold in range(count)]
    size = min(rows / FIFTHS, _MOST_HELD_OUT)
    return [np.arange(round(fold * size), round((fold + 1) * size)) % rows for fold in range(folds)]
