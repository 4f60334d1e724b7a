"""Normal forms, rules, facts and proofs, all held against the judge on random rational models."""

import inspect
from collections import Counter
from contextlib import suppress
from fractions import Fraction
from functools import cache
from itertools import permutations
from random import Random

import numpy as np
import pytest

from mvexact.errors import LimitExceeded
from mvexact.symbolic import normal_form, parse_claim
from mvexact.symbolic.counterexamples import counterexample
from mvexact.symbolic.facts import HIGHEST_ORDER, basic_facts, further_facts
from mvexact.symbolic.folding import Folder
from mvexact.symbolic.instances import draw
from mvexact.symbolic.proofs import NoProof, proof
from mvexact.symbolic.rules import instance
from mvexact.symbolic.scope import Scope
from mvexact.symbolic.valuation import NoValue, Valuation
from tests.symbolic.judge import FREE, SMOOTH, Judge, Setting, random_setting, random_text
from verify.jets import Jet

ROUGH = [*SMOOTH, "abs({n})", "abs({n})", "({n}/{n})", "({n}/(1 + abs({n})))"]


@pytest.fixture
def seeds(request):
    """So many by default, and 30 times as many in a campaign."""
    return lambda count: range(count * (30 if request.config.getoption("campaign") else 1))


def read(text):
    claim = parse_claim(text, free=FREE)
    return claim, Scope.of([claim.left, claim.right])


def judge_for(scope, random, **options):
    return Judge(
        random_setting(random, positive=scope.positive, moving=scope.derivatives, **options)
    )


def rewritten(term, scope, rewriter_type=normal_form.Rewriter):
    rewriter = rewriter_type(scope)
    return str(Folder(rewriter).term(rewriter.form(term)))


@cache
def example(seed):
    """A random term, its scope, and the text of its normal form."""
    random = Random(seed)
    while True:
        depth, arithmetic = random.choice([1, 1, 2, 2, 3]), ROUGH[: 6 + seed % 2]
        with suppress(LimitExceeded):
            claim, scope = read(
                f"{random_text(random, random.randint(0, 3), depth, arithmetic)} == 0"
            )
            return claim.left, scope, rewritten(claim.left, scope)


def has_its_value(seed, text):
    term, scope, _ = example(seed)
    return judge_for(scope, Random(seed)).holds(f"{term} == {text}")


def test_a_term_equals_its_normal_form(seeds):
    for seed in seeds(120):
        assert has_its_value(seed, example(seed)[2]), example(seed)[0]


BROKEN_RULES = {
    "P moves R out": ("self._linear(form, Level.PAIR,", "self._linear(form, Level.STEP,"),
    "sums move pairs out": ("self._linear(form, Level.STATE,", "self._linear(form, Level.PAIR,"),
    "start moves states out": ("form, Level.NUMBER, of_monomial)\n", "form, 1, of_monomial)\n"),
    "values move states out": ("form, Level.NUMBER, of_monomial) if", "form, 1, of_monomial) if"),
    "a divisor is lost": ("product_of(powers) / divisor", "product_of(powers)"),
    "an outer divisor is lost": ("total(images) / outside", "total(images)"),
    "next ignores states": ("atom.level is Level.NUMBER\n", "atom.level <= Level.STATE\n"),
    "P(1)": ('x if x == 1 else self.atoms.applied("P"', '2 if x == 1 else self.atoms.applied("P"'),
    "start(1)": (
        'x if x == 1 else self.atoms.applied("s',
        '2 if x == 1 else self.atoms.applied("s',
    ),
    "value(1)": ("if x == 1:\n                return x", "if x == 1:\n                return c"),
    "the sum of pi": ("return ONE\n", "return 2 * ONE\n"),
    "the sum of its slope": ("return ZERO\n", "return ONE\n"),
    "value's scale": ("average / (1 - discount)", "average / (1 - self.gamma)"),
    "one step later": ("(average - (1 - c) * f) / c", "(average - f) / c"),
    "Bellman, any policy": (
        '"resolvent")) and inner.index == index',
        '"resolvent")) and inner.index.model == index.model',
    ),
    "Bellman, any model": (
        '"resolvent")) and inner.index == index',
        '"resolvent")) and inner.index.policy == index.policy',
    ),
    "telescoping, any policy": ("step[0] == index", "step[0].model == index.model"),
    "telescoping, any model": ("step[0] == index", "step[0].policy == index.policy"),
    "a state is its successor": (
        'all(atom.kind == "next" or',
        'all(atom.kind == "next" or atom.level == 1 or',
    ),
    "two discounts": ("e * (1 - c) * second", "c * (1 - c) * second"),
    "two discounts, any steps": ("if inner and inner.index == index and", "if inner and"),
    "the quotient rule": ("* below - above *", "* below + above *"),
    "the wrong policy moves": ('policy_of(atom) == "pi"', 'policy_of(atom) == "b"'),
    "no second derivative": ('moves = atom.term.kind == "grad" or', "moves ="),
    "the value's slope": ("slope += c / (1 - c) *", "slope += c *"),
    "the slope's model": ("atom.form), atom.index.model)", 'atom.form), "")'),
    "abs keeps a sign": ("abs(constant), ONE", "constant, ONE"),
}


