"""Calling a user's function: it gets its own copies, and may answer in any array library."""

from collections.abc import Callable, Collection, Hashable, Sequence
from copy import copy
from typing import Any

import numpy as np

from mvexact.arithmetic.systems import Floats, Mask, describe, first_index, show
from mvexact.errors import InvalidArgument
from mvexact.model.labelled import by_label
from mvexact.model.softmax import SoftmaxPolicy


class UnusableAnswer(Exception):
    """The function gave nothing to compare. `kind` stays the same while a case shrinks."""

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind


def call(
    fn: Callable[..., Any],
    arguments: dict[str, Any],
    *axes: Sequence[Hashable],
    in_place: Collection[str] = (),
    updated: dict[str, Any] | None = None,
) -> Any:
    """`fn(*arguments.values())`, as nested lists if it returns any kind of array.

    A pandas answer is put in the order of the labels in `axes`. The function may change the
    arguments named `in_place`; if it changes one and returns nothing, that one is its answer.
    Those that it changed are added to `updated`.
    """
    given = [copy(each) if _numbers(each) is not None else each for each in arguments.values()]
    try:
        result = fn(*given)
    except Exception as error:
        message = f"The function raised {type(error).__name__}: {error}"
        if isinstance(error, ValueError) and "read-only" in str(error):
            message += "\nIt changes its inputs, or needs to be able to. Work on a copy."
        if isinstance(error, TypeError) and "positional argument" in str(error):
            message += f"\nThe check passes it ({', '.join(arguments)})."
        raise UnusableAnswer(type(error).__name__, message) from error
    updated = {} if updated is None else updated
    for (name, original), used in zip(arguments.items(), given, strict=True):
        before, after = _numbers(original), _numbers(used)
        if used is original or np.array_equal(before, after):
            continue
        updated[name] = used
        if name not in in_place:
            raise UnusableAnswer(
                "changed",
                f"The function changed its input `{name}` from {show(_plain(before))} to "
                f"{show(_plain(after))}. Work on a copy, and return the result.",
            )
    if result is None and len(updated) > 1:
        message = f"The function returned None, and changed {' and '.join(updated)}."
        raise UnusableAnswer("type", f"{message} Return the one that holds the answer.")
    if result is None and updated:
        (result,) = updated.values()
    elif result is None and len(in_place) == 1:  # an update that changes nothing
        result = arguments[next(iter(in_place))]
    try:
        return _plain(by_label(result, "the answer", *axes))
    except InvalidArgument as error:
        raise UnusableAnswer("labels", f"The function's labels do not fit: {error}") from None


def _numbers(argument: Any) -> Any:
    """The part of an argument that a function could change, if there is one."""
    if isinstance(argument, SoftmaxPolicy):
        return argument.parameters
    return argument if isinstance(argument, np.ndarray) else None


def _plain(result: Any) -> Any:
    # Unlike np.asarray, tolist() also takes tensors that need gradients or live on a GPU.
    if hasattr(result, "tolist"):
        return result.tolist()
    if isinstance(result, tuple):
        return tuple(map(_plain, result))
    return list(map(_plain, result)) if isinstance(result, list) else result


def read_answer(
    result: Any, *shapes: tuple[int, ...], compared: Mask | None = None, masked: Mask | None = None
) -> Floats:
    """Finite floats in one of these shapes, with 0 wherever they are not `compared`.

    An entry may be masked, which makes it 0, where `masked` says so.
    """
    wanted = " or ".join(f"shape {shape}" if shape else "one number" for shape in shapes)
    advice = ""
    if isinstance(result, tuple) and result and np.array(result[0], dtype=object).shape in shapes:
        advice = " If this tuple holds several results, pick one: lambda *args: fn(*args)[0]."
    try:
        entries = np.array(result, dtype=object)
        if compared is not None and entries.shape == compared.shape:
            entries[~compared] = 0  # may have been masked, NaN or infinite
        if masked is not None and entries.shape[-2:] == masked.shape:
            entries[masked & (entries == None)] = 0  # noqa: E711
        found = np.array([float(entry) for entry in entries.flat]).reshape(entries.shape)
    except (TypeError, ValueError, OverflowError):
        raise UnusableAnswer(
            "type",
            f"The function returned {show(result)}; expected {wanted}, of real numbers.{advice}",
        ) from None
    if found.shape not in shapes:
        raise UnusableAnswer(
            "shape", f"The function returned shape {found.shape}; expected {wanted}.{advice}"
        )
    if not np.isfinite(found).all():
        index = first_index(~np.isfinite(found))
        value = "NaN" if np.isnan(found[index]) else found[index]
        raise UnusableAnswer(
            "not finite", f"The function returned {value}, at {describe('result', index)}."
        )
    return found
