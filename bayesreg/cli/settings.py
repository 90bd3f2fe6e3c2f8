"""What the options mean for a fit."""

import sys
from argparse import Namespace
from typing import Any

from bayesreg.choices import model_named


def running(options: Namespace) -> dict[str, Any]:
    shows_progress = sys.stderr.isatty() and not options.quiet
    return {
        "seed": options.seed,
        "time_budget": options.time_budget,
        "device": options.device,
        "progress": shows_progress,
    }


def model(options: Namespace, method: Any, inputs: int, base: Any = None) -> Any:
    parts = options.hidden, options.activation, options.prior, options.groups, options.noise
    return model_named(base, method, inputs, *parts)


def say(options: Namespace, text: str) -> None:
    if not options.quiet:
        print(text, file=sys.stderr)
