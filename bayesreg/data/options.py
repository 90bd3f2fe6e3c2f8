"""Checks of scalar options. Each error names the argument."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any


def check_count(name: str, value: object, minimum: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if int(value) < minimum:
        raise ValueError(f"{name} must be at least {minimum}, not {value}")


def check_positive(name: str, value: object, *, allow_zero: bool = False) -> None:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not math.isfinite(value) or value < 0 or (value == 0 and not allow_zero):
        bound = "zero or more" if allow_zero else "above zero"
        raise ValueError(f"{name} must be finite and {bound}, not {value}")


def check_probability(name: str, value: Any) -> None:
    check_positive(name, value)
    if value >= 1:
        raise ValueError(f"{name} must lie between 0 and 1, such as 0.9, not {value}")


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def check_instance(name: str, value: object, kind: Any, expected: str) -> None:
    if not isinstance(value, kind):
        found = f"the class {value.__name__} (add brackets)" if isinstance(value, type) else repr(value)
        raise TypeError(f"{name} must be {expected}, not {found}")
