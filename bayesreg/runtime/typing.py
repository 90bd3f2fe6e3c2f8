"""Names for the kinds of value that JAX takes and returns."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import jax
import numpy as np

# On the host, on a device or being traced.
AnyArray: TypeAlias = np.ndarray | jax.Array
Numeric: TypeAlias = AnyArray | float
# Nested tuples, lists, dicts and registered classes, with arrays as leaves.
PyTree: TypeAlias = Any
# "cpu", "gpu", a name such as "gpu:1", or JAX's own devices.
DeviceLike: TypeAlias = str | jax.Device | Sequence[jax.Device]
