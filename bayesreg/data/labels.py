"""pandas' row labels: refusing those that are out of step, and naming rows in messages."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

_MOST_NAMED = 10


def labels_of(source: Any) -> pd.Index | None:
    return source.index if isinstance(source, pd.Series | pd.DataFrame) else None


def check_same_order(**labels: pd.Index | None) -> None:
    """Rows are paired by position, which is wrong if the same labels come in another order.

    Aligning them would be as wrong after ``reset_index`` on only one side, so the caller must choose.
    """
    given = [(name, index) for name, index in labels.items() if index is not None]
    for at, (name, index) in enumerate(given):
        for first_name, first in given[:at]:
            is_comparable = len(index) == len(first) and not index.equals(first)
            if is_comparable and index.isin(first).all() and first.isin(index).all():
                raise ValueError(
                    f"{first_name} and {name} have the same row labels in a different order. To pair rows by "
                    f"label, pass {name}.loc[{first_name}.index]; by position, {name}.to_numpy()"
                )


def named_rows(positions: Any, labels: Sequence[Any] | None) -> str:
    """Such as "rows 3, 17 and 4 more"."""
    names = [str(at if labels is None else labels[at]) for at in positions[:_MOST_NAMED]]
    more = f" and {len(positions) - len(names)} more" * (len(positions) > len(names))
    return f"row{'s' * (len(positions) > 1)} {', '.join(names)}{more}"
