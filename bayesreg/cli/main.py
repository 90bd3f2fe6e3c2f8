"""From the arguments to a command, and from a user's mistake to one line and an exit code."""

import io
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from bayesreg.cli import arguments


def main(argv: Sequence[str] | None = None) -> int:
    options, shown = arguments.build().parse_args(argv), set()

    def show_once(message: Any, *_: Any, **__: Any) -> None:
        if str(message) not in shown:
            shown.add(str(message))
            print(f"bayesreg: warning: {message}", file=sys.stderr)

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        # Only now, since it loads JAX.
        commands = import_module(
            f"bayesreg.cli.{'comparing' if options.command == 'compare' else 'commands'}"
        )

        with warnings.catch_warnings():
            warnings.simplefilter("default", UserWarning)
            warnings.showwarning = show_once
            getattr(commands, options.command)(options)
            sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (ValueError, TypeError, OSError, FloatingPointError) as error:
        fault = (
            f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else error
        )
        print(f"bayesreg: error: {fault}", file=sys.stderr)
        return 1
    except MemoryError:
        print(
            "bayesreg: error: there is not enough memory; use fewer rows, columns or units", file=sys.stderr
        )
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
