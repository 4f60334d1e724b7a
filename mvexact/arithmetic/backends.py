"""The arithmetic of each number system. Numba, FLINT and SymPy are imported only when needed."""

from functools import cache

from mvexact.arithmetic.numbers import Numbers
from mvexact.arithmetic.systems import System


@cache
def numbers_of(system: System) -> Numbers:
    if system is System.FLOAT:
        from mvexact.arithmetic.floating.floats import FloatNumbers

        return FloatNumbers()
    if system is System.EXACT:
        from mvexact.arithmetic.exact.rationals import RationalNumbers

        return RationalNumbers()
    from mvexact.arithmetic.exact.symbols import SymbolicNumbers

    return SymbolicNumbers()
