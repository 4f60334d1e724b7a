"""Results as LaTeX: an align* environment for an evaluation, and tables of numbers."""

import math
import re
from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import Any

import sympy

from mvexact.arithmetic.systems import Scalar, System
from mvexact.cli.entries import entries
from mvexact.cli.terminal import MAX_CELL_LENGTH, printable
from mvexact.core.evaluation import Evaluation
from mvexact.core.quantities import ALL_QUANTITIES
from mvexact.io import to_plain
from mvexact.plots.digits import decimal

_SYMBOLS = {
    "^λ": r"^{\lambda}",
    "²": "^2",
    "ν": r"\nu",
    "η": r"\eta",
    "σ": r"\sigma",
    "2∞": r"2_\infty",
    "π": r"\pi",
    "μ0·": r"\mu_0 \cdot ",
    "μ∞": r"\mu_\infty",
    "μ": r"\mu",
    "Var(G|s)": r"\operatorname{Var}G",
}
_ESCAPES = {special: f"\\{special}" for special in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
}


def aligned(result: Evaluation, results: dict[str, Any]) -> str:
    lines = []
    for name in results:
        symbol = ALL_QUANTITIES[name].symbol
        for plain, command in _SYMBOLS.items():
            symbol = symbol.replace(plain, command)
        for label, value, bound in entries(result, name, range(result.mdp.n_states)):
            place = "" if label is None else rf"(\text{{{_text(label)}}})"
            lines.append(f"{symbol}{place} &= {_formula(value, bound)}")
    return "\\begin{align*}\n" + " \\\\\n".join(lines) + "\n\\end{align*}"


def tabular(headers: Sequence[str], rows: Iterable[Sequence[str]], alignment: str) -> str:
    """From cells that are LaTeX already."""
    top, *body = (" & ".join(row) + r" \\" for row in (headers, *rows))
    return "\n".join(
        [rf"\begin{{tabular}}{{{alignment}}}", top, r"\hline", *body, r"\end{tabular}"]
    )


def cell(value: Scalar, digits: int, bound: float = 0.0) -> str:
    """A number for a table, where a long fraction has no room."""
    if isinstance(value, Fraction) and len(to_plain(value)) > MAX_CELL_LENGTH:
        return rf"$\approx {decimals(decimal(value, digits))}$"
    return f"${_formula(value, bound, digits)}$"


def decimals(text: str) -> str:
    """Text such as 1e-05 ± 2e-07 as a formula."""
    text = re.sub(r"e([+-]\d+)", lambda power: rf" \cdot 10^{{{int(power[1])}}}", text)
    return text.replace("±", r"\pm")


def _text(label: str) -> str:
    escaped = "".join(_ESCAPES.get(letter, letter) for letter in printable(label))
    return re.sub("-(?=-)", "-{}", escaped)  # two hyphens would be set as a dash


def _formula(value: Scalar, bound: float, digits: int = 12) -> str:
    if value == math.inf:
        return r"\infty"
    if isinstance(value, float):
        return decimals(decimal(value, digits, bound))
    greek = {sympy.Symbol("lam"): r"\lambda"}
    return str(sympy.latex(System.SYMBOLIC.scalar(value, "a result"), symbol_names=greek))
