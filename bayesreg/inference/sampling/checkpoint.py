"""A folder from which a killed run resumes: one file of state, and one for each block of draws."""

import json
import zipfile
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import jax
import numpy as np

from bayesreg.data.atomic import check_destination, replacing
from bayesreg.data.tables import Array
from bayesreg.data.typing import FilePath
from bayesreg.inference.problem import Problem
from bayesreg.inference.sampling.state import Progress, State
from bayesreg.model import priors
from bayesreg.runtime.typing import PyTree

# Formats 1 and 2 have the same files. They differ in what a model's defaults mean; see `as_begun`.
FORMAT = 2
_STATE, _BLOCK = "bayesreg-state.npz", "bayesreg-block-{}.npz"
_RELATIVE_ROUNDING, _ABSOLUTE_ROUNDING = 1e-9, 1e-6  # another machine may give a density other last digits


def format_in(folder: FilePath) -> int:
    """That of the run in this folder, or the present one if there is none yet."""
    state = Path(folder) / _STATE
    return json.loads(_read(state)["header"].item())["format"] if state.exists() else FORMAT


def as_begun(problem: Problem, folder: FilePath | None) -> Problem:
    """The problem that the run in this folder samples.

    In format 1 a `Function` had the Gaussian prior, the noise had fixed bounds, and rows were independent.
    """
    if folder is None or format_in(folder) > 1:
        return problem
    model, data = problem.model, problem.data
    prior = priors.Gaussian() if model.prior.is_flat else model.prior
    noise: Any = model.noise
    if noise.is_vague:
        noise = replace(noise, hyperprior=priors.NonInformative(1e-20, 1e20))
    data = replace(data, row_weights=data.counts, correlation=0.0, discount=None)
    return replace(problem, model=replace(model, prior=prior, noise=noise), data=data)


class Checkpoint:
    """`identity` tells this run from others. Its floats need agree only to rounding."""

    def __init__(self, folder: FilePath, identity: dict[str, Any]) -> None:
        self._folder, self._identity, self._format = Path(folder), identity, format_in(folder)
        self._folder.mkdir(parents=True, exist_ok=True)
        check_destination(self._folder / _STATE, None)
        # Holding each saved block keeps its `id` from being used again.
        self._saved: dict[int, tuple[str, PyTree]] = {}

    def save(self, state: State) -> None:
        """The state file is replaced last and at once, so that it only ever names whole blocks."""
        saved = {}
        for number, block in enumerate(state.blocks):
            if id(block) not in self._saved:
                name = _BLOCK.format(f"{state.progress.iteration}-{state.progress.thinning}-{number}")
                self._write(name, _flattened(block))
                self._saved[id(block)] = name, block
            saved[id(block)] = self._saved[id(block)]
        self._saved, names = saved, [name for name, _ in saved.values()]
        header = {
            "format": self._format,
            "run": self._identity,
            "progress": asdict(state.progress),
            "blocks": names,
        }
        self._write(_STATE, {"header": json.dumps(header), **_by_path((state.chains, state.rungs))})
        for file in set(self._folder.glob(_BLOCK.format("*"))) - {self._folder / name for name in names}:
            file.unlink()

    def load(self, fresh: State) -> State:
        """The saved state if there is one, and otherwise `fresh`."""
        if not (self._folder / _STATE).exists():
            return fresh
        arrays = _read(self._folder / _STATE)
        header = json.loads(arrays["header"].item())
        if header["format"] > FORMAT:
            raise ValueError(
                f"the checkpoint in {self._folder} is from a newer bayesreg; upgrade to resume it"
            )
        for name, value in self._identity.items():
            stored = header["run"][name]
            if not (
                np.isclose(stored, value, rtol=_RELATIVE_ROUNDING, atol=_ABSOLUTE_ROUNDING)
                if isinstance(value, float)
                else stored == value
            ):
                raise ValueError(
                    f"the checkpoint in {self._folder} is of another run: the {name} is not the same. "
                    "Give another folder, or delete that one"
                )
        chains, rungs = jax.tree.map_with_path(
            lambda path, _: arrays[jax.tree_util.keystr(path)], (fresh.chains, fresh.rungs)
        )
        blocks = [_nested(_read(self._folder / name)) for name in header["blocks"]]
        self._saved = {id(block): (name, block) for name, block in zip(header["blocks"], blocks, strict=True)}
        return State(chains, rungs, Progress(**header["progress"]), blocks)

    def _write(self, name: str, arrays: dict[str, Any]) -> None:
        with replacing(self._folder / name, None) as partial, partial.open("wb") as file:
            np.savez(file, **arrays)


def _read(path: Path) -> dict[str, Array]:
    try:
        with np.load(path) as arrays:
            return dict(arrays)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise ValueError(f"the checkpoint file {path} is missing or damaged") from error


def _by_path(tree: PyTree) -> dict[str, Array]:
    return {jax.tree_util.keystr(path): leaf for path, leaf in jax.tree.leaves_with_path(tree)}


def _flattened(block: dict[str, PyTree]) -> dict[str, Array]:
    return {"/".join(key.key for key in path): leaf for path, leaf in jax.tree.leaves_with_path(block)}


def _nested(arrays: dict[str, Array]) -> dict[str, PyTree]:
    block: dict[str, PyTree] = {}
    for path, values in arrays.items():
        outer, _, inner = path.partition("/")
        block[outer] = block.get(outer, {}) | {inner: values} if inner else values
    return block
