"""Any text gives what it says or one of our errors."""

import re
from contextlib import suppress
from fractions import Fraction
from random import Random

import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st

from mvexact.errors import InvalidArgument, LimitExceeded, MvexactError
from mvexact.symbolic import parse_claim, parse_expression, prove
from mvexact.symbolic.derivations import read_steps
from mvexact.symbolic.proofs import NoProof, proof
from tests.symbolic.judge import FREE, Judge, random_setting, random_text

PIECES = [
    *"+-*/()^<>.,= \n\0²٣λ_'[]@;#∇≤|",
    *("**", "==", "<=", "J", "V", "R", "Q", "gamma", "pi", "0", "2", "1e9", "[b]", "[@m]", "(s')"),
    *("mean(", "abs(", "next(", "grad(", "value(", "let x = ", "free x(s)", "x", "V^λ"),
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
    read_and_argue(f"{damaged} == V")


@given(st.integers(0, 10**6), NOISE, st.integers(0, 60), st.integers(0, 3))
def test_a_damaged_derivation_gives_steps_or_our_error(seed, noise, position, length):
    a, b = (random_text(Random(seed + n), 3, 1) for n in range(2))
    text = f"{a} == {b}\n  == {a}"
    read_and_argue(text[:position] + noise + text[position + length :])


def read_and_argue(text):
    with suppress(MvexactError, NoProof):
        for claim, scope, _ in read_steps(text, FREE):
            proof(claim, scope, persists=False)


def test_a_claim_prints_as_text_that_reads_the_same():
    for seed in range(15):
        random = Random(seed)
        text = random_text(random, 3, 2)
        printed = str(parse_claim(f"{text} == 0", free=FREE).left)
        assert str(parse_claim(f"{printed} == 0", free=FREE).left) == printed
        judge = Judge(random_setting(random, positive=["pi"], moving=True))
        assert judge.values(printed) == judge.values(text)


@pytest.mark.parametrize(
    ("printed", "plain"),
    [
        ("V^λ = (1 + 2λJ) V − λJ²/(1 − γ)", "Vlam == (1 + 2*lam*J)*V - lam*J**2/(1 - gamma)"),
        ("σ² ≤ ν²/(1 − γ)²", "sigma2 <= nu2/(1 - gamma)**2"),
        ("∇η ≥ mean(ψ·A^λ)", "grad(eta) >= mean(psi*Alam)"),
        ("γ²J – γ⋅V(s′) = 0", "gamma**2*J - gamma*next(V) == 0"),
        ("Q(s,a) = P(R + γV(s'))", "Q == P(R + gamma*next(V))"),
        ("π[π'](a|s)/π = V[pi] + V[ b @ m ](s)", "pi[π']/pi == V + V[b@m]"),
    ],
)
def test_the_notation_of_papers_is_read(printed, plain):
    assert str(parse_claim(printed)) == plain


@pytest.mark.parametrize(
    ("text", "steps"),
    [
        ("J == V == M", ["J == V", "V == M"]),
        ("J == V\r\n  <= M  # why\r\n\r\nM = W", ["J == V", "V <= M", "M == W"]),
        ("J\n== V\n - M\n + W", ["J == V - M + W"]),
        ("J ==\n mean(\nR\n)\n-J == V; V == M;", ["J == mean(R)", "-J == V", "V == M"]),
        ("free g(s)\nlet δ = R -\n g\nδ == g", ["δ == g"]),
        ("eta = J\n - lam*nu2 <= J", ["eta == J - lam*nu2", "J - lam*nu2 <= J"]),
        ("let d = R\n-d == J", ["-d == J"]),
    ],
)
def test_lines_are_steps_unless_they_go_on(text, steps):
    assert [str(step.claim) for step in read_steps(text, "")] == steps


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("J == J\n  == mean(next(Q))", "line 2, at character 11: `next` takes"),
        ("J == (1 - gamma)\nV", "line 2 ends"),
        ("let V = J; V == J", "V is, or holds, a word of the language"),
        ("let d = J; let d = V; d == d", "at character 12: d has a meaning already"),
        ("let d J", "needs =, as in"),
        ("free f(x)", "needs a declaration"),
        ("free f(s); free f; f == f", "f has a meaning already"),
        ("# nothing", "the claim ends"),
    ],
)
def test_errors_in_a_derivation_name_the_place(text, message):
    with pytest.raises(InvalidArgument, match=message):
        read_steps(text, "")


