"""The saved file: a NumPy archive of arrays, with a header of versioned JSON."""

import json
import zipfile
import zlib
from typing import Any

import numpy as np

from bayesreg.data.atomic import Kind, replacing
from bayesreg.data.tables import Array, encoded
from bayesreg.io.saved.codec import NeedsUserCode, Reader, Writer
from bayesreg.io.saved.schema import FORMAT
from bayesreg.posterior.programs import ProgramDraws

_HEADER = "bayesreg.json"
SAVED_FIT = Kind.starting("a saved fit", rb"PK.{28}bayesreg\.json")


def save(fit: Any, path: Any) -> None:
    writer = Writer()
    header = {"format": FORMAT, "fit": writer.write(fit)}
    header["probe"] = writer.write(_probe(fit)) if writer.has_user_code else None
    header["objects"] = writer.objects
    with replacing(path, SAVED_FIT) as partial, zipfile.ZipFile(partial, "w") as archive:
        archive.writestr(_HEADER, json.dumps(header, allow_nan=False))
        for name, values in writer.arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, values, allow_pickle=False)


def _probe(fit: Any, version: int = FORMAT) -> Array:
    """A few predictions, by which to tell whether a function is the one that was fitted."""
    regression = getattr(fit, "regression", fit)
    rows = encoded(regression.data.X[:: -(-len(regression.data.X) // 16)])
    if version == 1 and isinstance(regression.posterior, ProgramDraws):  # it holds the mean of f, not of y
        return regression.function_draws(rows).mean(axis=(0, 1))[None]
    found = regression.predict(rows)
    return np.array([found.mean, found.std])


def load(path: Any, function: Any = None) -> Any:
    """Read a `Fit` or a fitted `NARX` that `save` wrote. No code in the file is run.

    Parameters
    ----------
    function : callable, optional
        Needed if the model was a `Function` (give its `f`) or a NumPyro model of your own (give that).
    """
    with open(path, "rb") as file:
        is_archive = file.read(2) == b"PK"
        try:
            with zipfile.ZipFile(file) as archive:
                header = json.loads(archive.read(_HEADER))
                names = [name for name in archive.namelist() if name != _HEADER]
                arrays = {name[:-4]: np.load(archive.open(name), allow_pickle=False) for name in names}
        except (
            zipfile.BadZipFile,
            zlib.error,
            EOFError,
            OSError,
            KeyError,
            ValueError,
            RuntimeError,
        ) as error:
            is_damaged = is_archive and not isinstance(error, KeyError)
            fault = "is cut short or damaged" if is_damaged else "is not a fit saved by bayesreg"
            raise ValueError(f"{path} {fault}") from None
    version = header.get("format") if isinstance(header, dict) else None
    if isinstance(version, int) and version > FORMAT:
        raise ValueError(
            f"{path} has format {version}, from a newer bayesreg; this one reads up to {FORMAT}. Upgrade it"
        )
    try:
        reader = Reader(header["objects"], arrays, function)
        fit, probe = reader.read(header["fit"]), reader.read(header["probe"])
    except NeedsUserCode as error:
        raise ValueError(f"the model in {path} {error}") from None
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise ValueError(f"{path} is damaged: {error!r}") from error
    if probe is not None and not np.allclose(
        (found := _probe(fit, version or FORMAT)),
        probe[: len(found)],
        rtol=1e-6,
        atol=1e-9 * np.nanmax(np.abs(probe[0])),
        equal_nan=True,
    ):
        raise ValueError(f"function is not the one that {path} was fitted with: it predicts differently")
    return fit
