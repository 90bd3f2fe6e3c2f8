import os

import jax
import matplotlib
import numpy as np
import pytest
from hypothesis import settings

from bayesreg.runtime import compiled_code

# Most of the tests' time is compiling, which XLA's older code generator does far sooner. An unknown flag is
# fatal, so only the release that is known to have this one gets it.
if jax.__version__.startswith("0.10."):
    os.environ.setdefault("XLA_FLAGS", "--xla_cpu_use_fusion_emitters=false")
matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=20, database=None)
settings.load_profile("seeded")

_compilations = []
jax.monitoring.register_event_duration_secs_listener(
    lambda event, duration, **_: _compilations.append(event) if "backend_compile" in event else None
)


@pytest.fixture
def compilations():
    """A list that grows by one for each XLA compilation."""
    if compiled_code.share_in_use() > 0.5:  # or a fit might drop the compiled code in mid-test
        jax.clear_caches()
    _compilations.clear()
    return _compilations


@pytest.fixture
def float64():
    with jax.enable_x64(True):
        yield


@pytest.fixture
def rng():
    return np.random.default_rng(0)
