"""How hard a committee tries."""

from dataclasses import dataclass

from bayesreg.model.gaussian_process import GaussianProcess

_SMOOTH, _WARPED, _PLAIN = GaussianProcess(smooth=True), GaussianProcess(), GaussianProcess(warp=False)


@dataclass(frozen=True)
class Effort:
    """`networks` are positions in the list of recipes, and `pace` multiplies every trial's steps.

    Each fold gives a process another metric, so a table with one fold also gets the `single_fold_kernels`.
    `folds` is how often each member is tried, for tables of under 150, 1,000, 2,000 and 3,000 rows, and more.
    """

    networks: tuple[int, ...]
    kernels: tuple[GaussianProcess, ...]
    single_fold_kernels: tuple[GaussianProcess, ...]
    folds: tuple[int, int, int, int, int]
    pace: float = 1.0

    def kernels_for(self, folds: int) -> tuple[GaussianProcess, ...]:
        return self.kernels + self.single_fold_kernels * (folds == 1)

    def folds_for(self, rows: int) -> int:
        return self.folds[sum(rows >= least for least in (150, 1000, 2000, 3000))]


EFFORTS = {
    "quick": Effort((3,), (_SMOOTH, _WARPED), (), (5, 2, 1, 1, 1), pace=0.6),
    "standard": Effort(tuple(range(7)), (_SMOOTH, _WARPED), (_PLAIN, _WARPED), (5, 5, 3, 2, 1)),
    "thorough": Effort(tuple(range(7)), (_SMOOTH, _WARPED, _WARPED, _PLAIN), (), (10, 10, 10, 5, 5)),
}