@pytest.mark.parametrize(
    "text",
    [
        "J == J\n" * 101,
        "J" + " == J" * 101,
        "\n" * 50_001,
        "grad(grad(grad(psi))) == 0",
        " + ".join(f"J[b{n}]" for n in range(12)) + " == 0",
        "let a0 = J\n" + "".join(f"let a{n + 1} = a{n} + a{n}\n" for n in range(60)),
    ],
    ids=lambda text: text[:12],
)
def test_a_derivation_past_a_limit_is_refused(text):
    with pytest.raises(LimitExceeded):
        read_steps(text, "")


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
        ("J != 1", "'!' at character 3"),
        ("2J == 1", "'J' at character 2"),
        ("0 <= J <= 1", "'<=' at character 8"),
        ("U == V", "'U' at character 1, where it needs .* Vlam.* Declare"),
        (
            "V == next(Q)",
            "character 6: `next` takes a function of the state, and Q depends on the a",
        ),
        ("J == start(R*V)", r"character 6: `start` .* R\*V depends on the step's reward"),
        ("sum_a(R) == 1", r"state and the action, .* as in P\(R\)"),
        ("grad(abs(J)) == 0", "differentiable"),
        ("V == value(R, gamma*lam)", "character 6: a discount .* holds lam"),
        ("V == value(R, 1)", "must be below 1"),
        ("V == E(R, gamma)", "takes no discount"),
        ("Q == P[m](R)", r"character 7: .* write P\[@m\]"),
        ("V[b == V", r"'\[' at character 2"),
        ("V[1] == V", "character 2: V has '1' in brackets"),
        ("psi[b] == 0", "Drop the brackets"),
        ("Q(s') == V", r"Q takes \(s,a\)"),
        ("Q(s',a') == V", r"write next\(E\(Q\)\)"),
        ("Q(V) == V", r"'\(' at character 2"),
        ("1/2γ == V", "how far the divisor reaches"),
        ("∇η = ∇J − ∇λν²", "how far the derivative reaches"),
        ("∇(1−γ)J = J", "how far the derivative reaches"),
        ("∇J² == V", "before the derivative"),
        ("(J == 1", "closing bracket"),
        ("mean R == J", "needs a bracket"),
        ("J**0.5 == 1", "whole number"),
        ("J**(1/2) == 1", "one whole number"),
        ("2**3**2 == 512", r"'\*\*' at character 5"),
        ("J²² == 1", "character 3"),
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


@pytest.mark.parametrize(
    ("text", "declared", "message"),
    [
        ("E[b](pi/b*Q) == V", "b(s,a)", r"b is a policy, as in V\[b\]"),
        ("free b; V[b] == V", "", "b is a policy"),
        ("let b = 1; V[b] == V", "", "b is a policy"),
        ("V[@m] == m", "m", "m is declared in two ways"),
        ("V[b@b] == V", "", "b is declared in two ways"),
        ("E(mu(a|s)) <= 1", "", r"Write pi\[mu\]"),
        ("V <= max(Q)", "", "no function max; testing.check_identity"),
        ("V <= max_a Q", "", "no function max_a"),
        ("sqrt(nu2) <= Rmax", "", "no function sqrt"),
        ("J(b) - J(pi) == mean[b](A)", "", r"square brackets, as in J\[b\]"),
    ],
)
def test_a_name_has_one_role_and_the_advice_fits_it(text, declared, message):
    with pytest.raises(InvalidArgument, match=message):
        prove(text, free=declared)
