"""The words of the language: its quantities with their definitions, and its operators."""

import builtins
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import lru_cache

from mvexact.arithmetic.systems import Scalar, show
from mvexact.errors import InvalidArgument
from mvexact.symbolic.terms import DEFAULT, Index, Level, Term, as_term

NAME = r"[^\W\d]\w*'*"
_INDEX = re.compile(rf"\s*({NAME})?\s*(?:@\s*({NAME})\s*)?")
_DECLARATION = re.compile(rf"\s*({NAME})\s*(\(\s*s\s*(,\s*a\s*)?\))?\s*(?:,|$)")

SYMBOLS = {"γ": "gamma", "λ": "lam", "η": "eta", "π": "pi", "ψ": "psi", "∇": "grad"}
SYMBOLS |= {"ν²": "nu2", "σ²": "sigma2", "V^λ": "Vlam", "Q^λ": "Qlam", "A^λ": "Alam"}


def _read_index(word: "Quantity | Operator", name: str, text: str) -> Index:
    if word.index != DEFAULT:
        raise InvalidArgument(f"{word} has its brackets already; write both in one, as 'b@m'.")
    match = _INDEX.fullmatch(text) if isinstance(text, str) else None
    if not match or not any(match.groups()):
        raise InvalidArgument(
            f"{name} has {show(text)} in brackets, where it needs the name of a policy, of a model "
            "or of both, such as 'b', '@m' or 'b@m'."
        )
    policy, model = match.groups()
    if name in ("gamma", "lam", "Rmax", "psi", "start", "sum_a", "grad", "next", "abs"):
        raise InvalidArgument(f"{name} is the same for every policy and model. Drop the brackets.")
    if name == "R":
        raise InvalidArgument(
            "R is the reward of whichever step is taken. Write P[@m](R) or E[b](R)."
        )
    if name == "P" and policy:
        raise InvalidArgument(f"P depends on no policy. For another model, write P[@{policy}].")
    if name == "pi" and model:
        raise InvalidArgument(f"a policy is the same in every model. Drop @{model}.")
    return Index("pi" if policy in (None, "π") else policy, model or "")


class Quantity(Term):
    """One of our names. `V["b"]` is V under policy b, and `V["@m"]` is V in model m."""

    __iter__ = None

    def __getitem__(self, text: str) -> "Quantity":
        return quantity(self.content, _read_index(self, self.content, text))


@dataclass(frozen=True)
class Operator:
    """A function of terms. `mean["b"]` is under policy b, and `mean["@m"]` is in model m."""

    name: str
    index: Index = DEFAULT

    def __getitem__(self, text: str) -> "Operator":
        return replace(self, index=_read_index(self, self.name, text))

    def __call__(self, term: Term | Scalar, discount: Term | Scalar | None = None) -> Term:
        if discount is not None and self.name not in ("value", "mean"):
            raise InvalidArgument(f"`{self.name}` takes no discount; only value and mean do.")
        operands = (term,) if discount is None else (term, discount)
        return Term(self.name, tuple(map(as_term, operands)), index=self.index)

    def __repr__(self) -> str:
        return f"{self.name}{self.index}"


class Under:
    """The language, for one policy in one model."""

    def __init__(self, index: Index) -> None:
        self._index = index
        self.P = Operator("P", Index(model=index.model))
        self.E, self.value, self.mean = (Operator(name, index) for name in ("E", "value", "mean"))

    def __getattr__(self, name: str) -> Quantity:
        return quantity(name, self._index)


@lru_cache(maxsize=1024)
def quantity(name: str, index: Index = DEFAULT) -> Quantity:
    if name in _LEVELS:
        return Quantity("name", content=name, index=index, level=Level(_LEVELS[name]))
    return Quantity("name", content=name, index=index, definition=_DEFINITIONS[name](Under(index)))


OPERATORS = {
    name: Operator(name)
    for name in ("P", "E", "value", "mean", "start", "sum_a", "grad", "next", "abs")
}
P, E, value, mean, start, sum_a, grad, _, _ = OPERATORS.values()
next = builtins.next

