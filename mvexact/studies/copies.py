"""A study's arguments, kept so that each call gets its own copy on any executor."""

import io
import pickle
import random
import threading
from types import FunctionType, MethodType, ModuleType
from typing import Any, TypeVar

import cloudpickle
import numpy as np

from mvexact.arithmetic.systems import show
from mvexact.core.evaluation import Evaluation
from mvexact.errors import InvalidArgument
from mvexact.model.mdp import MDP

_LOCKS = type(threading.Lock()), type(threading.RLock())
_CACHING_WRAPPERS = "functools._lru_cache_wrapper", "numba.core.registry.CPUDispatcher"
_GLOBAL_GENERATORS = vars(random)["_inst"], vars(np.random.mtrand)["_rand"]
_SHARED = FunctionType, type, ModuleType, np.ufunc, MDP, Evaluation
"""Code, and read-only objects whose caches are worth keeping."""


class Snapshot:
    """A value as it is now. Only bytes that this class has written are ever unpickled."""

    def __init__(self, value: Any, name: str) -> None:
        pickler = _Pickler(stream := io.BytesIO())
        try:
            pickler.dump(value)
        except Exception as error:  # pickling runs the objects' own code, which can raise anything
            raise InvalidArgument(
                f"{name} is {show(value)}, which cannot be pickled ({error}), so the calls cannot "
                "each get their own copy. Make that object inside the function."
            ) from None
        self._bytes, self._shared = stream.getvalue(), pickler.shared

    def copy(self) -> Any:
        return _Unpickler(self._bytes, self._shared).load()


class WholePickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Keeps the attributes of Gymnasium's EzPickle objects, which pickle only how they began."""

    def reducer_override(self, value: Any) -> Any:
        if not any(kind.__name__ == "EzPickle" for kind in type(value).__mro__):
            return super().reducer_override(value)
        return object.__new__, (type(value),), vars(value), None, None, _set_attributes


def _set_attributes(value: Any, attributes: dict[str, Any]) -> None:
    vars(value).update(attributes)


class _Pickler(WholePickler):
    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream, protocol=5)
        self.shared: list[Any] = []

    def reducer_override(self, value: Any) -> Any:
        if type(value) is MethodType and getattr(value.__self__, value.__name__, None) == value:
            return value.__reduce__()  # by name: a process pool cannot send cloudpickle's parts
        return super().reducer_override(value)

    def persistent_id(self, part: Any) -> int | None:
        is_marker = type(part) is object
        if isinstance(part, _SHARED) or is_marker or is_cache(part) or holds_no_setting(part):
            self.shared.append(part)
            return len(self.shared) - 1
        return None


class _Unpickler(pickle.Unpickler):
    def __init__(self, written: bytes, shared: list[Any]) -> None:
        super().__init__(io.BytesIO(written))
        self._shared = shared

    def persistent_load(self, position: int) -> Any:
        return self._shared[position]


def is_cache(value: Any) -> bool:
    """Whether this is a function under `functools.cache` or Numba."""
    return f"{type(value).__module__}.{type(value).__name__}" in _CACHING_WRAPPERS


def holds_no_setting(value: Any) -> bool:
    """A lock, a log, a type variable, or a global generator, which each process seeds by chance."""
    return (
        isinstance(value, (*_LOCKS, TypeVar))
        or (isinstance(value, io.IOBase) and not value.readable())
        or any(value is generator for generator in _GLOBAL_GENERATORS)
    )
