"""What a verdict says, as plain text and as LaTeX at once."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import sympy

from mvexact.symbolic.names import discount_of
from mvexact.symbolic.terms import Claim, Index, Term

_RELATIONS = {"==": "=", "<=": r"\le", ">=": r"\ge"}
_LETTERS = {"gamma": r"\gamma", "lam": r"\lambda", "eta": r"\eta", "pi": r"\pi", "psi": r"\psi"}
_LETTERS |= {"nu2": r"\nu^2", "sigma2": r"\sigma^2", "Rmax": r"R_{\max}", "var": r"\mathrm{var}"}
_LETTERS |= {f"{letter}lam": rf"{letter}^\lambda" for letter in "VQA"}
_ESCAPES = str.maketrans(
    {mark: f"\\{mark}" for mark in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "^": r"\^{}", "~": r"\~{}", "<": "$<$", ">": "$>$"}
)


class Sentence(NamedTuple):
    text: str
    latex: str


def say(template: str, *values: Term | Claim | Sentence | str | int) -> Sentence:
    """Fill each {} of a template, in which $ signs enclose the mathematics."""
    pieces = [_rendered(value) for value in values]
    in_latex = re.sub("[=<>]=", lambda match: _RELATIONS[match[0]], template)
    return Sentence(
        template.replace("$", "").format(*(piece.text for piece in pieces)),
        in_latex.format(*(piece.latex for piece in pieces)),
    )


def joined(separator: str, sentences: Iterable[Sentence]) -> Sentence:
    listed = list(sentences)
    return Sentence(
        separator.join(each.text for each in listed), separator.join(each.latex for each in listed)
    )


def listing(sentences: list[Sentence]) -> Sentence:
    """a, b and c."""
    *first, last = sentences
    return joined(" and ", [joined(", ", first), last]) if first else last


def numbered(sentences: list[Sentence]) -> Sentence:
    text = [f"  {number}. {each.text}" for number, each in enumerate(sentences, start=1)]
    items = [rf"\item {each.latex}" for each in sentences]
    return Sentence("\n".join(text), "\n".join([r"\begin{enumerate}", *items, r"\end{enumerate}"]))


def code(text: str) -> Sentence:
    plain = text.encode("ascii", "backslashreplace").decode()
    return Sentence(text, f"\\begin{{verbatim}}\n{plain}\n\\end{{verbatim}}")


def _rendered(value: Term | Claim | Sentence | str | int) -> Sentence:
    if isinstance(value, Sentence):
        return value
    if isinstance(value, Claim):
        relation = _RELATIONS.get(value.relation, value.relation)
        return Sentence(str(value), f"{_latex(value.left)} {relation} {_latex(value.right)}")
    text = str(value)
    return Sentence(text, _latex(value) if isinstance(value, Term) else text.translate(_ESCAPES))


@lru_cache(maxsize=256)
def own_name(name: str) -> Sentence:
    """A name that the user chose. In LaTeX, delta and δ are Greek, and Vhat has a hat."""

    def spelled(letter: re.Match[str]) -> str:
        *kind, word = unicodedata.name(letter[0], "x").replace("LAMDA", "LAMBDA").split()
        return word.capitalize() if "CAPITAL" in kind else word.lower()

    stem = name.rstrip("'")
    plain = re.sub(r"[^\x00-\x7f]", spelled, stem).replace("-", "").strip("_") or "x"
    written = sympy.latex(sympy.Symbol(plain))
    written = rf"\mathit{{{written}}}" if re.fullmatch(r"[A-Za-z]{2,}", written) else written
    written = written if len(written) == 1 else f"{{{written}}}"
    return Sentence(name, written + name[len(stem) :])


def _latex(term: Term) -> str:
    kind, operands = term.kind, term.operands
    if kind == "number":
        top, bottom = term.content.as_integer_ratio()
        return str(top) if bottom == 1 else rf"\frac{{{top}}}{{{bottom}}}"
    if kind == "name":
        return _indexed(_LETTERS.get(term.content, term.content), term.index)
    if not operands:
        return own_name(term.content).latex
    first = operands[0]
    if kind in ("+", "-"):
        second = operands[1]
        return f"{_latex(first)} {kind} {_factor(second, 4 if second.kind == 'negative' else 2)}"
    if kind == "*":
        right = _factor(operands[1], 2 if operands[1].kind == "/" else 4)
        times = r" \cdot " if right[0].isdigit() or right.startswith(r"\frac") else r" \, "
        left = _factor(first, 2)
        last = first.operands[-1] if first.kind in ("*", "negative") else first
        # A bare ∇ would seem to reach over the next factor too.
        return f"({left}){times}{right}" if last.kind == "grad" else f"{left}{times}{right}"
    if kind == "/":
        return rf"\frac{{{_latex(first)}}}{{{_latex(operands[1])}}}"
    if kind == "**":
        return f"{_base(first)}^{{{term.content}}}"
    if kind == "negative":
        return f"-{_factor(first, 4)}"
    return _operator(term, first)


def _operator(term: Term, first: Term) -> str:
    kind, index, mean = term.kind, term.index, r"\mathbb{E}"
    if kind in ("grad", "next"):
        name = f"({_latex(first)})" if first.operands else _latex(first)
        return rf"\nabla {name}" if kind == "grad" else f"{name}(s')"
    if kind == "sum_a":
        return rf"(\textstyle\sum_a {_factor(first, 2)})"
    if kind == "value":
        paid = rf"\textstyle\sum_t {_base(discount_of(term))}^t {_base(first)}_t"
        return rf"{_indexed(mean, index)}[{paid} \mid s]"
    inside = _latex(first)
    if kind == "abs":
        return rf"\lvert {inside} \rvert"
    if kind in ("P", "E"):
        return rf"{_indexed(mean, index)}[{inside} \mid {'s, a' if kind == 'P' else 's'}]"
    occupancy = _indexed("d", index) + "".join(f"({_latex(c)})" for c in term.operands[1:])
    law = occupancy if kind == "mean" else r"\mu_0"
    return f"{mean}_{{{law}}}[{inside}]"


def _indexed(symbol: str, index: Index) -> str:
    """The policy above, and the model below."""
    above = f"^{{{own_name(index.policy).latex}}}" if index.policy != "pi" else ""
    below = f"_{{{own_name(index.model).latex}}}" if index.model else ""
    return (f"{{{symbol}}}" if above and "^" in symbol else symbol) + above + below


def _factor(term: Term, precedence: int) -> str:
    """In brackets if its precedence is lower."""
    return _latex(term) if term.precedence >= precedence else f"({_latex(term)})"


def _base(term: Term) -> str:
    """Fit to carry a script."""
    written = _latex(term)
    is_closed = term.kind in ("abs", "sum_a", "P", "E", "value", "mean", "start")
    is_bare = term.precedence == 5 and not term.operands and not re.search("[_^']", written)
    return written if is_closed or is_bare else f"({written})"
