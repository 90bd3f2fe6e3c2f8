"""Writing files: only over one of the same kind, and so that an interruption leaves the earlier one whole."""

import os
import re
import secrets
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from bayesreg.data.typing import FilePath

_START_BYTES = 2**13


class Kind(NamedTuple):
    name: str
    recognises: Callable[[Path], bool]

    @classmethod
    def starting(cls, name: str, pattern: bytes) -> "Kind":
        def recognises(path: Path) -> bool:
            with path.open("rb") as file:
                return bool(re.match(pattern, file.read(_START_BYTES), re.DOTALL))

        return cls(name, recognises)


def check_destination(path: FilePath, kind: Kind | None) -> None:
    """Refuse what `replacing` would, before there is any work to lose."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: the folder {target.parent} does not exist")
    if target.exists() and not target.is_file():
        raise ValueError(f"cannot write {path}: it is not an ordinary file")
    if kind and target.exists() and target.stat().st_size and not kind.recognises(target):
        raise ValueError(
            f"{path} is not {kind.name}, so it was not overwritten; name another file, or delete it"
        )
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(f"cannot write {path}: it is read-only")
    try:
        tempfile.NamedTemporaryFile(dir=target.parent).close()
    except OSError as error:
        raise PermissionError(
            f"cannot write {path}: its folder takes no new file ({error.strerror})"
        ) from None


@contextmanager
def replacing(path: FilePath, kind: Kind | None) -> Iterator[Path]:
    """A path beside `path` to write to, which takes its place at the end. It has the same suffixes."""
    check_destination(path, kind)
    target = Path(path).resolve()
    partial = target.with_name(f".partial-{secrets.token_hex(4)}-{Path(path).name}")
    try:
        partial.touch()
        if target.exists():
            shutil.copymode(target, partial)
        yield partial
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
