"""A user's code as it stood when a fit began.

JAX keys compiled code on a function's identity, and reads its globals whenever it traces it. So after an edit
in a notebook, a new fit would run the old code, and an old fit would predict with the new. A fit therefore
works on a copy of the code and of what it refers to, which is told from other copies by its contents.
"""

import copy
import functools
import hashlib
import inspect
import pickle
import sys
import sysconfig
import types
from abc import ABCMeta
from collections.abc import Callable, Iterator
from dataclasses import is_dataclass
from typing import Any, TypeVar

import jax
import numpy as np

_Part = TypeVar("_Part")
_INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_OURS = ("bayesreg", "jax", "numpy", "numpyro")


class Snapshot:
    """Calls a copy of `original`. Two are equal if the code, and all that it reads, were."""

    def __init__(self, original: Callable[..., object]) -> None:
        self.original: Any = original.original if isinstance(original, Snapshot) else original
        self.__name__ = getattr(self.original, "__name__", type(self.original).__name__)
        copier = _Copier(self.original)
        self._copy, self._digest = copier.copy(self.original), copier.digest.digest()

    def __call__(self, *arguments: object, **options: object) -> Any:
        return self._copy(*arguments, **options)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Snapshot) and other._digest == self._digest

    def __hash__(self) -> int:
        return hash(self._digest)

    def __repr__(self) -> str:
        return repr(self.original)

    def __deepcopy__(self, memo: dict[int, object]) -> "Snapshot":
        return self

    def __reduce__(self) -> tuple[object, ...]:
        return Snapshot, (self.original,)


def snapshot_of_part(part: _Part) -> _Part:
    """An instance of a user's subclass, with a class of its own, so that it shares no compiled code."""
    return _Copier(part).copy(part)


