"""A digest of settings and functions that is the same in every process.

A pickle would not do: it varies with the order of sets, with what has been cached, and with which
equal objects are shared; and it holds only the name of a function, whose code may have changed.
"""

import hashlib
import sys
import sysconfig
from collections.abc import Iterator
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from mvexact.lazy import lazy

_ATOMS = {type(None), bool, int, float, complex, str, bytes}
_LIBRARIES = [Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")]


def fingerprint(value: Any) -> str:
    """Changes with a value's content, and with a function's code and the variables that it reads.

    Installed code counts by its name alone, and ours by its version too.

    >>> fingerprint({1, 2}) == fingerprint({2, 1}) != fingerprint({1, 3})
    True
    """
    return _Digester().digest(value)


class _Digester:
    def __init__(self) -> None:
        # Holding each object keeps its id from being reused.
        self._seen: dict[int, tuple[Any, str]] = {}

    def digest(self, value: Any) -> str:
        if type(value) in _ATOMS:
            text = hex(value) if type(value) is int else repr(value)
            return text if len(text) <= 32 else _hash(text.encode())
        if id(value) not in self._seen:
            self._seen[id(value)] = value, "a cycle"
            parts = [type(value).__qualname__, *map(self.digest, self._parts(value))]
            self._seen[id(value)] = value, _hash(repr(parts).encode())
        return self._seen[id(value)][1]

    def _parts(self, value: Any) -> Any:
        if isinstance(value, np.ndarray):
            content = value.ravel().tolist() if value.dtype == object else _hash(value.tobytes())
            return str(value.dtype), value.shape, content
        if isinstance(value, list | tuple):
            return value
        if isinstance(value, dict):
            return value.items()
        if isinstance(value, set | frozenset):
            return sorted(map(self.digest, value))
        if isinstance(value, ModuleType):
            return [value.__name__]
        if isinstance(value, CodeType):
            return value.co_code, value.co_consts, value.co_names, value.co_varnames
        if isinstance(value, FunctionType | type):
            return _definition(value)
        if callable(value) and hasattr(value, "__wrapped__"):
            return [value.__wrapped__]
        return _state(value)


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def _definition(value: FunctionType | type) -> Iterator[Any]:
    yield value.__qualname__
    module = str(value.__module__)
    is_ours = module.partition(".")[0] == "mvexact"
    file = getattr(sys.modules.get(module), "__file__", None)
    is_installed = is_ours or (file and any(map(Path(file).is_relative_to, _LIBRARIES)))
    if is_installed:
        yield module, version("mvexact") if is_ours else None
    if isinstance(value, FunctionType):
        yield [cell.cell_contents for cell in value.__closure__ or ()]
        if not is_installed:
            yield value.__code__, value.__defaults__, value.__kwdefaults__
            names = sorted(set(_names(value.__code__)) & set(value.__globals__))
            yield [value.__globals__[name] for name in names]
    elif not is_installed and module != "builtins":
        yield value.__bases__
        for name, member in vars(value).items():
            if isinstance(member, FunctionType) or not name.startswith("__"):
                yield name, getattr(member, "fget", member)


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _state(value: Any) -> Iterator[Any]:
    """What a pickle would hold, less the attributes that are only cached."""
    yield type(value)
    try:
        recipe = value.__reduce_ex__(4)
    except TypeError:
        return  # Such as a lock or an open file, which is no setting.
    for part in [recipe] if isinstance(recipe, str) else recipe:
        if isinstance(part, dict):
            cached = lazy, cached_property
            kept = (k for k in part if not isinstance(getattr(type(value), str(k), 0), cached))
            yield {key: part[key] for key in kept}
        else:
            yield list(part) if isinstance(part, Iterator) else part
