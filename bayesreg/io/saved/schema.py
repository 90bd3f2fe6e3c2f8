"""What a saved file may hold: the kinds of record, and the fields of each.

The names here are the format, so the classes that they are read into can move, and change their defaults.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

FORMAT = 2


@dataclass(frozen=True)
class Record:
    """A kind of record, and the class at `place` in the package that holds it in memory.

    `fields` are in every file that has such a record. `added` are in later formats only, each with the value
    that gives an earlier file's behaviour.
    """

    place: str
    fields: str
    added: Mapping[str, Any] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        return [*self.fields.split(), *self.added]

    @property
    def holder(self) -> type:
        """Imported only when a file needs it, since most live in the packages that use this one."""
        module, _, name = self.place.rpartition(".")
        return getattr(import_module(f"bayesreg.{module}"), name)

    def stored(self, value: Any) -> dict[str, Any]:
        return {name: getattr(value, name) for name in self.names}

    def built(self, stored: Mapping[str, Any]) -> Any:
        values = {**self.added, **stored}
        if odd := values.keys() ^ set(self.names):
            raise ValueError(f"a record of {self.holder.__name__} lacks, or should not have, {sorted(odd)}")
        return self.holder(**values)


RECORDS = {
    "LowRankRoot": Record("curvature.row_space.LowRankRoot", "scale left right"),
    "Calendar": Record("data.calendar.Calendar", "origin waves zone order is_duration"),
    "Dataset": Record(
        "data.dataset.Dataset",
        "inputs targets row_weights encoding",
        {"groups": None, "correlation": 0.0, "discount": None},
    ),
    "Column": Record(
        "data.encoding.Column",
        "name levels fill",
        {"limits": (-math.inf, math.inf), "calendar": None, "is_coded": False},
    ),
    "Encoding": Record(
        "data.encoding.Encoding", "columns given notes", {"by_position": False, "fields": None}
    ),
    "Field": Record("data.fields.Field", "name shape kind"),
    "Fields": Record("data.fields.Fields", "entries constants is_vector"),
    "Lagged": Record("data.lags.Lagged", "channels recordings lags"),
    "Lags": Record("data.lags.Lags", "terms outputs"),
    "Notation": Record("data.notation.Notation", "delimiter decimal percentages"),
    "Scaling": Record(
        "data.scaling.Scaling",
        "x_mean x_gain y_mean y_scale warp axes axes_gain axes_span_rows columns",
        {"is_requested": False},
    ),
    "Warp": Record("data.scaling.Warp", "origin width mean std"),
    "Channels": Record("data.series.Channels", "y u"),
    "Recording": Record("data.series.Recording", "values index"),
    "Table": Record("data.tables.Table", "values labels is_vector"),
    "Covariance": Record("model.gaussian_process.Covariance", "is_smooth variances rates noise"),
    "GaussianProcess": Record("model.gaussian_process.GaussianProcess", "smooth warp"),
    "Metric": Record("model.gaussian_process.Metric", "knots heights matrix"),
    "Fixed": Record("model.hyperpriors.Fixed", "value"),
    "Gamma": Record("model.hyperpriors.Gamma", "shape rate"),
    "NonInformative": Record("model.hyperpriors.NonInformative", "low high"),
    "Quadrature": Record("model.hyperpriors.Quadrature", "source"),
    "Layout": Record("model.layout.Layout", "network inputs outputs"),
    "Model": Record("model.model.Model", "network prior noise outputs"),
    "Linear": Record("model.networks.Linear", "intercept"),
    "MLP": Record("model.networks.MLP", "hidden activation bypass intercept"),
    "Standardizing": Record("model.networks.Standardizing", "network x_mean x_gain y_scale"),
    "noise.Gaussian": Record("model.noise.additive.Gaussian", "std hyperprior"),
    "noise.Laplace": Record("model.noise.additive.Laplace", "std hyperprior"),
    "Heteroscedastic": Record("model.noise.additive.Heteroscedastic", "base network prior"),
    "StudentT": Record("model.noise.additive.StudentT", "std hyperprior df"),
    "Censored": Record("model.noise.censored.Censored", "base low high"),
    "Beta": Record("model.noise.linked.Beta", "dispersion"),
    "noise.Gamma": Record("model.noise.linked.Gamma", "dispersion"),
    "LogNormal": Record("model.noise.linked.LogNormal", "dispersion"),
    "NegativeBinomial": Record("model.noise.linked.NegativeBinomial", "dispersion"),
    "Poisson": Record("model.noise.linked.Poisson", ""),
    "ZeroInflated": Record("model.noise.zero_inflated.ZeroInflated", "base"),
    "Flat": Record("model.priors.Flat", "groups hyperprior intercept_std firmness"),
    "priors.Gaussian": Record("model.priors.Gaussian", "groups hyperprior intercept_std firmness"),
    "Horseshoe": Record("model.priors.Horseshoe", "groups hyperprior intercept_std firmness centred"),
    "priors.Laplace": Record("model.priors.Laplace", "groups hyperprior intercept_std firmness"),
    "priors.StudentT": Record("model.priors.StudentT", "groups hyperprior intercept_std firmness df"),
    "Program": Record("model.program.Program", "model observed function hyperparameters"),
    "BFGS": Record("optimize.optimizers.BFGS", ""),
    "ConjugateGradient": Record("optimize.optimizers.ConjugateGradient", "formula"),
    "GaussNewton": Record("optimize.optimizers.GaussNewton", ""),
    "LBFGS": Record("optimize.optimizers.LBFGS", "memory"),
    "LevenbergMarquardt": Record("optimize.optimizers.LevenbergMarquardt", "relative"),
    "Newton": Record("optimize.optimizers.Newton", ""),
    "SteepestDescent": Record("optimize.optimizers.SteepestDescent", "rate"),
    "StochasticGradient": Record("optimize.optimizers.StochasticGradient", "rate delay decay batch"),
    "Diagnostics": Record(
        "posterior.diagnostics.Diagnostics", "table divergences transitions stuck_chains interventions"
    ),
    "Fit": Record(
        "results.fit.Fit",
        "model method data scaling posterior converged stop_reason seconds layout weight_vector "
        "weight_precision strength noise_precision log_evidence log_symmetry effective_parameters "
        "effective_parameters_by_group history members shares diagnostics sample_stats is_committee "
        "notes pinned held_out devices",
        {"outliers": None, "held_out_density": None, "notation": None, "without_kernels": None},
    ),
    "GaussianPosterior": Record(
        "posterior.gaussian.GaussianPosterior",
        "scaling network weight_precision family noise_precision df noise_field calibration",
        {"level_df": None},
    ),
    "LinearizedNetwork": Record("posterior.gaussian.LinearizedNetwork", "layout weights root"),
    "Mixture": Record("posterior.gaussian.Mixture", "members shares"),
    "NoiseField": Record("posterior.gaussian.NoiseField", "network low high weight_precision"),
    "KernelPosterior": Record(
        "posterior.kernel.KernelPosterior",
        "scaling metric covariance points targets row_weights levels function_share noise_variance level_df "
        "calibration",
    ),
    "NetworkDraws": Record("posterior.sampled.NetworkDraws", "sites layout noise scaling"),
    "ProgramDraws": Record(
        "posterior.programs.ProgramDraws",
        "sites program latent data",
        {"scaling": None, "known": {}, "mode": None, "tangent": None},
    ),
    "Committee": Record(
        "inference.committee.method.Committee", "folds", {"effort": "standard", "kernels": False}
    ),
    "EarlyStopping": Record("inference.early_stopping.EarlyStopping", "fraction patience validation"),
    "Evidence": Record("inference.evidence.Evidence", "max_steps tolerance init restarts stop"),
    "MAP": Record("inference.map.MAP", "max_steps tolerance init"),
    "Regularized": Record(
        "inference.regularized.Regularized",
        "max_steps tolerance init strength optimizer jitter slope_penalty curvature_penalty early_stopping",
    ),
    "HMC": Record(
        "inference.sampling.methods.HMC",
        "chains warmup draws target_accept collapse temperatures checkpoint vectorize row_shards "
        "trajectory_length max_steps",
    ),
    "NUTS": Record(
        "inference.sampling.methods.NUTS",
        "chains warmup draws target_accept collapse temperatures checkpoint vectorize row_shards "
        "max_tree_depth",
    ),
    "BRNN": Record("presets.methods.BRNN", "hidden epochs mu mu_dec mu_inc mu_max change"),
    "TrainBR": Record("presets.methods.TrainBR", "hidden epochs mu mu_dec mu_inc mu_max goal min_grad"),
    "Ensemble": Record("timeseries.ensemble.Ensemble", "folds"),
    "FittedNARX": Record("timeseries.fitted.FittedNARX", "narx lagged regression simulator held_out"),
    "NARX": Record("timeseries.narx.NARX", "y_lags u_lags model horizon limits"),
    "Calibration": Record("timeseries.probes.Calibration", "bands rmse factors"),
    "Simulator": Record("timeseries.simulator.Simulator", "posterior lags horizons span devices limits"),
}
_KINDS = {f"bayesreg.{record.place}": kind for kind, record in RECORDS.items()}


def kind_of(value: Any) -> str | None:
    """None for any other class, a user's subclass of one of these too."""
    return _KINDS.get(f"{type(value).__module__}.{type(value).__name__}")
