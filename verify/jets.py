"""Exact first and second derivatives, by arithmetic on a + b·t + c·t² with t³ = 0."""

from fractions import Fraction


def _binary(operation):
    def method(self, other):
        if isinstance(other, int | Fraction):
            other = Jet(other)
        return operation(self, other) if isinstance(other, Jet) else NotImplemented

    return method


class Jet:
    def __init__(self, a, b=0, c=0):
        self.a, self.b, self.c = a, b, c

    @staticmethod
    def exp(slope):
        """exp(slope·t)."""
        return Jet(Fraction(1), slope, Fraction(slope) ** 2 / 2)

    @property
    def derivatives(self):
        """The first and the second, at t = 0."""
        return self.b, 2 * self.c

    def _inverse(self):
        a, b, c = Fraction(self.a), self.b, self.c
        return Jet(1 / a, -b / a**2, (b * b - a * c) / a**3)

    def __bool__(self):
        return bool(self.a or self.b or self.c)

    def __pow__(self, exponent):
        return self * self ** (exponent - 1) if exponent else Jet(1)

    __add__ = __radd__ = _binary(lambda x, y: Jet(x.a + y.a, x.b + y.b, x.c + y.c))
    __sub__ = _binary(lambda x, y: Jet(x.a - y.a, x.b - y.b, x.c - y.c))
    __rsub__ = _binary(lambda x, y: y - x)
    __mul__ = __rmul__ = _binary(
        lambda x, y: Jet(x.a * y.a, x.a * y.b + x.b * y.a, x.a * y.c + x.b * y.b + x.c * y.a)
    )
    __truediv__ = _binary(lambda x, y: x * y._inverse())
    __rtruediv__ = _binary(lambda x, y: y / x)