@pytest.mark.parametrize("name", BROKEN_RULES)
def test_breaking_a_rule_breaks_the_property(name):
    right, wrong = BROKEN_RULES[name]
    source, namespace = inspect.getsource(normal_form), {}
    assert source.count(right) == 1
    exec(source.replace(right, wrong), namespace)

    def gives_a_wrong_value(seed):
        with suppress(LimitExceeded, ZeroDivisionError):
            term, scope, usual = example(seed)
            text = rewritten(term, scope, namespace["Rewriter"])
            return text != usual and not has_its_value(seed, text)

    assert any(map(gives_a_wrong_value, range(2000)))


def test_the_rules_that_a_proof_shows_hold(seeds):
    checked = Counter()
    for seed in seeds(120):
        term, scope, _ = example(seed)
        rewriter = normal_form.Rewriter(scope)
        rewriter.form(term)
        for use in rewriter.uses:
            if checked[use.rule] < len(seeds(3)):
                checked[use.rule] += 1
                equation = "{} == {}".format(*instance(use, Folder(rewriter)))
                assert judge_for(scope, Random(seed)).holds(equation), term
    assert len(checked) == 5


def test_a_term_equals_its_shortened_form(seeds):
    for seed in seeds(12):
        term, scope, _ = example(seed)
        rewriter = normal_form.Rewriter(scope)
        with suppress(LimitExceeded):
            assert has_its_value(seed, Folder(rewriter).short(rewriter.form(term), [term])), term


def is_proved(text, persists=True):
    try:
        return bool(proof(*read(text), persists=persists))
    except (NoProof, LimitExceeded):
        return False


def holds_at_the_edges(text, random, models=3):
    """Where the rules' divisors vanish too. Raises if the claim is not defined."""
    scope = read(text)[1]
    return all(judge_for(scope, random, degenerate=True).holds(text) for _ in range(models))


@pytest.mark.parametrize("persists", [False, pytest.param(True, marks=pytest.mark.campaign)])
def test_proved_random_claims_are_defined_and_hold(seeds, persists):
    proved = 0
    for seed in seeds(2 if persists else 5):
        random = Random(seed)
        a, b = (random_text(random, random.randint(0, 3), 1 + seed % 2, ROUGH) for _ in "ab")
        average = random.choice(["mean", "E[b]", "P[@m]", "value"])
        claims = [f"{a} == {a}", f"{a} > 0", f"{a} >= 0", f"{a} <= {b}", f"{a}/{b} == {a}/{b}"]
        claims += [f"2*{a}*{b} <= ({a})**2 + ({b})**2", f"{average}({a})**2 <= {average}(({a})**2)"]
        for claim in (each for each in claims if is_proved(each, persists)):
            proved += 1
            assert holds_at_the_edges(claim, random), claim
    assert proved >= 10


