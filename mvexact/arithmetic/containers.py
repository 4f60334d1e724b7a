"""Lists, frames and tensors as arrays, in which no number is changed by its neighbours."""

import math
import sys
from itertools import chain
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray


def is_pandas(values: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(values, pandas.Series | pandas.DataFrame)


def unpacked(values: Any) -> NDArray[Any]:
    """An array of real numbers if one type holds them all, and else of `unwrapped` objects."""
    if type(values) is np.ndarray and values.dtype.kind in "biuf":
        return values
    if _is_frame(values) and _lacks_one_type(values):
        return unpacked([np.asarray(column) for _, column in values.items()]).T
    array = np.asarray(values)
    if array.dtype.kind not in "biufO" or _was_promoted(values, array):
        array = as_objects(values)
    kinds = set(map(type, array.flat)) if array.dtype == object else ()
    if not (wrappers := set(filter(_may_wrap, kinds))):
        return array
    entries = (unwrapped(each) if type(each) in wrappers else each for each in array.flat)
    return np.fromiter(entries, object, array.size).reshape(array.shape)


def as_objects(values: Any) -> NDArray[Any]:
    """An array of objects in which narrow floats keep their type, as they do not in NumPy's own."""
    if isinstance(values, list | tuple):
        rows = [as_objects(each)[()] if _holds_numbers(type(each)) else each for each in values]
        return np.array(rows, dtype=object)
    values = unpacked(values) if _is_frame(values) else values
    if not narrow_type(values):
        return np.array(values, dtype=object)
    array = np.asarray(values)
    return np.fromiter(array.flat, object, array.size).reshape(array.shape)


def unwrapped(value: Any) -> Any:
    """The number in a tensor or an array without axes, and NaN for pandas' NA."""
    if "pandas" in sys.modules and value is sys.modules["pandas"].NA:
        return math.nan
    if getattr(value, "shape", None) != () or not hasattr(value, "item") or value is np.ma.masked:
        return value
    kind = narrow_type(value)
    return kind(value.item()) if kind else value.item()


def narrow_type(values: Any) -> type | None:
    """float32 or float16, if any of these numbers has that type."""
    if values is None or type(values) is float:
        return None
    kinds = _types_in(values)
    return np.float32 if np.float32 in kinds else np.float16 if np.float16 in kinds else None


def _is_frame(values: Any) -> bool:
    return is_pandas(values) and values.ndim == 2


def _lacks_one_type(frame: Any) -> bool:
    """Whether its columns differ in type, or have one that NumPy does not know."""
    dtypes = set(frame.dtypes)
    return len(dtypes) > 1 or not all(isinstance(each, np.dtype) for each in dtypes)


def _was_promoted(values: Any, array: NDArray[Any]) -> bool:
    """Whether NumPy widened a list's narrow floats, or made floats of integers that need not be."""
    if array.dtype.char not in "dO" or not isinstance(values, list | tuple):
        return False
    kinds = _types_in(values)
    integers = {kind for kind in kinds if issubclass(kind, Integral)}
    if integers and array.dtype != object and (integers == kinds or (abs(array) >= 2**53).any()):
        return True
    return np.float32 in kinds or np.float16 in kinds


def _types_in(values: Any) -> set[type]:
    """Of the numbers in nested lists, arrays, frames and tensors."""
    if isinstance(values, np.ndarray | np.generic):
        if values.dtype != object:
            return {values.dtype.type}
        values = values.ravel().tolist()
    elif _is_frame(values):
        return set(map(_entry_type, set(values.dtypes)))
    elif not isinstance(values, list | tuple):
        return {_entry_type(values.dtype) if hasattr(values, "dtype") else type(values)}
    kinds: set[type] = set(map(type, values))
    if kinds and kinds <= {list, tuple}:
        return _types_in(list(chain.from_iterable(values)))
    return set().union(*map(_types_in, values)) if any(map(_holds_numbers, kinds)) else kinds


def _holds_numbers(kind: type) -> bool:
    is_array = hasattr(kind, "dtype") and not issubclass(kind, np.generic)
    return is_array or issubclass(kind, list | tuple) or hasattr(kind, "dtypes")


def _may_wrap(kind: type) -> bool:
    return _holds_numbers(kind) or kind.__name__ == "NAType"


def _entry_type(dtype: Any) -> type:
    """For a dtype of NumPy, pandas or PyTorch."""
    name = str(getattr(dtype, "numpy_dtype", dtype)).removeprefix("torch.")
    return np.sctypeDict.get(name, object)
