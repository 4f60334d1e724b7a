"""Any text gives what it says or one of our errors."""

import ast
import re
from contextlib import suppress
from fractions import Fraction

import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st

from mvexact.errors import InvalidArgument, LimitExceeded, MvexactError
from mvexact.symbolic import parse_claim, parse_expression
from mvexact.symbolic.proofs import NoProof, proof

PIECES = [
    *"+-*/()^<>.,= \n\0²٣λ_'",
    "**",
    "==",
    "<=",
    "J",
    "V",
    "R",
    "gamma",
    "mean(",
    "abs(",
    "0",
    "2",
    "1e9",
]
NOISE = st.lists(st.sampled_from(PIECES), max_size=12).map("".join) | st.text(max_size=20)
FORMS = ["{}+{}", "{} - {}", "{}*{}", "{}/{}", "-{}", "+{}", "({})", "({})**2", "({})**-1"]
ARITHMETIC = st.recursive(
    st.sampled_from(["J", "lam", "J**2", "2", "0", "0.25", "1e-2", ".5"]),
    lambda parts: st.builds(str.format, st.sampled_from(FORMS), parts, parts),
    max_leaves=8,
)
MORE = settings(max_examples=5 * settings().max_examples)


@MORE
@given(ARITHMETIC, NOISE, st.integers(0, 40), st.integers(0, 3))
def test_damaged_text_gives_a_result_or_our_error(text, noise, position, length):
    damaged = text[:position] + noise + text[position + length :]
    with suppress(MvexactError):
        assert isinstance(parse_expression(damaged), sympy.Expr)
    for candidate in (damaged, f"{damaged} == V"):
        with suppress(MvexactError, NoProof):
            claim = parse_claim(candidate)
            ast.parse(str(claim))
            proof(claim)


def python_value(text):
    exact = re.sub(r"[\d.]+(e-\d)?", r"F('\g<0>')", text)
    return eval(exact, {"F": Fraction, "J": Fraction(3, 7), "lam": Fraction(-11, 13)})


@MORE
@given(ARITHMETIC)
def test_text_means_what_it_does_in_python(text):
    try:
        wanted = python_value(text)
    except ZeroDivisionError:
        with pytest.raises(InvalidArgument, match="divides by 0"):
            parse_expression(text)
        return
    assert parse_expression(text).subs({"J": "3/7", "lam": "-11/13"}) == sympy.Rational(wanted)
    assert python_value(str(parse_claim(f"{text} == 0").left)) == wanted


def test_sympys_own_names_are_plain_symbols():
    names = "gamma lambda E I S pi λ"
    assert tuple(map(parse_expression, names.split())) == sympy.symbols(names)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "ends, where it needs a number"),
        ("J", "ends, where it needs an operator, or =="),
        ("J = 1", "'=' at character 3"),
        ("2J == 1", "'J' at character 2"),
        ("0 <= J <= 1", "'<=' at character 8"),
        ("Q == V", "'Q' at character 1, where it needs .* Vlam"),
        ("(J == 1", "closing bracket"),
        ("mean R == J", "needs a bracket"),
        ("J**0.5 == 1", "whole number"),
        ("J**(1/2) == 1", "one whole number"),
        ("2**3**2 == 512", r"'\*\*' at character 5"),
        ("J² == 1", "character 1"),
        ("print('x') == 1", "'print' at character 1"),
        ("1e99999 == 1", "exponents are limited"),
    ],
)
def test_errors_name_the_place(text, message):
    with pytest.raises(InvalidArgument, match=message):
        parse_claim(text)


@pytest.mark.parametrize(
    "side",
    [
        "J" + " " * 2000,
        "(" * 500 + "J" + ")" * 500,
        "-" * 1000 + "J",
        "+".join("J" * 500),
        "J**65",
        "J**" + "9" * 1500,
        "((9**8)**8)**8",
        "1e3999",
        "+".join(f"1/(1e600 + {n})" for n in range(9)),
    ],
    ids=lambda side: side[:12],
)
def test_text_past_a_limit_is_refused(side):
    with pytest.raises(LimitExceeded):
        parse_claim(f"{side} == 0")
    with pytest.raises(LimitExceeded):
        parse_expression(side)
