"""A fit in words."""

import numpy as np
import pandas as pd

from bayesreg.data.tables import encoded
from bayesreg.model.gaussian_process import GaussianProcess
from bayesreg.model.model import Model
from bayesreg.model.networks import MLP
from bayesreg.model.program import Program
from bayesreg.posterior.record import FitRecord
from bayesreg.results import parameters

_CROWDED, _ROWS_A_WEIGHT = 0.85, 10
_MOST_ROWS, _MOST_SHOWN_OF_A_SITE = 40, 9


class Summary(str):
    """Text that a notebook shows as it is, without quotes."""

    def __repr__(self) -> str:
        return str(self)


def describe(model: object) -> str:
    if isinstance(model, Model | GaussianProcess):
        return model.describe()
    model = model.model if isinstance(model, Program) else model
    return f"NumPyro model {getattr(model, '__name__', type(model).__name__)}"


def summarize(fit: FitRecord) -> Summary:
    rows, inputs = fit.data.X.shape
    noise = fit.predict(encoded(fit.data.X[:: -(-rows // 500)])).noise_std
    facts = {
        "method": f"{type(fit.method).__name__}, {fit.seconds:.2f} s on {', '.join(fit.devices)}",
        "data": f"{rows} rows, {inputs} input{'s' * (inputs > 1)}",
        "leading network" if fit.without_kernels else "leading member" if fit.members else "model": describe(
            fit.model
        )
        + fit.scaling.describe(),
        "converged": f"{'yes' if fit.converged else 'NO'}: {fit.stop_reason}",
        "noise deviation": ", ".join(f"{value:.4g}" for value in np.atleast_1d(np.median(noise, axis=0))),
    }
    if fit.data.groups is not None:
        facts["data"] += f", in {len(np.unique(fit.data.groups))} groups"
    if fit.data.discount is not None:
        worth = f"they count as {fit.data.row_weights.sum():.0f} independent rows"
        facts["within a group"] = (
            f"the rows' errors have a correlation of {fit.data.correlation:.2f}, so {worth}"
        )
    if fit.log_evidence is not None:
        facts["log evidence"] = f"{fit.log_evidence:.2f}"
    if fit.effective_parameters is not None and fit.layout is None:
        facts["effective parameters"] = f"{fit.effective_parameters:.1f}"
    elif fit.effective_parameters is not None:
        among = "on average" if fit.is_committee else f"of {_weight_count(fit)} weights"
        facts["effective parameters"] = f"{fit.effective_parameters:.1f} {among}"
    sections = ["\n".join(f"{name:<21} {text}" for name, text in facts.items())]
    if fit.members:
        sections.append(_text(_members(fit)))
    if parameters.are_named(fit) and (
        fit.layout is None or not fit.layout.is_linear or fit.layout.size <= _MOST_ROWS
    ):
        sections.append(_parameters(fit))
    if fit.weight_precision is not None and any(fit.weight_precision.values()) and not fit.is_committee:
        groups = {
            "alpha": fit.weight_precision,
            "xi": fit.strength,
            "gamma": fit.effective_parameters_by_group,
        }
        sections.append(_text(pd.DataFrame({name: dict(value) for name, value in groups.items() if value})))
    if fit.diagnostics is not None:
        sections.append(f"{_text(fit.diagnostics.table)}\n{fit.diagnostics.divergences} divergences")
    return Summary(
        "\n\n".join(
            [
                *sections,
                *(fit.data.encoding.notes if fit.data.encoding else ()),
                *fit.notes,
                *_size_advice(fit),
            ]
        )
    )


def _parameters(fit: FitRecord) -> str:
    table = parameters.table(fit, 0.9).rename(columns={"lower": "5%", "upper": "95%"})
    sites = pd.Series([name.partition("[")[0] for name in table.index], table.index)
    is_shown = sites.map(sites.value_counts()) <= (_MOST_ROWS if fit.layout else _MOST_SHOWN_OF_A_SITE)
    others = ", ".join(sites[~is_shown].unique())
    return "\n".join(
        [_text(table[is_shown])] * int(is_shown.any()) + [f"parameters() also has {others}."] * bool(others)
    )


def _weight_count(fit: FitRecord) -> int:
    assert fit.layout is not None
    return fit.layout.size - (0 if fit.pinned is None else int(fit.pinned.sum()))


def _text(table: pd.DataFrame) -> str:
    return table.to_string(float_format=lambda value: f"{value:.4g}", max_rows=_MOST_ROWS)


def _members(fit: FitRecord) -> pd.DataFrame:
    members = pd.DataFrame(
        {
            "model": [describe(member.model) + member.scaling.describe() for member in fit.members],
            "share": fit.shares,
            "gamma": [member.effective_parameters for member in fit.members],
        }
    )
    by_model = members.groupby("model", sort=False)
    table = by_model.agg(members=("share", "size"), share=("share", "sum"), gamma=("gamma", "mean"))
    return table.sort_values("share", ascending=False).rename_axis(None)


def _size_advice(fit: FitRecord) -> list[str]:
    if fit.layout is None or fit.effective_parameters is None or not isinstance(fit.layout.network, MLP):
        return []
    if fit.is_committee or fit.pinned is not None or fit.effective_parameters < _CROWDED * fit.layout.size:
        return []
    # Weights that fit the noise count as determined too, and there are then few rows to each.
    has_rows = fit.data.row_weights.sum() * fit.layout.outputs >= _ROWS_A_WEIGHT * fit.layout.size
    if not (has_rows and fit.converged) or "overfits" in fit.stop_reason:
        return []
    return [
        f"The data determine {fit.effective_parameters:.0f} of the {fit.layout.size} weights, "
        "so the network is likely too small: try more units."
    ]
