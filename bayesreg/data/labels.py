"""pandas' row labels: refusing those that are out of step, and naming rows in messages."""

from collections.abc import Sequence

import pandas as pd

from bayesreg.data.tables import Array
from bayesreg.data.typing import TableLike

_MOST_NAMED = 10


def labels_of(source: TableLike) -> pd.Index | None:
    return source.index if isinstance(source, pd.Series | pd.DataFrame) else None


def check_same_order(**labels: pd.Index | None) -> None:
    """Rows are paired by position, which is wrong if the same labels come in another order.

    Aligning them would be as wrong after ``reset_index`` on only one side, so the caller must choose.
    """
    given = [(name, index) for name, index in labels.items() if index is not None]
    for at, (name, index) in enumerate(given):
        for first_name, first in given[:at]:
            if len(index) == len(first) and not index.equals(first) and _is_out_of_step(first, index):
                raise ValueError(
                    f"{first_name} and {name} have the same row labels in a different order. To pair rows by "
                    f"label, pass {name}.loc[{first_name}.index]; by position, {name}.to_numpy()"
                )


def _is_out_of_step(first: pd.Index, second: pd.Index) -> bool:
    shared, others = first[first.isin(second)], second[second.isin(first)]
    if len(shared) == len(first) and len(others) == len(second):
        return True
    # A frame made afresh from an array is numbered from zero, and any labels that it shares are chance.
    is_fresh = any(index.equals(pd.RangeIndex(len(index))) for index in (first, second))
    return not is_fresh and 2 * len(shared) > len(first) and not shared.unique().equals(others.unique())


def named_rows(positions: Array, labels: Sequence[object] | None) -> str:
    """Such as "rows 3, 17 and 4 more"."""
    names = [str(at if labels is None else labels[at]) for at in positions[:_MOST_NAMED]]
    more = f" and {len(positions) - len(names)} more" * (len(positions) > len(names))
    return f"row{'s' * (len(positions) > 1)} {', '.join(names)}{more}"
