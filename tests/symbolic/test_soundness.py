"""Nothing that is proved fails on a random exact model.

The judge runs a claim's text as Python on the referee's fractions, so it shares no code with the
parser, the normal forms or the evaluator.
"""

import re
from fractions import Fraction
from functools import cache
from itertools import permutations

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mvexact.errors import LimitExceeded
from mvexact.symbolic import parse_claim
from mvexact.symbolic.counterexamples import sides
from mvexact.symbolic.facts import HIGHEST_ORDER, facts
from mvexact.symbolic.normal_form import normal_form, written
from mvexact.symbolic.proofs import NoProof, proof
from mvexact.testing import mdps, policies
from verify.referee import Referee


class Judge:
    def __init__(self, mdp, policy, risk_aversion):
        self.arguments = mdp, policy, risk_aversion
        truth = Referee(mdp, policy)
        J, V = truth.mean_reward, truth.value

        def value(transform):
            return truth.value_of(transform)[:-1]

        self.names = {
            "F": Fraction,
            "value": value,
            "mean": lambda f: (
                truth.discounted_distribution @ truth.per_state(lambda s: f(s.reward))
            ),
            "V": V[:-1],
            "M": truth.second_moment_value[:-1],
            "W": value(lambda R: (R - J) ** 2),
            "Vlam": value(truth.transform(risk_aversion)),
            "J": J,
            "nu2": truth.volatility,
            "eta": truth.objective(risk_aversion),
            "sigma2": truth.initial @ truth.return_square - (truth.initial @ V) ** 2,
            "gamma": truth.discount,
            "lam": risk_aversion,
            "Rmax": max(abs(step.reward) for step in truth.steps),
        }

    def __call__(self, text):
        exact = re.sub(r"(?<![\w])(\d+)", r"F(\1)", text)
        return eval(re.sub(r"(value|mean)\(", r"\1(lambda R: ", exact), self.names)

    def __repr__(self):
        return f"Judge{self.arguments}"


@st.composite
def judges(draw):
    mdp = draw(mdps(max_states=3, exact=True))
    return Judge(
        mdp, draw(policies(mdp)), draw(st.sampled_from([1, 0, 7, Fraction(1, 9)])) * Fraction(1)
    )


def is_proved(text):
    try:
        return bool(proof(parse_claim(text)))
    except (NoProof, LimitExceeded):
        return False


def combined(leaves, forms):
    def joined(parts):
        return st.builds(str.format, st.sampled_from(forms), parts, parts)

    return st.recursive(leaves, joined, max_leaves=4)


POLYNOMIAL = ["({} + {})", "({} - {})", "({}*{})", "({})**2", "(-{})"]
SCALARS = st.sampled_from(["J", "nu2", "eta", "sigma2", "gamma", "lam", "Rmax", "1", "2"])
AVERAGES = st.builds(
    "{}({})".format,
    st.sampled_from(["value", "mean"]),
    combined(st.just("R") | SCALARS, POLYNOMIAL),
)
LEAVES = SCALARS | st.sampled_from(["V", "M", "W", "Vlam"]) | AVERAGES
SMOOTH = combined(LEAVES, [*POLYNOMIAL, "({}/(1 - gamma))", "({}/(1 + ({})**2))"])
TERMS = combined(LEAVES, [*POLYNOMIAL, "({}/{})", "({}/(1 + {}))", "abs({})"])

SIDES = [
    *("0", "J", "eta", "abs(J)", "Rmax", "(1 - gamma)*V", "(1 - gamma)*Vlam", "gamma*J"),
    *("nu2", "J**2", "Rmax**2", "(1 - gamma)**2*sigma2", "sigma2", "(1 - gamma)*W", "M"),
    *("nu2/(1 + lam)", "nu2/(gamma - 1)"),
]


@cache
def proved_comparisons():
    claims = [f"{a} <= {b}" for a, b in permutations(SIDES, 2)]
    claims += [f"{a} < {b} + {gap}" for a, b in permutations(SIDES[:3], 2) for gap in ("1", "lam")]
    return list(filter(is_proved, claims))


@given(judges())
def test_proved_comparisons_hold(judge):
    assert len(proved_comparisons()) >= 40
    for claim in proved_comparisons():
        assert np.all(judge(claim)), claim


@given(TERMS, TERMS, st.lists(judges(), min_size=2, max_size=2))
def test_proved_random_claims_are_defined_and_hold(a, b, some_judges):
    claims = [f"{a} == {a}", f"{a} == {b}", f"{a} <= {b}", f"{a} > 0", f"{a} >= 0"]
    for claim in filter(is_proved, [*claims, f"2*{a}*{b} <= ({a})**2 + ({b})**2"]):
        assert all(np.all(judge(claim)) for judge in some_judges), claim


@given(SMOOTH, judges())
def test_a_term_equals_its_normal_form_as_printed(term, judge):
    form = written(normal_form(parse_claim(f"{term} == 0").left, {}))
    assert np.all(judge(f"{term} == {form}"))


@given(SMOOTH, judges())
def test_the_search_computes_what_the_judge_does(term, judge):
    left, _ = sides(parse_claim(f"{term} == 0"), *judge.arguments)
    assert np.all(left == judge(term))


@given(judges())
def test_every_fact_holds(judge):
    for term, _ in facts({"Rmax", "sigma2", "mean", "value"}, HIGHEST_ORDER):
        assert np.all(judge(f"{term} >= 0")), term
