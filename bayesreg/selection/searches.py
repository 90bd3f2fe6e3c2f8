"""Ways through the sets of columns (Goutte (1997), chapter 4)."""

from collections.abc import Callable, Iterable

import numpy as np
from scipy import stats

from bayesreg.selection.judges import Judge, Verdict

_NEGLIGIBLE = 1e-6  # of y's variance; smaller gains on exact data are the optimiser's luck
Test = Callable[[Verdict, Verdict], float]


def paired_t(smaller: Verdict, larger: Verdict) -> float:
    """The one-tailed p-value that the larger model's losses are no lower."""
    gain = smaller.losses - larger.losses
    spread = gain.std(ddof=1) / np.sqrt(len(gain))
    return float(stats.t.sf(gain.mean() / spread, len(gain) - 1)) if spread > 0 else 1.0


def f_test(targets: int, outputs: int) -> Test:
    def p_value(smaller: Verdict, larger: Verdict) -> float:
        added, left = max(larger.parameters - smaller.parameters, outputs), targets - larger.parameters
        ratio = (smaller.squares - larger.squares) / added / max(larger.squares / max(left, 1e-9), 1e-300)
        return float(stats.f.sf(ratio, added, left)) if left > 0 else 1.0

    return p_value


class Walk:
    """The columns chosen so far, and a log of every one tried. Without a `test`, any gain counts."""

    def __init__(self, judge: Judge, test: Test | None, level: float, chosen: Iterable[int] = ()) -> None:
        self.judge, self.test, self.level, self.chosen = judge, test, level, list(chosen)
        self.log: list[dict[str, object]] = []

    def _matters(self, smaller: Verdict, larger: Verdict) -> tuple[bool, float]:
        p_value = np.nan if self.test is None else self.test(smaller, larger)
        gain = smaller.error - larger.error
        least = _NEGLIGIBLE * self.judge(()).error
        if self.test is None:
            return gain > least, p_value
        return abs(gain) > least and p_value < 1 - self.level, p_value

    def _note(self, action: str, column: int, verdict: Verdict, p_value: float, is_taken: bool) -> None:
        entry = {
            "action": action,
            "input": column,
            "error": verdict.error,
            "p_value": p_value,
            "taken": is_taken,
        }
        self.log.append(entry)

    def add(self, candidates: Iterable[int], patience: float = np.inf) -> None:
        """Try each once, in order, until `patience` in a row have failed."""
        failures = 0
        for column in candidates:
            if column in self.chosen:
                continue
            if failures >= patience:
                return
            larger = self.judge([*self.chosen, column])
            is_taken, p_value = self._matters(self.judge(self.chosen), larger)
            self._note("add", column, larger, p_value, is_taken)
            self.chosen += [column] * is_taken
            failures = 0 if is_taken else failures + 1

    def drop(self) -> None:
        """Remove the column that is missed least, until every one left matters."""
        while self.chosen:
            verdicts = self.judge.each([set(self.chosen) - {column} for column in self.chosen])
            best = int(np.argmin([verdict.error for verdict in verdicts]))
            is_missed, p_value = self._matters(verdicts[best], self.judge(self.chosen))
            self._note("drop", self.chosen[best], verdicts[best], p_value, not is_missed)
            if is_missed:
                return
            del self.chosen[best]

    def alternate(self, groups: list[list[int]], patience: float) -> None:
        """Add and drop in turn, until a set of columns comes round again."""
        seen: list[set[int]] = []
        while set(self.chosen) not in seen:
            seen.append(set(self.chosen))
            for group in groups:
                self.add(group, patience)
            self.drop()
