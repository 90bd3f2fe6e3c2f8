"""The comparison as one HTML page, with its figures inside it and no script."""

import base64
import io
from collections.abc import Mapping
from html import escape
from typing import Any

import matplotlib
import numpy as np
import pandas as pd

from bayesreg import plots
from bayesreg.data.atomic import Kind
from bayesreg.data.dataset import Dataset
from bayesreg.data.scaling import Scaling
from bayesreg.results.fit import Fit

REPORT = Kind.starting("a report by bayesreg", rb"<!doctype html>.*<h2>Were the fast approximations good")
_MAIN = {
    "rmse": "root mean squared error on the held-out rows; lower is better",
    "log_density": "of the held-out rows, on average, which judges the error bars too; higher is better",
    "coverage": "share of the held-out rows inside the 90% intervals",
    "elpd_loo": "leave-one-out log density of the training rows; it flatters a fit that has overfitted",
    "mean_distance": "shift from the sampled posterior's mean, in its deviations; near 0 is good",
    "spread_ratio": "deviation of the function over the sampled posterior's; near 1 is good",
    "converged": "whether the fit ended as it should",
    "seconds": "time to fit, with compilation",
}
_TIED_R_SQUARED = 0.9  # a variance inflation factor of 10, the usual mark of collinearity
_ROWS_FOR_TIES, _ROWS_AN_INPUT = 1000, 5  # with fewer rows to an input, a high R squared is chance
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #222; }
body { max-width: 62rem; margin: 2rem auto; padding: 0 1rem; }
h1 { overflow-wrap: anywhere; } h2 { margin-top: 2.2rem; }
.answer { background: #eef4fa; border-left: 4px solid #1f6fb4; padding: .8rem 1rem; font-size: 1.15rem; }
.wide, pre { overflow-x: auto; } pre { background: #f6f6f6; padding: .8rem; font-size: .8rem; }
table { border-collapse: collapse; font-size: .85rem; font-variant-numeric: tabular-nums; }
th, td { padding: .3rem .7rem; text-align: right; border-bottom: 1px solid #ddd; }
tbody th { text-align: left; } img { max-width: 100%; } figure { margin: 1.5rem 0; }
figcaption, .key { color: #555; font-size: .9rem; } summary { cursor: pointer; }
"""


def main_columns(table: pd.DataFrame) -> pd.DataFrame:
    return table[list(_MAIN)].dropna(axis=1, how="all")


def _table(table: pd.DataFrame) -> str:
    cells = table.map(
        lambda cell: "" if pd.isna(cell) else f"{cell:.4g}" if isinstance(cell, float) else cell
    )
    return f'<div class="wide">{cells.to_html(border=0, escape=True)}</div>'


def _figure(figure: Any, caption: str) -> str:
    from matplotlib import pyplot

    figure.savefig(buffer := io.BytesIO(), format="png", dpi=150)
    pyplot.close(figure)
    source = f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}"
    image = f'<img alt="{escape(caption)}" width="{round(96 * figure.get_figwidth())}" src="{source}">'
    return f"<figure>{image}<figcaption>{escape(caption)}</figcaption></figure>"


def _tied_columns(data: Dataset) -> list[str]:
    """Those that are nearly a linear function of the others."""
    rows = Scaling.standard(data).inputs(data.X[:: -(-len(data.X) // _ROWS_FOR_TIES)])
    tied = []
    for name, at in data.columns.items() if _ROWS_AN_INPUT * rows.shape[1] <= len(rows) else ():
        column, others = rows[:, at.start], np.delete(rows, at, axis=1)
        left = column - others @ np.linalg.lstsq(others, column)[0]
        tied += [name] * bool(left @ left < (1 - _TIED_R_SQUARED) * (column @ column))
    return tied


def page(
    source: str,
    fits: Mapping[str, Fit],
    table: pd.DataFrame,
    test: tuple[Any, Any],
    findings: list[str],
    notes: list[str],
) -> str:
    """`notes` are what reading the file gave."""
    matplotlib.use("Agg")
    name = table["log_density"].idxmax()
    best, shown = fits[name], main_columns(table)
    data, ranked, tied = best.data, best.relevance().index, _tied_columns(best.data)
    leading = next((column for column in ranked if column not in tied), ranked[0])
    caution = (
        f" The other columns nearly determine {', '.join(tied)}. Changing one of these alone leaves the data,"
        " so its effect here is an extrapolation."
    ) * bool(tied)
    chosen = "the most relevant column" + " that varies freely" * (leading != ranked[0])
    curves, y = plots.bands(fits, along=leading), data.y[:, 0]
    low, high = curves.axes[0].get_ylim()
    margin = 0.3 * np.ptp(y) or 1.0  # so that one wild fit does not flatten the others
    curves.axes[0].set_ylim(max(low, y.min() - margin), min(high, y.max() + margin))
    title = f"{', '.join(data.output_names)} in {source}"
    facts = [
        f"Fitted to {len(data.X)} rows and {len(data.columns)} columns; {len(test[1])} rows were held out."
    ]
    facts += [*notes, *(data.encoding.notes if data.encoding else ())]
    body = [
        f"<h1>{escape(title)}</h1><p>{escape(' '.join(facts))}</p>",
        f'<h2>Were the fast approximations good enough?</h2><p class="answer">{escape(findings[0])}</p>',
        f"<ul>{''.join(f'<li>{escape(text)}</li>' for text in findings[1:])}</ul>",
        f"<h2>The fits</h2>{_table(shown)}",
        f'<ul class="key">{"".join(f"<li><b>{column}</b>: {_MAIN[column]}</li>" for column in shown)}</ul>',
        f"<details><summary>Every column</summary>{_table(table.T)}</details><h2>Plots</h2>",
        _figure(
            curves,
            f"Each fit along {leading}, {chosen}, with the others as in a typical row."
            + caution * (leading in tied),
        ),
        _figure(
            plots.calibration(fits, *test),
            "Error bars are calibrated where the curve stays in the grey band.",
        ),
        _figure(plots.residuals(best, *test), f"The held-out residuals of {name}, the best predictor."),
        _figure(plots.relevance(best), f"How much each column matters to {name}.{caution}"),
        _figure(
            plots.partial_dependence(best), f"How the prediction of {name} depends on each column.{caution}"
        ),
        "<h2>Diagnostics</h2>",
    ]
    for name, fit in fits.items():
        is_sampled = fit.diagnostics is not None
        body.append(
            f"<details{' open' * is_sampled}><summary>{name}</summary><pre>{escape(fit.summary())}</pre>"
        )
        if is_sampled:
            body.append(
                _figure(plots.history(fit), "The chains' traces, which overlap if the sampler has converged.")
            )
        body.append("</details>")
    head = '<meta charset="utf-8"><meta name="viewport" content="width=device-width">'
    head += f"<title>{escape(title)}</title><style>{_STYLE}</style>"
    return f'<!doctype html><html lang="en"><head>{head}</head><body>{"".join(body)}</body></html>'