SIDES = [
    *("0", "J", "eta", "abs(J)", "Rmax", "(1 - gamma)*V", "(1 - gamma)*Vlam", "gamma*J"),
    *("nu2", "J**2", "Rmax**2", "(1 - gamma)**2*sigma2", "sigma2", "(1 - gamma)*W", "M"),
    *("nu2/(1 + lam)", "nu2/(gamma - 1)"),
]
MORE_SIDES = [
    *("0", "1", "pi", "mean(A**2)", "mean(Q**2)", "mean(R**2)", "mean(E(R)**2)", "mean[b](A**2)"),
    *("abs(E(q))", "E(abs(q))", "E(q)", "var", "(1 - gamma)*Q[@m]", "Rmax", "E((pi[b]/pi)**2)"),
    *("start(V)**2", "start(V**2)", "(1 - c)*value(f**2, c)", "((1 - c)*value(f, c))**2", "f**2"),
]


@pytest.mark.campaign
@pytest.mark.parametrize(("sides", "least"), [(SIDES, 40), (MORE_SIDES, 25)])
def test_proved_comparisons_hold(sides, least):
    claims = [f"{a} {sign} {b}" for a, b in permutations(sides, 2) for sign in ("<=", "<")]
    claims += [f"{a} < {b} + {gap}" for a, b in permutations(sides[:3], 2) for gap in ("1", "lam")]
    proved = list(filter(is_proved, claims))
    assert len(proved) >= least
    for claim in proved:
        assert holds_at_the_edges(claim, Random(0), models=40), claim


def test_every_basic_fact_holds(seeds):
    names = f"Rmax c pi pi[b] sigma2 var[b] J[b] V mean[@m](R**{HIGHEST_ORDER}) M[@m]"
    atoms = [read(f"{name} == 0")[0].left for name in names.split()]
    scope = read("value(1/pi[b], c) == J[@m]")[1]
    for seed in seeds(2):
        judge = judge_for(scope, Random(seed), degenerate=seed % 2)
        for fact in basic_facts(atoms, scope):
            assert judge.holds(f"{fact.term} {'>' if fact.is_strict else '>='} 0"), fact


def test_every_further_fact_holds(seeds):
    reasons = set()
    for seed in seeds(5):
        random = Random(seed)
        a, b = (random_text(random, 3, 1, SMOOTH[:4]) for _ in "ab")
        average = ["mean[b]({})", "E({})", "P[@m]({})", "value({}, c)", "mean[@m]({}, c)"][seed % 5]
        inside = f"({a})**2 + ({b})**2 - abs({a}) + R**2 + pi[b]/pi"
        more = f"sum_a(q**2) + {average.format('E(next(f))**2')} + var[b@m]"
        more += f" + {average.format('sum_a(abs(pi - pi[b]))')} + sum_a(abs(q - f))"
        claim, scope = read(f"{average.format(inside)} + start(f**2) + {more} <= Rmax*sum_a(1)")
        judge = judge_for(scope, random, degenerate=seed % 2)
        for fact in further_facts(claim.right.operands, [claim.left], scope):
            reasons.add(fact.reason)
            assert judge.holds(f"{fact.term} >= 0"), fact
    assert len(reasons) >= 16


def replayed(found):
    """A judge from what a counterexample shows. No outcome of it leads to the hidden state."""
    policy = found.policy
    if found.derivatives:
        first, second, *_ = *found.derivatives, 0 * policy
        policy = np.vectorize(Jet, [object])(policy, first, second * Fraction(1, 2))
    free = {name: np.concatenate([x, x[:1]]) if np.ndim(x) else x for name, x in found.free.items()}
    models, policies = {"": found.mdp, **found.models}, {"pi": policy, **found.policies}
    return Judge(Setting(models, policies, found.risk_aversion, free))


def test_the_search_computes_and_reports_what_the_judge_finds(seeds):
    for seed in seeds(60):
        term, scope, _ = example(seed)
        claim, random = term == 0, Random(seed)
        with suppress(NoValue):
            valuation = Valuation(draw(scope, random.randint(1, 3), random), scope)
            points = [n for n, step in enumerate(valuation.steps) if not step.model]
            found = counterexample(claim, scope, valuation, random.choice(points))
            judge = replayed(found)
            place = found.state, found.action, found.reward, found.next_state
            values = [
                value
                for step, value in zip(
                    judge.own.steps[1:], judge.values(str(term))[1:], strict=False
                )
                for own in [(step.state, step.action, step.reward, step.next_state)]
                if all(x is None or x == y for x, y in zip(place, own, strict=True))
            ]
            assert set(values) == {found.left}, term
