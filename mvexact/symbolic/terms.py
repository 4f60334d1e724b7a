"""What a claim is made of. Nothing is simplified here, so that J/J still shows its division."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from fractions import Fraction
from typing import Any, NamedTuple, NoReturn

from mvexact.arithmetic.systems import System
from mvexact.errors import InvalidArgument, LimitExceeded
from mvexact.lazy import lazy

MAX_NODES = 250
MAX_DEGREE = 64
MAX_DERIVATIVES = 3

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
AVERAGES = "P", "E", "value", "mean", "start"
_PRECEDENCE = {"+": 1, "-": 1, "*": 2, "/": 2, "negative": 3, "**": 4}


class Level(IntEnum):
    """What an expression depends on: nothing, s, (s, a), or (s, a, R, s')."""

    NUMBER = 0
    STATE = 1
    PAIR = 2
    STEP = 3


_HIGHEST_OPERAND = {"next": Level.STATE, "start": Level.STATE, "sum_a": Level.PAIR}
_RESULT = {
    "next": Level.STEP,
    "sum_a": Level.STATE,
    "value": Level.STATE,
    "mean": Level.NUMBER,
    "start": Level.NUMBER,
}
FIXED = {"P": Level.PAIR, "E": Level.STATE, "sum_a": Level.STATE} | dict.fromkeys(
    ("next", "value", "mean", "start"), Level.NUMBER
)
"""For each operator, the highest level that is the same inside it as outside."""


class Index(NamedTuple):
    """The policy and the model that a name or an operator is about."""

    policy: str = "pi"
    model: str = ""

    def __str__(self) -> str:
        inside = self.policy * (self.policy != "pi") + f"@{self.model}" * bool(self.model)
        return f"[{inside}]" if inside else ""


DEFAULT = Index()


def _binary(kind: str, reflected: bool = False) -> Callable[["Term", Any], "Term"]:
    def method(self: "Term", other: Any) -> "Term":
        operands = self, as_term(other)
        return Term(kind, operands[::-1] if reflected else operands)

    return method


def _relation(relation: str) -> Callable[["Term", Any], Any]:
    return lambda self, other: Claim(self, relation, as_term(other))


class Term:
    """An expression in a model's quantities. Comparing two gives a `Claim`.

    `kind` is a key of `ARITHMETIC` or of `FIXED`, "abs", "grad", "**" (`content` is the exponent),
    or a leaf held in `content`: a "number", a "name" of ours, a "free" name, or one made by "let".
    The second operand of "value" or "mean" is a discount.
    """

    __array_ufunc__ = None  # so that a NumPy number on the left defers to us

    def __init__(
        self,
        kind: str,
        operands: tuple["Term", ...] = (),
        content: Any = None,
        index: Index = DEFAULT,
        level: Level = Level.NUMBER,
        definition: "Term | None" = None,
    ) -> None:
        self.kind, self.operands, self.content = kind, operands, content
        self.index, self.definition = index, definition
        below = operands if definition is None else (definition,)
        written = () if kind == "name" else below
        self.level: Level = max((each.level for each in below), default=level)
        if kind in FIXED:
            self.level = _RESULT.get(kind, min(self.level, FIXED[kind]))
        self.nodes: int = 1 + sum(each.nodes for each in written)
        self.degrees: tuple[int, int] = self._degrees(written)
        self.degree: int = max(*self.degrees, *(each.degree for each in written))
        self.derivatives: int = (kind == "grad") + max((x.derivatives for x in below), default=0)
        if kind in FIXED or kind == "grad":
            self._check_operands()

    def _degrees(self, written: tuple["Term", ...]) -> tuple[int, int]:
        """Bounds for the numerator and the denominator, as one fraction."""
        if self.kind == "number":
            top, bottom = (part.bit_length() for part in self.content.as_integer_ratio())
            return 1 + top // 64, (bottom + 62) // 64
        if not written:
            return 1, 0
        (a, b), (c, d) = written[0].degrees, written[-1].degrees
        if self.kind == "**":
            return a * max(self.content, 1), b * max(self.content, 1)
        if self.kind in ("+", "-"):
            return max(a + d, c + b), b + d
        return {"*": (a + c, b + d), "/": (a + d, b + c)}.get(self.kind, (a, b))

    def _check_operands(self) -> None:
        kind, (first, *discount) = self.kind, self.operands
        if first.level > (highest := _HIGHEST_OPERAND.get(kind, Level.STEP)):
            wanted, way_out = ("", "E") if highest is Level.STATE else (" and the action", "P")
            found = "action" if first.level is Level.PAIR else "step's reward or successor"
            raise InvalidArgument(
                f"`{kind}` takes a function of the state{wanted}, and {first} depends on the "
                f"{found}. Average it first, as in {way_out}({first})."
            )
        if kind == "grad" and any(part.kind == "abs" for part in parts([first])):
            raise InvalidArgument(
                f"`grad` takes a differentiable expression, and {first} holds an abs(). Square it."
            )
        for part in parts(discount):
            is_free_number = part.kind == "free" and part.level is Level.NUMBER
            is_arithmetic = part.kind in ("number", "let", *_PRECEDENCE)
            if not (is_free_number or is_arithmetic or str(part) == "gamma"):
                raise InvalidArgument(
                    f"a discount is made of gamma, numbers and free numbers, and {discount[0]} "
                    f"holds {part}. Declare a free number to stand in its place."
                )
        if discount and discount[0].kind == "number" and discount[0].content >= 1:
            raise InvalidArgument(f"a discount is {discount[0]}; it must be below 1.")

    __add__, __radd__ = _binary("+"), _binary("+", reflected=True)
    __sub__, __rsub__ = _binary("-"), _binary("-", reflected=True)
    __mul__, __rmul__ = _binary("*"), _binary("*", reflected=True)
    __truediv__, __rtruediv__ = _binary("/"), _binary("/", reflected=True)
    __eq__, __le__, __ge__, __lt__, __gt__ = map(_relation, RELATIONS)

    def __ne__(self, other: object) -> NoReturn:
        raise InvalidArgument("a claim cannot use !=; state ==, <=, >=, < or >.")

    def __xor__(self, other: object) -> NoReturn:
        raise InvalidArgument("in Python, ^ is no power. Write **, as in V**2.")

    def __neg__(self) -> "Term":
        return Term("negative", (self,))

    def __abs__(self) -> "Term":
        return Term("abs", (self,))

    def __next__(self) -> "Term":
        """So that Python's own `next` serves, as its `abs` does."""
        return Term("next", (self,))

    def __pow__(self, exponent: Any) -> "Term":
        number = Fraction(System.EXACT.scalar(exponent, "an exponent"))
        if number.denominator != 1:
            raise InvalidArgument(
                f"an exponent is {number}; it must be a whole number. Square both sides of a root."
            )
        power = Term("**", (self,), abs(int(number)))
        return power if number >= 0 else 1 / power

    def applied_to(self, operand: "Term") -> "Term":
        """This term's operator, with its policy, model and discount, on another operand."""
        return Term(self.kind, (operand, *self.operands[1:]), index=self.index)

    def within_limits(self) -> "Term":
        """Itself, unless it is too large for a side of a claim."""
        if self.nodes > MAX_NODES or self.degree > MAX_DEGREE:
            raise LimitExceeded(
                f"an expression is limited to {MAX_NODES} names, numbers and operations, and to "
                f"degree {MAX_DEGREE}, where 19 digits of a number count as a degree. Split it up."
            )
        if self.derivatives > MAX_DERIVATIVES:
            raise LimitExceeded(
                f"{self} takes {self.derivatives} derivatives of the policy, and the limit is "
                f"{MAX_DERIVATIVES}. Prove it for fewer, and differentiate both sides."
            )
        return self

    @property
    def precedence(self) -> int:
        """1 for a sum, 2 for a product, 3 for a negative, 4 for a power, and otherwise 5."""
        is_fraction = self.kind == "number" and self.content.denominator > 1
        return _PRECEDENCE.get("/" if is_fraction else self.kind, 5)

    def _bracketed(self, precedence: int) -> str:
        return f"{self}" if self.precedence >= precedence else f"({self})"

    @lazy
    def _text(self) -> str:
        kind, precedence = self.kind, self.precedence
        if not self.operands:
            return f"{self.content}{self.index}"
        first = self.operands[0]
        if kind == "**":
            return f"{first._bracketed(5)}**{self.content}"
        if kind == "negative":
            return f"-{first._bracketed(4)}"
        if kind not in ARITHMETIC:
            return f"{kind}{self.index}({', '.join(map(str, self.operands))})"
        sign = f" {kind} " if precedence == 1 else kind
        return f"{first._bracketed(precedence)}{sign}{self.operands[1]._bracketed(precedence + 1)}"

    def __repr__(self) -> str:
        return self._text


@dataclass(frozen=True, eq=False)
class Claim:
    """That a relation holds at every point of every finite MDP, under every policy."""

    left: Term
    relation: str
    right: Term

    def __bool__(self) -> NoReturn:
        raise InvalidArgument(
            f"{self} is a claim, not yet true or false. Pass it to prove(), one relation at a "
            "time: a list of claims is a derivation."
        )

    def __repr__(self) -> str:
        return f"{self.left} {self.relation} {self.right}"


def as_term(given: Any) -> Term:
    if isinstance(given, Term):
        return given
    number = Fraction(System.EXACT.scalar(given, "a number in a claim"))
    term = Term("number", content=abs(number))
    return -term if number < 0 else term


def parts(terms: Sequence[Term], *, deep: bool = False) -> list[Term]:
    """Every distinct part, each after its own parts; if `deep`, those of our definitions too."""
    found: dict[tuple[str, Level], Term] = {}
    seen: set[int] = set()

    def visit(term: Term) -> None:
        if id(term) in seen:
            return
        seen.add(id(term))
        if term.definition is not None and (deep or term.kind == "let"):
            visit(term.definition)
        for operand in term.operands:
            visit(operand)
        found.setdefault((str(term), term.level), term)

    for term in terms:
        visit(term)
    return list(found.values())


def summands(term: Term) -> list[Term]:
    """What is added or subtracted to make the term."""
    if term.kind not in ("+", "-", "negative"):
        return [term]
    return [each for operand in term.operands for each in summands(operand)]
