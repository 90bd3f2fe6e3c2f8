"""`select_inputs`: its options, and its result."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesreg.data.dataset import Dataset
from bayesreg.data.options import check_choice, check_count, check_instance, check_probability
from bayesreg.data.typing import Pair, TableLike
from bayesreg.inference.evidence import Evidence
from bayesreg.inference.method import Optimizing
from bayesreg.model.model import Model
from bayesreg.model.networks import MLP, FeatureNetwork
from bayesreg.runtime import devices
from bayesreg.runtime.run import Run
from bayesreg.selection.delta import dependabilities
from bayesreg.selection.judges import Judge, ModelJudge, SmootherJudge
from bayesreg.selection.searches import Walk, f_test, paired_t

if TYPE_CHECKING:  # it loads scikit-learn
    from bayesreg.smoothers.base import Smoother

SEARCHES = ("stepwise", "forward", "backward", "f", "validation", "delta", "ard")
_LEAST_ROWS = 8
_SWITCHED_OFF = 0.01


@dataclass(frozen=True, eq=False)
class Selection:
    """The columns that were chosen.

    Attributes
    ----------
    columns : list of int
    names : list of str
    error : float
        The estimated mean squared error with those columns, which is optimistic since it chose them. With
        several outputs it is relative to their variances. The delta test has none.
    table : DataFrame
        Every step: the `action` tried on an `input`, the `error` after it, its `p_value`, and whether it was
        `taken`. For the delta test, what `delta_test` returns.
    """

    columns: list[int]
    names: list[str]
    error: float
    table: pd.DataFrame

    def __repr__(self) -> str:
        return f"<Selection of {', '.join(self.names) or 'nothing'}>"


def select_inputs(
    X: TableLike,
    y: TableLike,
    model: "Model | Smoother | None" = None,
    *,
    validation: Pair | Dataset | float | None = None,
    **options: Any,
) -> Selection:
    """Choose the columns of X that help to predict y. Forward searches try them from left to right.

    Parameters
    ----------
    model : Model or one of `bayesreg.smoothers`, optional
        By default, six tanh units with a linear bypass.
    search : str
        "forward" keeps a column if a paired t-test finds that it lowers the estimated error. "backward"
        starts from all, and drops while that error does not rise. "stepwise", the default, adds and drops
        in turn by the t-test. "f" is forward by the F-test, and "validation" by any gain on held-out rows.
        "ard" is stepwise in the order of relevance in one fit with a precision for each input. "delta" is
        the delta test.
    estimate : {"loo", "fpe"}
        The losses: leave-one-out (linearised, for a network) or the final prediction error's.
    validation : (X, y) or float, optional
        Take the losses from these rows, or from this share of the last rows. For "validation" it is 0.3.
    level : float, optional
        Of the test: 0.95, or 0.99 for "f".
    patience : int, optional
        End a forward pass after this many columns in a row have failed.
    method : Evidence, MAP or Regularized, optional
    seed : int
    progress : bool
    """
    data = Dataset.read(X, y)
    if isinstance(validation, tuple | list):
        validation = data.new_rows("validation", validation)
    return select(data, [list(range(len(data.columns)))], model, validation, **options)


def select(
    data: Dataset,
    groups: list[list[int]],
    model: "Model | Smoother | None",
    validation: object,
    *,
    search: str = "stepwise",
    estimate: str = "loo",
    level: float | None = None,
    patience: int | None = None,
    method: Optimizing | None = None,
    seed: int = 0,
    progress: bool = True,
) -> Selection:
    """Patience runs out in each of the `groups` of columns separately."""
    check_choice("search", search, SEARCHES)
    check_choice("estimate", estimate, ("loo", "fpe"))
    level = (0.99 if search == "f" else 0.95) if level is None else level
    check_probability("level", level)
    if patience is not None:
        check_count("patience", patience)
    run, names = Run(seed, None, progress), list(data.columns)
    if search == "delta":
        table = dependabilities(data, run)
        return _selection(
            data, [name for name, at in data.columns.items() if table["kept"].iloc[at].any()], np.nan, table
        )
    data, held_out = _split(data, 0.3 if validation is None and search == "validation" else validation)
    judge = _judge(model, method, search, data, estimate, held_out, run)
    with run.on(devices.choose(None, False)), run.bar("selecting", " fits") as judge.bar:
        walk = _walk(judge, search, groups, level, patience or np.inf)
        columns = sorted(walk.chosen)
        error = judge(columns).error
    table = pd.DataFrame(walk.log, columns=["action", "input", "error", "p_value", "taken"])
    table["input"] = [names[column] for column in table["input"]]
    return _selection(data, [names[column] for column in columns], error, table)


def _selection(data: Dataset, names: list[str], error: float, table: pd.DataFrame) -> Selection:
    given = data.encoding.given if data.encoding else data.input_names
    return Selection([given.index(name) for name in names], names, error, table)


def _split(data: Dataset, validation: Any) -> tuple[Dataset, Dataset | None]:
    if isinstance(validation, Real):
        check_probability("validation", validation)
        cut = len(data.X) - max(round(float(validation) * len(data.X)), 2)
        data, validation = data.take(slice(max(cut, 0))), data.take(slice(cut, None))
    check_instance("validation", validation, Dataset | None, "held-out data, or a share such as 0.3")
    if len(data.X) < _LEAST_ROWS:
        raise ValueError(
            f"the data are too short: {len(data.X)} rows are left to fit, and {_LEAST_ROWS} are needed"
        )
    return data, validation


def _judge(
    model: Any, method: Optimizing | None, search: str, data: Dataset, estimate: str, *rest: Any
) -> Judge:
    if hasattr(model, "leave_one_out") and not isinstance(model, type):
        if search in ("f", "ard") or estimate == "fpe" or method is not None:
            raise ValueError('a smoother has no weights, so it takes no method, "fpe", "f" or "ard"')
        return SmootherJudge(model, data, estimate, *rest)
    model, method = model or Model(MLP((6,), bypass=True)), method or Evidence()
    check_instance("model", model, Model, "a Model(...) or a smoother")
    check_instance("the model's network", model.network, FeatureNetwork, "an MLP or Linear")
    check_instance("method", method, Optimizing, "Evidence, MAP or Regularized")
    return ModelJudge(model, method, data, estimate, *rest)


def _walk(judge: Judge, search: str, groups: list[list[int]], level: float, patience: float) -> Walk:
    every = [column for group in groups for column in group]
    if search == "backward":
        walk = Walk(judge, None, level, every)
        walk.drop()
        return walk
    tests = {"f": f_test(judge.data.y.size, judge.data.y.shape[1]), "validation": None}
    walk = Walk(judge, tests.get(search, paired_t), level)
    if search == "ard":
        assert isinstance(judge, ModelJudge)
        groups = [_by_relevance(judge, sorted(every))]
    if search in ("stepwise", "ard"):
        walk.alternate(groups, patience)
        return walk
    for group in groups:
        walk.add(group, patience)
    return walk


def _by_relevance(judge: ModelJudge, columns: list[int]) -> list[int]:
    """Those that automatic relevance determination has not switched off, most relevant first."""
    fit = judge.fit(
        judge.inputs_of(columns), replace(judge.model, prior=replace(judge.model.prior, groups="input"))
    )
    relevance = fit.relevance()["relevance"].reindex(fit.data.input_names).to_numpy()
    relevance = np.array([relevance[at].max() for at in judge.data.columns.values()])
    return [
        int(column)
        for column in np.argsort(-relevance)
        if relevance[column] > _SWITCHED_OFF * relevance.max()
    ]
