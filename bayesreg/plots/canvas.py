"""What the plots share. matplotlib is imported on first use, since it is slow to load."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from bayesreg.data.options import check_instance
from bayesreg.results.fit import Fit

if TYPE_CHECKING:
    from matplotlib.figure import Figure

LINE, POINTS, NEGATIVE = "#1f6fb4", "#333333", "#d1495b"


def panels(
    count: int, columns: int = 2, size: tuple[float, float] = (5.0, 3.4), **options: Any
) -> tuple["Figure", list[Any]]:
    from matplotlib import pyplot

    columns = min(columns, count)
    rows = -(-count // columns)
    figure, grid = pyplot.subplots(
        rows,
        columns,
        figsize=(size[0] * columns, size[1] * rows),
        layout="constrained",
        squeeze=False,
        **options,
    )
    for unused in grid.flat[count:]:
        unused.remove()
    for axes in grid.flat[:count]:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, list(grid.flat[:count])


def plain(text: object) -> str:
    """A user's label, escaped so that matplotlib does not read it as mathematics."""
    return str(text).replace("$", r"\$")


def named_fits(fits: Fit | Mapping[str, Fit]) -> dict[str, Fit]:
    named = dict(fits) if isinstance(fits, Mapping) else {type(getattr(fits, "method", None)).__name__: fits}
    if not named:
        raise ValueError("fits is empty")
    for fit in named.values():
        check_instance("fits", fit, Fit, "a fit, or a mapping of names to fits")
    return named


def position(argument: str, chosen: int | str, names: tuple[str, ...]) -> int:
    """The number of a column given by name or number."""
    if chosen in names:
        return names.index(str(chosen))
    if isinstance(chosen, str) or chosen not in range(len(names)):
        raise ValueError(f"{argument} must be one of {list(names)} or its number, not {chosen!r}")
    return int(chosen)
