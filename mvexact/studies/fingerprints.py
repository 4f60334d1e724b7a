"""A digest of settings and functions that is the same in every process.

Each object is hashed by its cloudpickle, with the digests of its parts in their places, so it does
not matter which equal parts are shared. Sets are sorted, caches are left out, and the user's own
code counts by its content, where a pickle would hold only its name.
"""

import dis
import gc
import hashlib
import io
import pkgutil
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from copy import copy
from functools import singledispatch
from importlib.util import find_spec
from pathlib import Path
from pickle import PicklingError
from types import CodeType, FunctionType, ModuleType
from typing import Any, cast

import numpy as np

from mvexact.arithmetic.systems import show
from mvexact.errors import InvalidArgument
from mvexact.lazy import lazy
from mvexact.studies.copies import WholePickler, holds_no_setting, is_cache

_ATOMS = {type(None), bool, int, float, str, bytes}
_SINGLE_DISPATCH = cast(FunctionType, singledispatch(id)).__code__
_BY_NAME = "globals", "eval", "exec"
_LIBRARIES = [Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")]


def fingerprint(value: Any, name: str = "the value") -> str:
    """Changes with a value's content, and with a function's code and the variables that it reads.

    Installed code counts by its name and its package's version. What cannot be pickled is refused.

    >>> fingerprint({1, 2}) == fingerprint({2, 1}) != fingerprint({1, 3})
    True
    """
    try:
        return _Digests().of(value)
    except Exception as error:  # pickling runs the objects' own code, which can raise anything
        raise InvalidArgument(
            f"{name} is {show(value)}, which cannot be pickled ({error}), so a journal could not "
            "tell whether it has changed. Make objects inside the function, and name or pass the "
            "functions that it calls; or leave out path=."
        ) from None


class _Digests:
    """The digests of one value's parts, each found once."""

    def __init__(self) -> None:
        self._seen: dict[int, tuple[Any, str]] = {}  # holding an object keeps its id from reuse
        self._depth = 0

    def of(self, value: Any) -> str:
        if id(value) not in self._seen:
            self._seen[id(value)] = value, f"the enclosing object at depth {self._depth}"
            self._depth += 1
            try:
                stream = io.BytesIO()
                stream.write(type(value).__name__.encode())
                _Pickler(stream, self).dump(self._stand_in(value))
            except BaseException:
                del self._seen[id(value)]
                raise
            finally:
                self._depth -= 1
            self._seen[id(value)] = value, hashlib.sha256(stream.getbuffer()).hexdigest()[:32]
        return self._seen[id(value)][1]

    def _stand_in(self, value: Any) -> Any:
        """What to pickle in place of a value whose own pickle says too little, or varies."""
        if isinstance(value, FunctionType | type):
            return list(_definition(value))
        if isinstance(value, ModuleType):
            return value.__name__, _version(value.__name__) or self._variables(value)
        if isinstance(value, CodeType):
            return value.replace(co_filename="", co_firstlineno=1, co_linetable=b"")
        if type(value) in (set, frozenset):
            return sorted(map(self.of, value))
        if isinstance(value, np.ufunc) and value.__name__.endswith("(vectorized)"):
            # Only the garbage collector is shown the function that frompyfunc was given.
            (function,) = filter(callable, gc.get_referents(value))
            return function, value.nin, value.nout, value.identity
        if is_cache(value):
            return value.__wrapped__, getattr(value, "targetoptions", None)
        if holds_no_setting(value):
            return None
        return _without_caches(value)

    def _variables(self, module: ModuleType) -> dict[str, str]:
        """A user's module. What it holds that cannot be pickled counts by the module's source."""
        found = {}
        for name, member in sorted(vars(module).items()):
            if not name.startswith("__"):
                try:
                    found[name] = self.of(member)
                except (TypeError, ValueError, PicklingError):
                    found[name] = self.of(Path(str(module.__file__)).read_bytes())
        return found


class _Pickler(WholePickler):
    """Pickles one object, with digests in place of its parts. Nothing is ever unpickled."""

    def __init__(self, stream: io.BytesIO, digests: _Digests) -> None:
        super().__init__(stream, protocol=4)
        self.fast = True  # no references back to equal strings, which only some processes share
        self._digests, self._has_begun = digests, False

    def persistent_id(self, part: Any) -> str | None:
        is_whole, self._has_begun = not self._has_begun, True
        return None if is_whole or type(part) in _ATOMS else self._digests.of(part)


def _without_caches(value: Any) -> Any:
    attributes = getattr(value, "__dict__", {})
    cached = [name for name in attributes if isinstance(getattr(type(value), name, 0), lazy)]
    if cached:
        value = copy(value)
        for name in cached:
            vars(value).pop(name, None)
    return value


def _version(module: str) -> str | None:
    """The version of an installed module's package; None for the user's own code."""
    top = module.partition(".")[0]
    package = sys.modules.get(top)
    is_installed = top in ("mvexact", *sys.builtin_module_names) or _is_in_library(
        getattr(sys.modules.get(module), "__file__", None)
    )
    if not is_installed or top == "__main__":
        return None
    return f"version {vars(package).get('__version__') if package else None}"


def _is_in_library(file: str | None) -> bool:
    path = Path(file or "")
    return "site-packages" in path.parts or any(map(path.is_relative_to, _LIBRARIES))


def _definition(value: FunctionType | type) -> Iterator[Any]:
    module, name = str(value.__module__), value.__qualname__
    version = _version(module)
    yield name, version and (module, version)
    if version and (module == "builtins" or _is_named(value, f"{module}:{name}")):
        return
    if isinstance(value, type):
        yield value.__bases__
        for key, member in vars(value).items():
            is_code = callable(member) or isinstance(member, classmethod | property)
            if is_code or not key.startswith(("__", "_abc_")):
                yield key, member
        return
    if value.__code__ is _SINGLE_DISPATCH:
        yield dict(vars(value)["registry"])
        return
    yield value.__code__, value.__defaults__, value.__kwdefaults__, value.__closure__, vars(value)
    # A wrapper takes the name and module of what it wraps, but keeps its own globals.
    if not _version(str(value.__globals__.get("__name__"))):
        yield from _variables_read(value.__code__, value.__globals__)


def _is_named(value: Any, name: str) -> bool:
    with suppress(ImportError, AttributeError, ValueError):
        return pkgutil.resolve_name(name) is value
    return False


def _variables_read(code: CodeType, namespace: dict[str, Any]) -> Iterator[Any]:
    """The globals that some code names, and the user's modules that it imports as it runs."""
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for index, step in enumerate(steps):
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME") and step.argval in namespace:
            yield step.argval, namespace[step.argval]
        elif step.opname in ("LOAD_GLOBAL", "LOAD_NAME") and step.argval in _BY_NAME:
            raise PicklingError(f"{code.co_name} may reach any variable through {step.argval}")
        elif step.opname == "IMPORT_NAME":
            level, names = (operand.argval for operand in steps[index - 2 : index])
            with suppress(ImportError):
                if level or _is_own_package(step.argval.partition(".")[0]):
                    yield __import__(step.argval, namespace, None, names, level)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _variables_read(constant, namespace)


def _is_own_package(name: str) -> bool:
    """Decided without importing it, which for a library can take long."""
    spec = None if name == "__main__" else find_spec(name)
    return spec is not None and not (
        spec.origin in ("built-in", "frozen") or _is_in_library(spec.origin)
    )
