"""A folder from which a killed run resumes: one file of state, and one for each block of draws."""

import json
import zipfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

import jax
import numpy as np

from bayesreg.data.atomic import replacing
from bayesreg.inference.sampling.state import Progress, State

FORMAT = 1
_STATE, _BLOCK = "bayesreg-state.npz", "bayesreg-block-{}.npz"


class Checkpoint:
    """`identity` tells this run from others. Its floats need agree only to rounding."""

    def __init__(self, folder: Any, identity: dict[str, Any]) -> None:
        self._folder, self._identity = Path(folder), identity
        # Holding each saved block keeps its `id` from being used again.
        self._saved: dict[int, tuple[str, Any]] = {}

    def save(self, state: State) -> None:
        """The state file is replaced last and at once, so that it only ever names whole blocks."""
        self._folder.mkdir(parents=True, exist_ok=True)
        saved = {}
        for number, block in enumerate(state.blocks):
            if id(block) not in self._saved:
                name = _BLOCK.format(f"{state.progress.iteration}-{state.progress.thinning}-{number}")
                self._write(name, _flattened(block))
                self._saved[id(block)] = name, block
            saved[id(block)] = self._saved[id(block)]
        self._saved, names = saved, [name for name, _ in saved.values()]
        header = {
            "format": FORMAT,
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
        arrays = self._read(_STATE)
        header = json.loads(arrays["header"].item())
        if header["format"] > FORMAT:
            raise ValueError(
                f"the checkpoint in {self._folder} is from a newer bayesreg; upgrade to resume it"
            )
        for name, value in self._identity.items():
            stored = header["run"][name]
            if not (
                np.isclose(stored, value, rtol=1e-9, atol=1e-6)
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
        blocks = [_nested(self._read(name)) for name in header["blocks"]]
        self._saved = {id(block): (name, block) for name, block in zip(header["blocks"], blocks, strict=True)}
        return State(chains, rungs, Progress(**header["progress"]), blocks)

    def _write(self, name: str, arrays: dict[str, Any]) -> None:
        with replacing(self._folder / name) as partial, partial.open("wb") as file:
            np.savez(file, **arrays)

    def _read(self, name: str) -> dict[str, Any]:
        try:
            with np.load(self._folder / name) as arrays:
                return dict(arrays)
        except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
            raise ValueError(f"the checkpoint file {self._folder / name} is missing or damaged") from error


def _by_path(tree: Any) -> dict[str, Any]:
    return {jax.tree_util.keystr(path): leaf for path, leaf in jax.tree.leaves_with_path(tree)}


def _flattened(block: dict[str, Any]) -> dict[str, Any]:
    return {"/".join(key.key for key in path): leaf for path, leaf in jax.tree.leaves_with_path(block)}


def _nested(arrays: dict[str, Any]) -> dict[str, Any]:
    block: dict[str, Any] = {}
    for path, values in arrays.items():
        outer, _, inner = path.partition("/")
        block[outer] = block.get(outer, {}) | {inner: values} if inner else values
    return block
