"""Judging fits: leave-one-out scores, and the table that compares them."""

from bayesreg.assess.comparison import compare
from bayesreg.assess.leave_one_out import LeaveOneOut, loo

__all__ = ["LeaveOneOut", "compare", "loo"]
