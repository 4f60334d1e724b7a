"""What a claim is made of. Nothing is simplified here, so that J/J still shows its division."""

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NoReturn

from mvexact.arithmetic.systems import Scalar, System
from mvexact.errors import InvalidArgument, LimitExceeded

MAX_NODES = 250
MAX_DEGREE = 64

ARITHMETIC: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "negative": operator.neg,
}
RELATIONS: dict[str, Callable[[Any, Any], Any]] = {
    "==": operator.eq,
    "<=": operator.le,
    ">=": operator.ge,
    "<": operator.lt,
    ">": operator.gt,
}
_PRECEDENCE = {"+": 1, "-": 1, "*": 2, "/": 2, "negative": 3, "**": 4}


def _binary(kind: str, reflected: bool = False) -> Callable[["Term", Any], "Term"]:
    def method(self: "Term", other: Any) -> "Term":
        operands = self, as_term(other)
        return Term(kind, operands[::-1] if reflected else operands)

    return method


def _relation(relation: str) -> Callable[["Term", Any], Any]:
    return lambda self, other: Claim(self, relation, as_term(other))


class Term:
    """An expression in a model's quantities. Comparing two gives a `Claim`.

    `kind` is "number" or "name" (held in `content`), "**" (`content` is the exponent), a key of
    `ARITHMETIC`, or a function: "abs", "value" or "mean".
    """

    __array_ufunc__ = None  # so that a NumPy number on the left defers to us

    def __init__(self, kind: str, operands: tuple["Term", ...] = (), content: Any = None) -> None:
        self.kind, self.operands, self.content = kind, operands, content
        self.nodes: int = 1 + sum(operand.nodes for operand in operands)
        self.degrees: tuple[int, int] = self._degrees()
        if self.nodes > MAX_NODES or max(self.degrees) > MAX_DEGREE:
            raise LimitExceeded(
                f"an expression is limited to {MAX_NODES} names, numbers and operations, and to "
                f"degree {MAX_DEGREE}, where 19 digits of a number count as a degree. Split it up."
            )
        is_average = kind in ("value", "mean")
        self.has_reward: bool = not is_average and any(each.has_reward for each in operands)
        self.is_vector: bool = kind == "value" or any(each.is_vector for each in operands)
        if kind == "name":
            self.has_reward, self.is_vector = content == "R", content in ("V", "M", "W", "Vlam")
        if (is_average and operands[0].is_vector) or (
            kind in ("/", "abs") and operands[-1].has_reward
        ):
            raise InvalidArgument(
                f"{self} has no meaning here: value() and mean() take a polynomial in R, whose "
                "coefficients are single numbers such as J or lam."
            )

    def _degrees(self) -> tuple[int, int]:
        """Bounds for the numerator and the denominator, as one fraction."""
        if self.kind == "number":
            top, bottom = (part.bit_length() for part in self.content.as_integer_ratio())
            return 1 + top // 64, (bottom + 62) // 64
        if not self.operands:
            return 1, 0
        (a, b), (c, d) = self.operands[0].degrees, self.operands[-1].degrees
        if self.kind == "**":
            return a * max(self.content, 1), b * max(self.content, 1)
        if self.kind in ("+", "-"):
            return max(a + d, c + b), b + d
        return {"*": (a + c, b + d), "/": (a + d, b + c)}.get(self.kind, (a, b))

    __add__, __radd__ = _binary("+"), _binary("+", reflected=True)
    __sub__, __rsub__ = _binary("-"), _binary("-", reflected=True)
    __mul__, __rmul__ = _binary("*"), _binary("*", reflected=True)
    __truediv__, __rtruediv__ = _binary("/"), _binary("/", reflected=True)
    __eq__, __le__, __ge__, __lt__, __gt__ = map(_relation, RELATIONS)

    def __ne__(self, other: object) -> NoReturn:
        raise InvalidArgument("a claim cannot use !=; state ==, <=, >=, < or >.")

    def __neg__(self) -> "Term":
        return Term("negative", (self,))

    def __abs__(self) -> "Term":
        return Term("abs", (self,))

    def __pow__(self, exponent: Any) -> "Term":
        number = Fraction(System.EXACT.scalar(exponent, "an exponent"))
        if number.denominator != 1:
            raise InvalidArgument(
                f"an exponent is {number}; it must be a whole number. Square both sides of a root."
            )
        power = Term("**", (self,), abs(int(number)))
        return power if number >= 0 else 1 / power

    def walk(self) -> Iterator["Term"]:
        """Every part, each after its own parts."""
        for operand in self.operands:
            yield from operand.walk()
        yield self

    @property
    def _precedence(self) -> int:
        is_fraction = self.kind == "number" and self.content.denominator > 1
        return _PRECEDENCE.get("/" if is_fraction else self.kind, 5)

    def bracketed(self, precedence: int) -> str:
        """As text, in brackets if its precedence is lower; that of a product is 2."""
        return f"{self}" if self._precedence >= precedence else f"({self})"

    def __repr__(self) -> str:
        kind, precedence = self.kind, self._precedence
        if not self.operands:
            return str(self.content)
        first = self.operands[0]
        if kind == "**":
            return f"{first.bracketed(5)}**{self.content}"
        if kind == "negative":
            return f"-{first.bracketed(4)}"
        if kind not in ARITHMETIC:
            return f"{kind}({first})"
        sign = f" {kind} " if precedence == 1 else kind
        return f"{first.bracketed(precedence)}{sign}{self.operands[1].bracketed(precedence + 1)}"


@dataclass(frozen=True, eq=False)
class Claim:
    """That a relation holds in every state of every finite MDP, under every policy."""

    left: Term
    relation: str
    right: Term

    def __post_init__(self) -> None:
        if self.left.has_reward or self.right.has_reward:
            raise InvalidArgument(
                f"in {self}, the random reward R stands alone; put it inside value() or mean()."
            )

    def __bool__(self) -> NoReturn:
        raise InvalidArgument(
            f"{self} is a claim, not yet true or false. Pass it to prove(), one relation at a time."
        )

    def __repr__(self) -> str:
        return f"{self.left} {self.relation} {self.right}"


def as_term(given: Any) -> Term:
    if isinstance(given, Term):
        return given
    number = Fraction(System.EXACT.scalar(given, "a number in a claim"))
    term = Term("number", content=abs(number))
    return -term if number < 0 else term


def value(reward: Term | Scalar) -> Term:
    """The expected discounted sum of a polynomial in `R`, from each state: V is value(R).

    Parameters
    ----------
    reward : Term or number
        A polynomial in `R`, whose coefficients may be numbers such as J or lam.

    Returns
    -------
    Term
    """
    return Term("value", (as_term(reward),))


def mean(reward: Term | Scalar) -> Term:
    """The mean of a polynomial in `R` under the discounted distribution: J is mean(R).

    Parameters
    ----------
    reward : Term or number
        A polynomial in `R`, whose coefficients may be numbers such as J or lam.

    Returns
    -------
    Term
    """
    return Term("mean", (as_term(reward),))


NAMES = {
    name: Term("name", content=name)
    for name in ("V", "M", "W", "Vlam", "J", "nu2", "eta", "sigma2", "gamma", "lam", "Rmax", "R")
}
V, M, W, Vlam, J, nu2, eta, sigma2, gamma, lam, Rmax, R = NAMES.values()
