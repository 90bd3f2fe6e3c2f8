"""Each row's estimated loss on new data, for a model that reads some of the columns."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesreg.data.dataset import Dataset
from bayesreg.data.scaling import Scaling
from bayesreg.data.tables import Array, Table
from bayesreg.data.typing import Floats
from bayesreg.inference.fitting import problem_for
from bayesreg.inference.method import Optimizing
from bayesreg.model.model import Model
from bayesreg.results.fit import Fit
from bayesreg.runtime.run import Run

if TYPE_CHECKING:  # it loads scikit-learn
    from bayesreg.smoothers.base import Smoother

_LEAST_WIDTH = 4


@dataclass(frozen=True, eq=False)
class Verdict:
    """`losses` is by row, and `squares` is the training error's sum. Several outputs are scaled alike."""

    losses: Array
    squares: float
    parameters: float

    @property
    def error(self) -> float:
        return float(self.losses.mean())


class Judge(ABC):
    """`estimate` is "loo" or "fpe", unless there are `validation` rows to take the losses from."""

    def __init__(self, data: Dataset, estimate: str, validation: Dataset | None, run: Run) -> None:
        self.data, self.estimate, self.validation, self.run = data, estimate, validation, run
        self.unit = Scaling.standard(data).y_scale if data.y.shape[1] > 1 else 1.0
        self._known: dict[tuple[int, ...], Verdict] = {}
        self.bar: Any = None

    def __call__(self, columns: Collection[int]) -> Verdict:
        key = tuple(sorted(columns))
        if key not in self._known:
            self._known[key] = self._judge(self.inputs_of(key)) if key else self._constant()
            self.bar.update()
        return self._known[key]

    def inputs_of(self, columns: Collection[int]) -> list[int]:
        """A column of categories is several inputs, which come and go together."""
        slices = list(self.data.columns.values())
        return [at for column in columns for at in range(slices[column].start, slices[column].stop)]

    def each(self, sets: Sequence[Collection[int]]) -> list[Verdict]:
        return self.run.map(self, sets)

    @abstractmethod
    def _judge(self, columns: list[int]) -> Verdict: ...

    def _squared(self, errors: Array) -> Array:
        return np.mean((errors.reshape(len(errors), -1) / self.unit) ** 2, axis=1)

    def _verdict(
        self, errors: Array, leverage: Floats, parameters: float, new_errors: Array | None
    ) -> Verdict:
        squares, count = self._squared(errors), errors.size
        if new_errors is not None:
            losses = self._squared(new_errors)
        elif self.estimate == "fpe":
            losses = squares * (count + parameters) / max(count - parameters, 1e-9)
        else:
            losses = self._squared(errors / np.maximum(1 - leverage, 1e-3))
        return Verdict(losses, float(squares.sum()), parameters)

    def _constant(self) -> Verdict:
        y, mean = self.data.y, self.data.y.mean(axis=0)
        new_errors = None if self.validation is None else self.validation.y - mean
        return self._verdict(y - mean, 1 / len(y), y.shape[1], new_errors)


class ModelJudge(Judge):
    def __init__(self, model: Model, method: Optimizing, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.model, self.method = model, method.for_estimates(model)

    def _padded(self, X: Array, columns: list[int]) -> Array:
        """Constant columns have no effect, and let sets of many sizes share compiled code."""
        width = min(max(_LEAST_WIDTH, 2 ** (len(columns) - 1).bit_length()), X.shape[1])
        return np.pad(X[:, columns], ((0, 0), (0, width - len(columns))))

    def fit(self, columns: list[int], model: Model) -> Fit:
        data = replace(
            self.data, inputs=Table(self._padded(self.data.X, columns), None, False), encoding=None
        )
        return self.method.fit(problem_for(model, self.method, data, None), self.run.afresh())

    def _judge(self, columns: list[int]) -> Verdict:
        fit = self.fit(columns, self.model)
        fitted, shape = fit.predict(fit.data.X), self.data.y.shape
        leverage = ((fitted.function_std / fitted.noise_std) ** 2).reshape(shape)
        new_errors = None
        if self.validation is not None:
            mean = fit.predict(self._padded(self.validation.X, columns)).mean
            new_errors = self.validation.y - mean.reshape(self.validation.y.shape)
        assert fit.effective_parameters is not None
        return self._verdict(
            self.data.y - fitted.mean.reshape(shape), leverage, fit.effective_parameters, new_errors
        )


class SmootherJudge(Judge):
    def __init__(self, smoother: "Smoother", *arguments: Any) -> None:
        super().__init__(*arguments)
        self.smoother = smoother

    def each(self, sets: Sequence[Collection[int]]) -> list[Verdict]:
        return list(map(self, sets))  # a smoother uses all cores by itself

    def _judge(self, columns: list[int]) -> Verdict:
        X, y = self.data.X[:, columns], self.data.y
        smoother = type(self.smoother)(**self.smoother.get_params()).fit(X, y)
        if self.validation is None:
            errors = y - smoother.leave_one_out()
        else:
            errors = self.validation.y - smoother.predict(self.validation.X[:, columns])
        return Verdict(self._squared(errors), np.nan, np.nan)
