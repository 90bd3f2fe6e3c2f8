"""Judging fits and choosing among them: error estimates, paths, checks of the approximations, `compare`."""

from bayesreg.assess.comparison import compare
from bayesreg.assess.estimates import generalization
from bayesreg.assess.evidence_check import ExactEvidence, exact_evidence
from bayesreg.assess.leave_one_out import LeaveOneOut, loo
from bayesreg.assess.paths import Path, regularization_path
from bayesreg.assess.resampling import BiasVariance, CrossValidation, bias_variance, cross_validate
from bayesreg.assess.sensitivity import hyperprior_sensitivity
from bayesreg.assess.tuning import tune, tune_groups

__all__ = [
    "BiasVariance",
    "CrossValidation",
    "ExactEvidence",
    "LeaveOneOut",
    "Path",
    "bias_variance",
    "compare",
    "cross_validate",
    "exact_evidence",
    "generalization",
    "hyperprior_sensitivity",
    "loo",
    "regularization_path",
    "tune",
    "tune_groups",
]
