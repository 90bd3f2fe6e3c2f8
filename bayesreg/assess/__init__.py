"""Judging fits: leave-one-out scores, checks of the approximations, and the table that compares them."""

from bayesreg.assess.comparison import compare
from bayesreg.assess.evidence_check import ExactEvidence, exact_evidence
from bayesreg.assess.leave_one_out import LeaveOneOut, loo
from bayesreg.assess.sensitivity import hyperprior_sensitivity

__all__ = ["ExactEvidence", "LeaveOneOut", "compare", "exact_evidence", "hyperprior_sensitivity", "loo"]
