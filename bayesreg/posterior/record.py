"""What a backend found, and predictions from it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.data.dataset import Dataset
from bayesreg.data.labels import labels_of
from bayesreg.data.notation import Notation
from bayesreg.data.options import check_count
from bayesreg.data.scaling import Scaling
from bayesreg.data.tables import Array
from bayesreg.model.layout import Layout
from bayesreg.model.networks import Function
from bayesreg.posterior.base import GAUSSIAN_CHAINS, Draws, OverUnknowns, Posterior, Predictor
from bayesreg.posterior.diagnostics import Diagnostics
from bayesreg.posterior.on_device import OnDevice
from bayesreg.posterior.prediction import Prediction
from bayesreg.posterior.support import Support


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FitRecord:
    """What the exports and summaries need of a `Fit`, which describes these fields."""

    model: Any
    method: Any
    data: Dataset
    scaling: Scaling
    posterior: Posterior
    converged: bool
    stop_reason: str
    seconds: float = 0.0
    layout: Layout | None = None
    weight_vector: Array | None = None
    weight_precision: Mapping[str, float] | None = None
    strength: Mapping[str, float] | None = None
    noise_precision: Any = None
    log_evidence: float | None = None
    log_symmetry: float | None = None
    effective_parameters: float | None = None
    effective_parameters_by_group: Mapping[str, float] | None = None
    history: pd.DataFrame | None = None
    members: tuple[Any, ...] = ()
    shares: tuple[float, ...] = ()
    diagnostics: Diagnostics | None = None
    sample_stats: Mapping[str, Array] | None = None
    is_committee: bool = False
    notes: tuple[str, ...] = ()
    pinned: Array | None = None
    held_out: Array | None = None
    outliers: Array | None = None
    held_out_density: Array | None = None
    devices: tuple[str, ...] = ("cpu:0",)
    notation: Notation | None = None
    without_kernels: "FitRecord | None" = None

    @property
    def layers(self) -> dict[str, Array] | None:
        if self.layout is None or self.weight_vector is None:
            return None
        arrays = self.layout.unpack(self.weight_vector.copy())
        return {block.name: array for block, array in zip(self.layout.blocks, arrays, strict=True)}

    @property
    def weights(self) -> Any:
        if self.layout is None or self.weight_vector is None:
            mode = getattr(self.posterior, "mode", None)
            return mode and {name: np.array(mode[name]) for name in self.posterior.latent}  # type: ignore[attr-defined]
        network, vector = self.layout.network, self.weight_vector.copy()
        return network.pytree(self.layout.unpack(vector)) if isinstance(network, Function) else vector

    @cached_property
    def support(self) -> Support:
        return Support(self.data)

    def predict(self, X: Any) -> Prediction:
        """The predictive distribution at new rows. A data frame's columns are matched by name."""
        inputs = self.data.encoded(X)
        posterior: Predictor = OnDevice(self.posterior, self.devices)
        if np.isnan(inputs).any():
            posterior = OverUnknowns(posterior, self.data)
        return Prediction(posterior, self.data, inputs, self._is_outside, labels_of(X))

    def _is_outside(self, X: Array) -> Array:
        return self.support.is_outside(np.nan_to_num(X)) | np.isnan(X).any(axis=1)

    def draws(self, draws: int = 500, seed: int = 0) -> Draws:
        """A sampler's own draws, or four chains of `draws` independent ones from an approximation."""
        check_count("draws", draws)
        return OnDevice(self.posterior, self.devices).draws(
            (GAUSSIAN_CHAINS, draws), np.random.default_rng(seed)
        )
