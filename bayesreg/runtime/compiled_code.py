"""Keeping compiled code within the memory mappings that Linux allows a process.

Each shape of sampled model holds about 800 of the usual 65,530, and XLA crashes when none is left.
"""

import math
import time
from pathlib import Path

import jax

_MAPPINGS, _LIMIT = Path("/proc/self/maps"), Path("/proc/sys/vm/max_map_count")
_MOST_SHARE = 0.6  # leaves room for the largest single fit many times over
_SECONDS_BETWEEN_COUNTS = 2.0  # a count takes milliseconds, as a small fit does
_last_count = -math.inf


def share_in_use() -> float:
    """Zero on systems with no such limit."""
    return _MAPPINGS.read_bytes().count(b"\n") / int(_LIMIT.read_text()) if _LIMIT.exists() else 0.0


def make_room() -> None:
    """Drop all of JAX's compiled code if there is too much. What is needed again is compiled again."""
    global _last_count
    if time.monotonic() - _last_count >= _SECONDS_BETWEEN_COUNTS:
        _last_count = time.monotonic()
        if share_in_use() > _MOST_SHARE:
            jax.clear_caches()
