"""Models from their rules."""

import enum
import itertools
import random
from fractions import Fraction

import numpy as np
import pytest
import sympy

import mvexact as mv
from mvexact.errors import InvalidModel, LimitExceeded
from mvexact.model import exploring


def by_label(mdp):
    return {
        (state, action): [(p, mdp.states[s], r, end) for p, s, r, end in outcomes]
        for state, row, is_end in zip(mdp.states, mdp.outcomes, mdp.actionless, strict=True)
        for action, outcomes in zip(mdp.actions, row, strict=True)
        if outcomes and not is_end
    }


@pytest.mark.parametrize("seed", range(40))
def test_the_model_is_the_reachable_part_of_the_rules(seed):
    draw = random.Random(seed)
    labels = draw.choice([range(9, -3, -1), [(1, 2), "a", 3, frozenset([1]), 0.5, (), -1, ""]])
    rules = {
        (state, action): [
            (Fraction(1, 2), draw.choice(labels), draw.randint(-3, 3), draw.random() < 0.2)
            for _ in range(2)
        ]
        for state in labels
        for action in draw.sample("xyz", draw.randint(state == labels[0], 2))
    }
    reached = {labels[0]}
    for _ in labels:
        reached |= {o[1] for (s, _), row in rules.items() if s in reached for o in row if not o[3]}
    expected = {pair: row for pair, row in rules.items() if pair[0] in reached}
    for step, actions in [
        (lambda s, a: rules.get((s, a), []), list("xyz")),
        (lambda s, a: iter(rules[s, a]), lambda s: (a for a in "xyz" if (s, a) in rules)),
    ]:
        mdp = mv.MDP.from_function(step, actions, 0.5, start=labels[0])
        assert by_label(mdp) == expected
        assert set(mdp.states) == reached | {o[1] for row in expected.values() for o in row}
        assert mdp.initial[mdp.states.index(labels[0])] == 1
        assert not isinstance(labels, range) or list(mdp.states) == sorted(mdp.states)


def gamble(chance, **options):
    def step(coins, bet):
        return [(chance, coins + bet, int(coins + bet == 4)), (1 - chance, coins - bet, 0)]

    return mv.MDP.from_function(step, lambda s: range(1, min(s, 4 - s) + 1), 1, **options)


def test_bold_play_in_each_number_system():
    assert mv.optimize(gamble(0.4, start=1)).value == pytest.approx([0, 0.16, 0.4, 0.64, 0])
    exact = gamble(0.4, initial={1: "1/2", 3: "1/2"}, exact=True)
    assert mv.optimize(exact).expected_return == Fraction(2, 5)
    p = sympy.Symbol("p")
    bold = mv.evaluate(gamble(p, start=1), lambda coins: min(coins, 4 - coins))
    assert sympy.expand(bold.expected_return) == p**2


def test_what_ends_or_has_no_chance_is_not_explored():
    def step(state, action):
        assert state == 0
        return [(0.5, 1, 2, np.True_), (0.5, None, 4, 1), (0, 2, 9)]

    mdp = mv.MDP.from_function(step, [0], 0.9, start=0)
    assert (mdp.states, mv.evaluate(mdp).value.tolist()) == ((0, 1), [3, 0])


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda s, a: [(1, s + 1, 0)], "over 2,000 states"),
        (lambda s, a: [(0.01, s + 1, 0)] * 100, "over 20,000 outcomes"),
        (lambda s, a: [(1, s * 2**512 + 1, 0)], "bytes"),
        (lambda s, a: ((0.5**k, s, k) for k in itertools.count(1)), "over 2,000 outcomes"),
    ],
)
def test_an_infinite_model_is_stopped(step, message, monkeypatch):
    monkeypatch.setattr(exploring, "MAX_STATES", 2000)
    monkeypatch.setattr(exploring, "_BLOCK_OUTCOMES", 100)
    with pytest.raises(LimitExceeded, match=f"{message}.*max_states"):
        mv.MDP.from_function(step, [0], 0.9, start=0, max_states=2000)


def test_an_enum_of_actions_and_numpy_numbers_in_states():
    turn = enum.Enum("Turn", {"LEFT": -1, "RIGHT": 1})
    mdp = mv.MDP.from_function(
        lambda s, a: [(1, tuple(np.roll(s, a.value)), 0)], turn, 0.9, start=(0, 1)
    )
    assert (repr(mdp.states), mdp.actions) == ("((0, 1), (1, 0))", tuple(turn))


def test_the_limit_is_exact():
    assert gamble(0.5, start=1, max_states=5).n_states == 5
    with pytest.raises(LimitExceeded):
        gamble(0.5, start=1, max_states=4)


@pytest.mark.parametrize(
    ("outcomes", "message"),
    [
        (None, r"step\('s', 'a'\) gave None"),
        ((1, "s", 0, False), r"step\('s', 'a'\) gave 1; it must be a list"),
        ({"s": 1}, "must give a list"),
        ([(1, "s")], r"gave \(1, 's'\)"),
        ([(1, ["s"], 0)], "such as a number, text or a tuple"),
        ([(1, ("s", []), 0)], "such as a number, text or a tuple"),
        ([(1, "s", 0, "no")], "True or False"),
        ([(1, None, 0)], r"step\('s', 'a'\).*None without terminated"),
        ([(0.5, "s", 0)], "state 's', action 'a' sums to 0.5"),
        ([(1, "s", float("nan"))], "reward of state 's'.* is nan"),
        ([(1, "s", None)], "reward of state 's'.* is None"),
        ([((0, 1), 1, 0, True)], r"probability \(0, 1\); it must be a number"),
        ([(np.ones(2), "s", 0)], "it must be a number"),
        ([], "has no outcomes"),
    ],
)
def test_a_bad_step_is_named(outcomes, message):
    with pytest.raises(InvalidModel, match=message):
        mv.MDP.from_function(lambda s, a: outcomes, ["a"], 0.9, start="s")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"start": None}, "either start="),
        ({"start": [0, 0]}, "either start="),
        ({"start": None, "initial": [0.5, 0.5]}, "a dict from states"),
        ({"actions": {0: ["go"]}}, r"actions\[state\].*list\(actions\)"),
        ({"actions": 4}, "actions is 4"),
        ({"actions": "up"}, "actions is 'up'"),
        ({"actions": lambda s: [0, 0]}, r"actions\(0\) gave \[0, 0\]"),
        ({"step": {}}, "give a function"),
    ],
)
def test_a_bad_argument_is_named(options, message):
    usual = {"step": lambda s, a: [(1, s, 0)], "actions": [0], "discount": 0.9, "start": 0}
    with pytest.raises(InvalidModel, match=message):
        mv.MDP.from_function(**usual | options)


def test_the_users_own_error_comes_through_with_its_place():
    with pytest.raises(ZeroDivisionError) as caught:
        mv.MDP.from_function(lambda s, a: [(1, s - 1, 1 / s)], ["go"], 0.9, start=2)
    assert caught.value.__notes__ == ["in step(0, 'go')"]
