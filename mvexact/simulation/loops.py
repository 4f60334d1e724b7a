"""Compiled loops that only borrow their arrays, and so cannot allocate or return one.

Numba counts references atomically each time an array is passed to a helper, and cannot prune those
counts from loops that branch. They would cost ten times as much as a step does.
"""

from mvexact.arithmetic import compiled
from mvexact.arithmetic.compiled import Function


def kernel(function: Function) -> Function:
    return _borrowing(compiled.kernel(function))


def inlined(function: Function) -> Function:
    return _borrowing(compiled.inlined(function))


def _borrowing(dispatcher: Function) -> Function:
    getattr(dispatcher, "targetoptions", {})["_nrt"] = False
    return dispatcher
