"""Claims and expressions from text, which is parsed and never evaluated.

chain   = sum relation sum {relation sum}
sum     = product {("+" | "-") product}
product = signed {["*" | "/"] signed}
signed  = ("+" | "-") signed | atom [("**" | "^") whole number | "²" | "³" | "⁴"]
atom    = number | name [index] [point] | operator [index] "(" sum ["," sum] ")" | "(" sum ")"
index   = "[" [policy] ["@" model] "]"
point   = "(s)" | "(s,a)" | "(s')" | "(a|s)"
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, NoReturn

import sympy

from mvexact.arithmetic.backends import numbers_of
from mvexact.arithmetic.systems import System, show
from mvexact.errors import InvalidArgument, LimitExceeded
from mvexact.symbolic import names
from mvexact.symbolic.terms import ARITHMETIC, RELATIONS, Claim, Level, Term, as_term

MAX_CHARACTERS = 2000
MAX_NESTING = 30

_NUMBER = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
_SUPERSCRIPTS = {"²": 2, "³": 3, "⁴": 4}
_SYMBOL = "|".join(re.escape(each) for each in names.SYMBOLS)
_WORD = rf"(?!\d)(?:(?!{_SYMBOL})[^\W²³⁴])+'*"
_CLAIM_TOKEN = re.compile(rf"{_NUMBER}|{_SYMBOL}|{_WORD}|\[[^\[\]]*\]|\*\*|[=<>]=|\S")
_EXPRESSION_TOKEN = re.compile(rf"{_NUMBER}|[^\W\d]\w*|\*\*|[=<>]=|\S")
_SPELLINGS = names.SYMBOLS | {"=": "==", "≤": "<=", "≥": ">=", "−": "-", "·": "*", "×": "*"}
_LOOKALIKES = str.maketrans("′’–⋅", "''−·")
_POINTS = {
    ("(", "s", ")"): Level.STATE,
    ("(", "s'", ")"): Level.STATE,
    ("(", "s", ",", "a", ")"): Level.PAIR,
    ("(", "a", "|", "s", ")"): Level.PAIR,
}


class Token(NamedTuple):
    """`word` is what `text` means, and `line` is how a message names the line that holds it."""

    word: str
    text: str
    line: str
    column: int


def tokens_of(text: str, line: str, *, is_claim: bool = True) -> list[Token]:
    if not isinstance(text, str):
        raise InvalidArgument(f"{line} is {show(text)}; give it as text.")
    if len(text) > MAX_CHARACTERS:
        raise LimitExceeded(
            f"{line} has {len(text):,} characters, and the limit is {MAX_CHARACTERS:,}. "
            "Split it up."
        )
    pattern, spellings = (_CLAIM_TOKEN, _SPELLINGS) if is_claim else (_EXPRESSION_TOKEN, {})
    text = text.translate(_LOOKALIKES) if is_claim else text
    return [
        Token(spellings.get(match[0], match[0]), match[0], line, match.start() + 1)
        for match in pattern.finditer(text)
    ]


def known_names(tokens: Iterable[Token], free: str) -> dict[str, Term]:
    """Our names, those of the policies that a text has, and the `free` ones."""
    known: dict[str, Term] = names.NAMES | names.policies_in(token.word for token in tokens)
    for term in names.free(free):
        declare(known, term)
    return known


def declare(known: dict[str, Term], term: Term) -> None:
    name = term.content
    names.require_unused(name)
    earlier = known.setdefault(name, term)
    if earlier.kind == "name":
        raise InvalidArgument(
            f"{name} is a policy, as in V[{name}], and alone it means {earlier}. Drop its "
            "declaration, or choose another name."
        )
    if earlier is not term and not (
        earlier.kind == term.kind == "free" and earlier.level is term.level
    ):
        raise InvalidArgument(f"{term} has a meaning already. Choose another name.")


def parse_claim(text: str, *, free: str = "") -> Claim:
    """Read a claim from text, without evaluating it.

    Parameters
    ----------
    text : str
        Two expressions in the names of `prove`, joined by ==, <=, >=, < or >.
    free : str
        Further names, such as "y, f(s), q(s,a)".

    Returns
    -------
    Claim

    Examples
    --------
    >>> parse_claim("abs(J)^2 <= mean(R^2)")
    abs(J)**2 <= mean(R**2)
    >>> parse_claim("η[b] = J − λ(J − y)²", free="y")
    eta[b] == J - lam*(J - y)**2
    """
    tokens = tokens_of(text, "the claim")
    parser = Parser(tokens, "the claim", known_names(tokens, free))
    claim = parser.claim(parser.sum())
    parser.finish()
    return claim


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
    parser = Parser(tokens_of(text, name, is_claim=False), name, None)
    term = parser.sum()
    parser.finish()
    numbers = numbers_of(System.SYMBOLIC)

    def compute(term: Term) -> Any:
        if not term.operands:
            return numbers.lift(sympy.Symbol(term.content) if term.kind == "free" else term.content)
        operands = [compute(operand) for operand in term.operands]
        return (
            operands[0] ** term.content if term.kind == "**" else ARITHMETIC[term.kind](*operands)
        )

    try:
        return numbers.export(compute(term))
    except ZeroDivisionError:
        raise InvalidArgument(f"{name} is {show(text)}, which divides by 0; correct it.") from None


class Parser:
    def __init__(
        self, tokens: Sequence[Token], last_line: str, known: Mapping[str, Term] | None
    ) -> None:
        """With `known` None, any name will do, and there are no operators."""
        self._tokens, self._known = [*tokens, Token("", "", last_line, 0)], known
        self._position = self._depth = 0

    @property
    def token(self) -> Token:
        return self._tokens[self._position]

    def take(self, *choices: str) -> str | None:
        word = self.token.word
        if word not in choices:
            return None
        self._position += 1
        return word

    def fail(self, wanted: str) -> NoReturn:
        _, text, line, column = self.token
        found = f"has {show(text)} at character {column}" if text else "ends"
        raise InvalidArgument(f"{line} {found}, where it needs {wanted}.")

    def finish(self) -> None:
        if self.token.word:
            self.fail("+, -, *, / or its end")

    def claim(self, left: Term) -> Claim:
        relation = self.take(*RELATIONS) or self.fail("an operator, or ==, <=, >=, < or >")
        return Claim(left, relation, self.sum())

    def sum(self) -> Term:
        term = self._product()
        while sign := self.take("+", "-"):
            term = Term(sign, (term, self._product())).within_limits()
        return term

    def _product(self) -> Term:
        term, last = self._signed(), "*"
        while (sign := self.take("*", "/")) or self._omits_times():
            if not sign and last == "/":
                self.fail("* or brackets, to show how far the divisor reaches")
            last = sign or "*"
            term = Term(last, (term, self._signed())).within_limits()
        return term

    def _omits_times(self) -> bool:
        """As in 2λJ, λ(J − y)² and (1 − γ)V. Elsewhere f(x) would be misread as a product."""
        before, after = self._tokens[self._position - 1], self.token
        if self._known is None or before.line != after.line:
            return False
        is_factor = after.word in ("(", *self._known, *names.OPERATORS)
        return is_factor and (
            before.text in ("γ", "λ", ")", *_SUPERSCRIPTS) or after.text in ("γ", "λ")
        )

    def _signed(self) -> Term:
        self._depth += 1
        if self._depth > MAX_NESTING:
            raise LimitExceeded(
                f"{self.token.line} nests brackets and signs more than {MAX_NESTING} deep, the "
                "limit. Flatten it."
            )
        if sign := self.take("+", "-"):
            term = self._signed() if sign == "+" else -self._signed()
        else:
            term = self._atom()
            if self.take("**", "^"):
                term = term ** self._exponent()
            elif power := self.take(*_SUPERSCRIPTS):
                term = term ** _SUPERSCRIPTS[power]
        self._depth -= 1
        return term.within_limits()

    def _exponent(self) -> int:
        bracket = self.take("(")
        sign, digits = self.take("+", "-") or "", self.token.word
        if not re.fullmatch("[0-9]+", digits):
            self.fail("a whole number as the exponent")
        self.take(digits)
        if bracket and not self.take(")"):
            self.fail("a closing bracket: an exponent is one whole number")
        return int(sign + digits)

    def _atom(self) -> Term:
        word = self.token.word
        if re.fullmatch(_NUMBER, word):
            return as_term(self.take(word))
        if self.take("("):
            return self._closed(self.sum())
        if self._known is None:
            if not word.isidentifier():
                self.fail("a number, a bracket or a name")
            return Term("free", content=self.take(word))
        if word in self._known:
            return self._at_point(self._indexed(self._known[word]))
        if word not in names.OPERATORS:
            known = ", ".join([*self._known, *(f"{name}()" for name in names.OPERATORS)])
            self.fail(f"a number, a bracket or {known}{self._advice() * word.isidentifier()}")
        return self._application()

    def _advice(self) -> str:
        """For a name that is not known."""
        word, *after = self._ahead()
        is_call = after[:1] == ["("] and not any(tuple(after[: len(x)]) == x for x in _POINTS)
        if is_call or word.startswith(("max", "min")):
            return f". There is no function {word}; testing.check_identity tests claims in Python"
        return (
            f". Write pi[{word}] for a policy's probabilities. Declare any other name as free: "
            f'"{word}", "{word}(s)" or "{word}(s,a)"'
        )

    def _ahead(self) -> tuple[str, ...]:
        return tuple(token.word for token in self._tokens[self._position : self._position + 6])

    def _closed(self, term: Term) -> Term:
        if not self.take(")"):
            self.fail("an operator or a closing bracket")
        return term

    def _indexed(self, named: Any) -> Any:
        self._position += 1
        token = self.token
        if not token.word.startswith("[") or not isinstance(named, names.Quantity | names.Operator):
            return named
        if token.word == "[":
            self.fail("a policy or a model in closed brackets, such as [b], [@m] or [b@m]")
        self._position += 1
        with placed(token):
            return named[token.word[1:-1]]

    def _at_point(self, term: Term) -> Term:
        """V(s) is V, and V(s') is next(V)."""
        ahead = self._ahead()
        if ahead[:3] == ("(", "s'", ","):
            self.fail(f"an operator: a step has no next action, so write next(E({term}))")
        for point, level in _POINTS.items():
            if ahead[: len(point)] == point:
                if term.level is not level:
                    arguments = {Level.STATE: "(s) or (s')", Level.PAIR: "(s,a)"}.get(term.level)
                    self.fail(f"an operator, since {term} takes {arguments or 'no arguments'}")
                self._position += len(point)
                return next(term) if "s'" in point else term
        if ahead[:3:2] == ("(", ")") and term.kind == "name" and term.content in names.INDEXED:
            self.fail(f"an operator: a policy goes in square brackets, as in {term.content}[b]")
        return term

    def _application(self) -> Term:
        token = self.token
        operator = self._indexed(names.OPERATORS[token.word])
        if token.text == "∇" and self.token.word in (self._known or ()):
            operands = [self._atom()]
            if self.token.word in ("**", "^", *_SUPERSCRIPTS):
                self.fail("brackets, to show whether the power is taken before the derivative")
        else:
            if not self.take("("):
                self.fail("a bracket")
            operands = [self.sum()]
            if self.take(","):
                operands.append(self.sum())
            self._closed(operands[0])
        if token.text == "∇" and self._omits_times():
            self.fail("* or brackets, to show how far the derivative reaches")
        with placed(token):
            term: Term = operator(*operands)
        return term


@contextmanager
def placed(token: Token) -> Iterator[None]:
    """Begin an error with the token's place."""
    try:
        yield
    except InvalidArgument as error:
        raise InvalidArgument(f"{token.line}, at character {token.column}: {error}") from None
