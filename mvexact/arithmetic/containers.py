"""Lists, frames and tensors as arrays, in which no number is changed by its neighbours."""

import math
import sys
from itertools import chain
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

NARROW_FLOATS = np.float32, np.float16


def is_pandas(values: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(values, pandas.Series | pandas.DataFrame)


def unpacked(values: Any) -> NDArray[Any]:
    """An array of real numbers if one type holds them all, and else of `unwrapped` objects."""
    if type(values) is np.ndarray and values.dtype.kind in "biuf":
        return values
    if _is_frame(values):
        if _has_one_plain_type(values):
            return unpacked(values.to_numpy())
        return unpacked([unpacked(column) for _, column in values.items()]).T
    array = np.asarray(values)
    if array.dtype.kind not in "biufO":
        array = as_objects(values)
    elif array.dtype.char in "dO" and not isinstance(values, np.ndarray):
        array = _unpromoted(values, array)
    kinds = set(map(type, array.flat)) if array.dtype == object else ()
    if not (wrappers := set(filter(_may_wrap, kinds))):
        return array
    entries = (unwrapped(each) if type(each) in wrappers else each for each in array.flat)
    return np.fromiter(entries, object, array.size).reshape(array.shape)


def as_objects(values: Any) -> NDArray[Any]:
    """An array of objects in which narrow floats and times keep their type, unlike in NumPy's."""
    if isinstance(values, list | tuple):
        rows = [as_objects(each)[()] if _holds_numbers(type(each)) else each for each in values]
        return np.array(rows, dtype=object)
    values = unpacked(values) if _is_frame(values) else values
    is_time = isinstance(values, np.ndarray) and values.dtype.kind in "mM"
    if not narrow_type(values) and not is_time:
        return np.array(values, dtype=object)
    array = np.asarray(values)
    return np.fromiter(array.flat, object, array.size).reshape(array.shape)


def unwrapped(value: Any) -> Any:
    """The number in a tensor or an array without axes, and NaN for pandas' NA."""
    if "pandas" in sys.modules and value is sys.modules["pandas"].NA:
        return math.nan
    has_one_number = getattr(value, "shape", None) == () and hasattr(value, "item")
    if not has_one_number or isinstance(value, np.generic) or np.ma.is_masked(value):
        return value
    kind = narrow_type(value)
    return kind(value.item()) if kind else value.item()


def mask_in(values: Any) -> Any:
    """The mask of a masked array, or of those in a list."""
    if isinstance(values, list | tuple) and values and hasattr(values[0], "__len__"):
        masks = list(map(mask_in, values))
        if any(mask is not np.ma.nomask for mask in masks):
            return np.array(np.broadcast_arrays(*masks))
    return values.mask if isinstance(values, np.ma.MaskedArray) else np.ma.nomask


def narrow_type(values: Any) -> type | None:
    """float32 or float16, if any of these numbers has that type."""
    if values is None or type(values) is float:
        return None
    kinds = _types_in(values)
    return next((kind for kind in NARROW_FLOATS if kind in kinds), None)


def _is_frame(values: Any) -> bool:
    return is_pandas(values) and values.ndim == 2


def _has_one_plain_type(frame: Any) -> bool:
    dtypes = set(frame.dtypes.to_numpy())
    return len(dtypes) <= 1 and all(isinstance(x, np.dtype) and x.kind in "biufO" for x in dtypes)


def _unpromoted(values: Any, array: NDArray[Any]) -> NDArray[Any]:
    """NumPy's array of float64 or objects, unless that widened narrow floats or lost integers."""
    kinds, is_list = _types_in(values), isinstance(values, list | tuple)
    integers = {kind for kind in kinds if issubclass(kind, Integral)}
    if array.dtype == object or not integers:
        return as_objects(values) if is_list and kinds.intersection(NARROW_FLOATS) else array
    others, largest = kinds - integers, np.nanmax(abs(array), initial=0)
    if others == {np.float32} and largest <= 2**24:  # which holds those integers too
        return array.astype(np.float32)
    is_changed = largest >= 2**53 or others.intersection(NARROW_FLOATS) or (is_list and not others)
    return as_objects(values) if is_changed else array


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