_LEVELS = {"gamma": 0, "lam": 0, "Rmax": 0, "pi": Level.PAIR, "R": Level.STEP}
gamma, lam, Rmax, pi, R = map(quantity, _LEVELS)

_DEFINITIONS: dict[str, Callable[[Under], Term]] = {
    "V": lambda x: x.value(R),
    "M": lambda x: x.value(R**2),
    "J": lambda x: x.mean(R),
    "W": lambda x: x.value((R - x.J) ** 2),
    "nu2": lambda x: x.mean((R - x.J) ** 2),
    "Vlam": lambda x: x.V - lam * x.W,
    "eta": lambda x: x.J - lam * x.nu2,
    "Q": lambda x: x.P(R + gamma * next(x.V)),
    "A": lambda x: x.Q - x.V,
    "X": lambda x: x.P((R - x.J) ** 2 + gamma * next(x.W)),
    "Qlam": lambda x: x.Q - lam * x.X,
    "Alam": lambda x: x.Qlam - x.Vlam,
    # G = R + γG' gives E[G²] = E[R² + 2γRV'] + γ²E[G'²].
    "var": lambda x: x.value(R**2 + 2 * gamma * R * next(x.V), gamma**2) - x.V**2,
    "sigma2": lambda x: start(x.var + x.V**2) - start(x.V) ** 2,
    "psi": lambda x: grad(pi) / pi,
}
INDEXED = tuple(name for name in _DEFINITIONS if name != "psi")


V, M, J, W, nu2, Vlam, eta, Q, A, X, Qlam, Alam, var, sigma2, psi = map(quantity, _DEFINITIONS)
NAMES = {name: quantity(name) for name in (*_DEFINITIONS, *_LEVELS)}


def chance(policy: str) -> Term:
    """π(a given s) of a policy."""
    return quantity("pi", Index(policy))


def policies_in(words: Iterable[str]) -> dict[str, Term]:
    """The policies that these words have in brackets. As in papers, b then stands for pi[b]."""
    matches = (_INDEX.fullmatch(word[1:-1]) for word in words if word.startswith("["))
    named = {match[1] for match in matches if match and match[1]}
    return {name: chance(name) for name in sorted(named - {*NAMES, *OPERATORS, *SYMBOLS})}


def discount_of(term: Term) -> Term:
    """Of a value or a mean."""
    return term.operands[1] if len(term.operands) > 1 else gamma


def require_unused(name: str) -> None:
    if name in (*NAMES, *OPERATORS, "free", "let") or any(each in name for each in SYMBOLS):
        raise InvalidArgument(f"{name} is, or holds, a word of the language. Choose another name.")


def free(declarations: str) -> tuple[Term, ...]:
    """Names that stand for any number, any function of states, or any function of pairs.

    Parameters
    ----------
    declarations : str
        Such as "y, f(s), q(s,a)".

    Returns
    -------
    tuple of Term
        One for each name. None of them depends on the policy, so its `grad` is 0.

    Examples
    --------
    >>> y, f = free("y, f(s)")
    >>> mean(psi * (Q - f)) >= y
    mean(psi*(Q - f)) >= y
    """
    if not isinstance(declarations, str):
        raise InvalidArgument(f'free is {show(declarations)}; give text such as "y, f(s), q(s,a)".')
    terms: dict[str, Term] = {}
    position, end = 0, len(declarations.rstrip())
    while position < end:
        match = _DECLARATION.match(declarations, position)
        if not match or not match[1].rstrip("'").isidentifier():
            raise InvalidArgument(
                f"free has {show(declarations[position:].strip())}, where it needs a declaration "
                "such as y, f(s) or q(s,a), with commas between."
            )
        name, position = match[1], match.end()
        require_unused(name)
        if name in terms:
            raise InvalidArgument(f"free declares {name} twice. Give each its own name.")
        terms[name] = Term("free", content=name, level=Level(bool(match[2]) + bool(match[3])))
    return tuple(terms.values())
