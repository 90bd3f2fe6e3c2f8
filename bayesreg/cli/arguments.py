"""The command's options. This module must stay quick to import."""

import argparse
from importlib import metadata
from pathlib import Path

from bayesreg.choices import METHODS, NOISES, PRIORS

COMPARED = ("evidence", "map", "nuts", "regularized", "linear", "default")
_EPILOG = "Exit codes: 0 done; 1 a fault in a file or in the data; 2 a fault in the options; 130 interrupted."


def _lags(text: str) -> int | list[int]:
    """One number n is every lag up to n."""
    if text.isdigit():
        return int(text)
    try:
        ranges = [[int(end) for end in part.split("-", 1)] for part in text.strip(",").split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number or a list such as 1-3,12") from None
    return [lag for ends in ranges for lag in range(ends[0], ends[-1] + 1)]


def _share(text: str) -> float:
    if not 0 < float(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not between 0 and 1")
    return float(text)


def _count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not 1 or more")
    return int(text)


def _file_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading files (CSV and other text, xlsx, Parquet); seldom needed")
    group.add_argument("--decimal", choices=".,", metavar="MARK", help="the decimal mark, . or ,")
    group.add_argument("--encoding", help="of a text file, such as cp1250")
    group.add_argument("--sheet", help="of a workbook")
    group.add_argument("--header", type=_count, metavar="ROW", help="the row of column names")
    group.add_argument(
        "--keep-totals", action="store_true", help="take a row that looks like totals for data"
    )
    group.add_argument("--dates", choices=("day-first", "month-first"), help="how to read 01/02/2024")


def _data_options(parser: argparse.ArgumentParser, needs_target: bool = True) -> None:
    group = parser.add_argument_group("columns")
    names = {"nargs": "+", "action": "extend", "metavar": "COLUMN"}
    group.add_argument("--target", required=needs_target, help="what to predict", **names)  # type: ignore[arg-type]
    for flag, text in (
        ("--inputs", "what to predict it from (default: all other columns; for a series, none)"),
        ("--ignore", "columns to leave out"),
        ("--categorical", "columns of codes that look like numbers (not for a series)"),
    ):
        group.add_argument(flag, default=[], help=text, **names)  # type: ignore[arg-type]
    group.add_argument("--weight", metavar="COLUMN", help="how often each row counts")
    group.add_argument(
        "--group", metavar="COLUMN", help="labels rows that belong together, such as a specimen's"
    )


def _model_options(parser: argparse.ArgumentParser, has_method: bool = True) -> None:
    group = parser.add_argument_group("model" + " (with none of these, it is chosen for you)" * has_method)
    if has_method:
        group.add_argument("--method", choices=METHODS)
    group.add_argument("--hidden", type=int, nargs="+", metavar="UNITS", help="in each layer; 0 is linear")
    group.add_argument("--activation", help="tanh, erf, logistic, relu, softplus or silu")
    group.add_argument("--prior", choices=PRIORS)
    group.add_argument(
        "--groups",
        choices=("layer", "all", "input"),
        help="which weights share a precision (for rows, see --group)",
    )
    group.add_argument("--noise", choices=NOISES)
    group = parser.add_argument_group("running")
    group.add_argument("--seed", type=int, default=0)
    group.add_argument("--time-budget", type=float, metavar="SECONDS", help="for each fit")
    group.add_argument("--device", help="cpu or gpu (default: whichever suits)")
    group.add_argument("--quiet", action="store_true", help="show no progress bar or summary")


def _series_options(parser: argparse.ArgumentParser, default: str) -> None:
    group = parser.add_argument_group("time series (rows in order of time)")
    group.add_argument(
        "--y-lags", type=_lags, metavar="LAGS", help=f"such as 4 (all up to 4) or 1-3,12; {default}"
    )
    group.add_argument(
        "--u-lags", type=_lags, metavar="LAGS", help="of the --inputs (default: 0 to the last of y)"
    )
    group.add_argument("--time", metavar="COLUMN", help="numbers or dates, in equal steps")


def _output_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out", type=Path, help="a .csv, .tsv, .xlsx or .parquet file (default: CSV on standard output)"
    )
    parser.add_argument(
        "--probability", type=_share, default=0.9, help="between lower and upper (default: 0.9)"
    )


def build() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="bayesreg", description="Bayesian neural regression with error bars.", epilog=_EPILOG
    )
    parser.add_argument("--version", action="version", version=metadata.version("bayesreg"))
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, text: str, example: str) -> argparse.ArgumentParser:
        return commands.add_parser(
            name, help=text, description=f"{text.capitalize()}.", epilog=f"Example: {example}"
        )

    fit = command(
        "fit", "fit a model to a table and save it", "bayesreg fit data.csv --target y --out fit.npz"
    )
    fit.add_argument("data", type=Path)
    fit.add_argument("--out", type=Path, required=True, help="the file for the fit")
    fit.add_argument(
        "--effort", choices=("quick", "standard", "thorough"), help="how hard the default fit tries"
    )
    _data_options(fit)
    _model_options(fit)
    _series_options(fit, "makes the fit a series model")

    predict = command("predict", "predict new rows from a saved fit", "bayesreg predict fit.npz new.csv")
    predict.add_argument("fit", type=Path)
    predict.add_argument("data", type=Path)
    predict.add_argument(
        "--keep", nargs="+", action="extend", default=[], metavar="COLUMN", help="copy to the output"
    )
    _output_options(predict)

    example = "bayesreg compare data.csv --target y --report report.html"
    compare = command("compare", "fit by several methods, and compare them on held-out rows", example)
    compare.add_argument("data", type=Path)
    compare.add_argument("--report", type=Path, help="write a self-contained HTML page")
    compare.add_argument(
        "--methods",
        nargs="+",
        choices=(*COMPARED, "hmc"),
        default=COMPARED,
        metavar="METHOD",
        help=f"default: {' '.join(COMPARED)}; also hmc",
    )
    held_out = compare.add_mutually_exclusive_group()
    held_out.add_argument("--test", type=Path, help="a file of held-out rows")
    held_out.add_argument("--test-share", type=_share, default=0.2, help="or a random share (default: 0.2)")
    _data_options(compare)
    _model_options(compare, has_method=False)

    example = "bayesreg forecast sales.csv --target units --time month --steps 12"
    forecast = command("forecast", "continue a series, from a table or from a saved series model", example)
    forecast.add_argument("data", type=Path, help="a table (give --target) or a saved fit")
    forecast.add_argument("--steps", type=_count, help="how far ahead (default: the rows of --future, or 10)")
    forecast.add_argument("--future", type=Path, help="a table of the inputs at those times")
    _output_options(forecast)
    _data_options(forecast, needs_target=False)
    _model_options(forecast)
    _series_options(forecast, "by default they are selected")
    for each in (fit, predict, compare, forecast):
        _file_options(each)
    return parser
