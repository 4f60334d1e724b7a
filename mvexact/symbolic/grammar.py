"""Claims and expressions from text, which is parsed and never evaluated.

claim   = sum ("==" | "<=" | ">=" | "<" | ">") sum
sum     = product {("+" | "-") product}
product = signed {("*" | "/") signed}
signed  = ("+" | "-") signed | atom [("**" | "^") whole number]
atom    = number | name | function "(" sum ")" | "(" sum ")"
"""

import re
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

import sympy

from mvexact.arithmetic.backends import numbers_of
from mvexact.arithmetic.systems import System, show
from mvexact.errors import InvalidArgument, LimitExceeded
from mvexact.symbolic.terms import ARITHMETIC, NAMES, RELATIONS, Claim, Term, as_term, mean, value

MAX_CHARACTERS = 2000
MAX_NESTING = 30

_NUMBER = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
_TOKEN = re.compile(rf"{_NUMBER}|[^\W\d]\w*|\*\*|[=<>]=|\S")
_FUNCTIONS: dict[str, Callable[[Term], Term]] = {"value": value, "mean": mean, "abs": abs}


def parse_claim(text: str) -> Claim:
    """Read a claim from text, without evaluating it.

    Parameters
    ----------
    text : str
        Two expressions in the names of `prove`, joined by ==, <=, >=, < or >.

    Returns
    -------
    Claim

    Examples
    --------
    >>> parse_claim("abs(J)^2 <= mean(R^2)")
    abs(J)**2 <= mean(R**2)
    """
    parser = _Parser(text, "the claim", NAMES, _FUNCTIONS)
    left = parser.sum()
    relation = parser.take(*RELATIONS) or parser.fail("an operator, or ==, <=, >=, < or >")
    right = parser.sum()
    parser.finish()
    return Claim(left, relation, right)


def parse_expression(text: str, name: str = "the expression") -> Any:
    """Read an expression from text, without evaluating it.

    Parameters
    ----------
    text : str
        Numbers, any names, brackets, + - * / and whole powers.
    name : str
        What error messages call it.

    Returns
    -------
    sympy.Expr
        In lowest terms. A decimal is the exact fraction.

    Examples
    --------
    >>> parse_expression("1 - eps/2"), parse_expression("0.9")
    (1 - eps/2, 9/10)
    """
    parser = _Parser(text, name, None, {})
    term = parser.sum()
    parser.finish()
    numbers = numbers_of(System.SYMBOLIC)

    def compute(term: Term) -> Any:
        if not term.operands:
            return numbers.lift(sympy.Symbol(term.content) if term.kind == "name" else term.content)
        operands = [compute(operand) for operand in term.operands]
        return (
            operands[0] ** term.content if term.kind == "**" else ARITHMETIC[term.kind](*operands)
        )

    try:
        return numbers.export(compute(term))
    except ZeroDivisionError:
        raise InvalidArgument(f"{name} is {show(text)}, which divides by 0; correct it.") from None


class _Parser:
    def __init__(
        self,
        text: str,
        subject: str,
        names: Mapping[str, Term] | None,
        functions: Mapping[str, Callable[[Term], Term]],
    ) -> None:
        """With `names` None, any name will do."""
        if not isinstance(text, str):
            raise InvalidArgument(f"{subject} is {show(text)}; give it as text.")
        if len(text) > MAX_CHARACTERS:
            raise LimitExceeded(
                f"{subject} has {len(text):,} characters, and the limit is {MAX_CHARACTERS:,}. "
                "Split it up."
            )
        self._subject, self._names, self._functions = subject, names, functions
        self._tokens = [(match[0], match.start()) for match in _TOKEN.finditer(text)]
        self._tokens.append(("", len(text)))
        self._position = self._depth = 0

    @property
    def _next(self) -> str:
        return self._tokens[self._position][0]

    def take(self, *choices: str) -> str | None:
        token = self._next
        if token not in choices:
            return None
        self._position += 1
        return token

    def fail(self, wanted: str) -> NoReturn:
        token, column = self._tokens[self._position]
        found = f"has {show(token)} at character {column + 1}" if token else "ends"
        raise InvalidArgument(f"{self._subject} {found}, where it needs {wanted}.")

    def finish(self) -> None:
        if self._next:
            self.fail("+, -, *, / or its end")

    def sum(self) -> Term:
        term = self._product()
        while sign := self.take("+", "-"):
            term = Term(sign, (term, self._product()))
        return term

    def _product(self) -> Term:
        term = self._signed()
        while sign := self.take("*", "/"):
            term = Term(sign, (term, self._signed()))
        return term

    def _signed(self) -> Term:
        self._depth += 1
        if self._depth > MAX_NESTING:
            raise LimitExceeded(
                f"{self._subject} nests brackets and signs more than {MAX_NESTING} deep, the "
                "limit. Flatten it."
            )
        if sign := self.take("+", "-"):
            term = self._signed() if sign == "+" else -self._signed()
        else:
            term = self._atom()
            if self.take("**", "^"):
                term = term ** self._exponent()
        self._depth -= 1
        return term

    def _exponent(self) -> int:
        bracket = self.take("(")
        sign, digits = self.take("+", "-") or "", self._next
        if not re.fullmatch("[0-9]+", digits):
            self.fail("a whole number as the exponent")
        self.take(digits)
        if bracket and not self.take(")"):
            self.fail("a closing bracket: an exponent is one whole number")
        return int(sign + digits)

    def _atom(self) -> Term:
        token = self._next
        if re.fullmatch(_NUMBER, token):
            return as_term(self.take(token))
        if self._names is None and token.isidentifier():
            return Term("name", content=self.take(token))
        if self._names is not None and self.take(*self._names):
            return self._names[token]
        function = self.take(*self._functions)
        if not self.take("("):
            known = [*(self._names or ["a name"]), *(f"{name}()" for name in self._functions)]
            self.fail("a bracket" if function else f"a number, a bracket or {', '.join(known)}")
        term = self.sum()
        if not self.take(")"):
            self.fail("an operator or a closing bracket")
        return self._functions[function](term) if function else term