def _names(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names(constant)


def _rebuilt(kind: type, state: dict[str, object]) -> object:
    instance: object = object.__new__(kind)
    vars(instance).update(state)
    return snapshot_of_part(instance)


class _Copier:
    """Copies the user's functions, objects and data, and leaves installed libraries' code as it is."""

    def __init__(self, root: object) -> None:
        self.digest = hashlib.sha256()
        self._package = (getattr(root, "__module__", None) or "").partition(".")[0]
        self._copies: dict[int, tuple[object, object]] = {}

    def _is_users(self, module_name: str | None) -> bool:
        package = (module_name or "").partition(".")[0]
        if package in _OURS or package in sys.stdlib_module_names - {"__main__"}:
            return False
        file = getattr(sys.modules.get(module_name or ""), "__file__", None) or ""
        return package in (self._package, "__main__") or not file.startswith(_INSTALLED)

    def _note(self, *facts: object) -> None:
        self.digest.update(repr(facts).encode())

    def _keep(self, value: Any, other: Any) -> Any:
        self._copies[id(value)] = value, other  # holding it keeps its id unique
        return other

    def copy(self, value: Any, names: tuple[str, ...] = ()) -> Any:
        """`names` are the attributes that the code at hand may ask of a module."""
        kind = type(value)
        self._note(kind.__qualname__)
        if value is None or isinstance(value, bool | int | float | complex | str | bytes | np.generic):
            self._note(value)
            return value
        if isinstance(value, types.ModuleType) and self._is_users(value.__name__):
            wanted = [name for name in names if name in vars(value)]
            others = tuple(name for name in names if name not in wanted)
            return types.SimpleNamespace(
                **vars(value) | {n: self.copy(vars(value)[n], others) for n in wanted}
            )
        if id(value) in self._copies:
            self._note(list(self._copies).index(id(value)))
            return self._copies[id(value)][1]
        if kind in (list, tuple):
            self._note(len(value))
            return self._keep(value, kind(map(self.copy, value)))
        if kind is dict:
            self._note(*value)
            (other := self._keep(value, {})).update({key: self.copy(item) for key, item in value.items()})
            return other
        if kind is functools.partial:
            return kind(self.copy(value.func), *self.copy(value.args), **self.copy(value.keywords))
        if kind is types.MethodType:
            return kind(self.copy(value.__func__), self.copy(value.__self__))
        if kind in (staticmethod, classmethod):
            return kind(self.copy(value.__func__))
        if kind is property:
            return kind(self.copy(value.fget), value.fset)
        is_users = self._is_users(getattr(value, "__module__", None))
        if kind is types.FunctionType and is_users:
            return self._function(value)
        if isinstance(value, jax.stages.Wrapped) and is_users:  # jit has a cache of its own
            return self.copy(value.__wrapped__)  # type: ignore[attr-defined]
        if isinstance(value, type) and is_users and self._holds_settings(value):
            return self._class(value)
        if isinstance(value, type | types.ModuleType) or inspect.isroutine(value):
            self._note(id(value))
            return value
        if (
            hasattr(value, "__dict__")
            and (is_users or callable(value) or is_dataclass(value))
            and not isinstance(value, tuple)
        ):
            return self._instance(value)
        return self._data(value)

    def _function(self, function: types.FunctionType) -> types.FunctionType:
        code, scope = function.__code__, dict(function.__globals__)
        cells = tuple(types.CellType() for _ in function.__closure__ or ())
        other = self._keep(function, types.FunctionType(code, scope, function.__name__, None, cells))
        self._note(hash(code), code.co_code, code.co_consts)
        names = tuple(dict.fromkeys(_names(code)))
        scope.update({name: self.copy(scope[name], names) for name in names if name in scope})
        for name, cell, source in zip(code.co_freevars, cells, function.__closure__ or (), strict=True):
            if source != types.CellType():  # one that is not yet assigned is empty
                contents = source.cell_contents
                cell.cell_contents = contents if name == "__class__" else self.copy(contents, names)
        other.__defaults__, other.__kwdefaults__ = map(
            self.copy, (function.__defaults__, function.__kwdefaults__)
        )
        vars(other).update(vars(function))
        return other

    def _holds_settings(self, kind: type) -> bool:
        """Whether a class is only a name for constants. Any other must stay the class of its instances."""
        return type(kind) is type and kind.__init__ is object.__init__ and kind.__new__ is object.__new__  # type: ignore[misc]

    def _class(self, kind: type) -> type:
        """A subclass with copies of the methods and attributes that the user wrote."""
        kind = vars(kind).get("_copied_from", kind)
        attributes = {
            name: value
            for base in reversed(kind.__mro__)
            if self._is_users(base.__module__)
            for name, value in vars(base).items()
            if name == "__call__" or not name.startswith(("__", "_abc_"))
        }
        own = {"__module__": kind.__module__, "_copied_from": kind, "__qualname__": kind.__qualname__}
        other = self._keep(kind, type(kind)(kind.__name__, (kind,), own))  # type: ignore[call-overload]
        other.__reduce__ = lambda instance: (_rebuilt, (kind, vars(instance)))
        for name, value in attributes.items():
            self._note(name)
            setattr(other, name, value if isinstance(value, functools.cached_property) else self.copy(value))
        return other

    def _instance(self, value: Any) -> Any:
        kind = type(value)
        # A pytree is registered under its own class, so that class must stay.
        is_plain = type(kind) in (type, ABCMeta) and jax.tree_util.all_leaves([value])
        if is_plain and self._is_users(kind.__module__) and kind.__new__ is object.__new__:
            other: Any = object.__new__(self._class(kind))
        elif is_dataclass(value) or callable(value):
            self._note(id(kind))
            other = copy.copy(value)
        else:
            return self._data(value)
        if self._keep(value, other) is value:
            self._note(id(value))
        else:
            vars(other).update(self.copy(dict(vars(value))))
        return other

    def _data(self, value: Any) -> Any:
        try:
            self.digest.update(pickle.dumps(value))
            return self._keep(value, value if isinstance(value, jax.Array) else copy.deepcopy(value))
        except (pickle.PicklingError, TypeError, AttributeError):
            # What it holds cannot be seen, so the fit shares no compiled code with any other.
            self._note(np.random.default_rng().bytes(16))
            return value
