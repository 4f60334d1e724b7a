"""Blackjack against Gymnasium's own code."""

import math
from collections import Counter
from fractions import Fraction

import pytest

import mvexact as mv

gymnasium = pytest.importorskip("gymnasium")
GAME = mv.examples.blackjack(exact=True)
DECK = Counter([1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 10, 10, 10])


def state_of(env):
    total, shown, ace = env._get_obs()
    return total, shown, "natural" if sorted(env.player) == [1, 10] else ace


def test_every_step_has_the_chances_of_the_simulator(monkeypatch):
    """Gymnasium's `step` is run on every sequence of cards that it can ask for."""
    from gymnasium.envs.toy_text import blackjack

    env, pile = gymnasium.make("Blackjack-v1").unwrapped, []
    monkeypatch.setattr(blackjack, "draw_card", lambda generator: pile.pop())

    def outcomes(player, dealer, action, cards=()):
        env.player, env.dealer, pile[:] = list(player), list(dealer), cards[::-1]
        try:
            _, reward, ended, _, _ = env.step(action)
        except IndexError:
            for card in DECK:
                yield from outcomes(player, dealer, action, (*cards, card))
        else:
            chance = math.prod(Fraction(DECK[card], 13) for card in (dealer[1], *cards))
            yield (None if ended else state_of(env), reward), chance

    hands = [(10, 1), (5, 5, 1), (10, 5, 6), (1, 1), (1, 6), (10, 7), (2, 2), (5, 5), (10, 10)]
    for player, shown in zip(hands, [10, 10, 9, 7, 10, 8, 10, 9, 1], strict=True):
        for action in 0, 1:
            expected, found = Counter(), Counter()
            for hidden in DECK:
                for outcome, chance in outcomes(player, (shown, hidden), action):
                    expected[outcome] += chance
            env.player = list(player)
            for p, successor, r, ended in GAME.outcomes[GAME.states.index(state_of(env))][action]:
                found[None if ended else GAME.states[successor], r] += p
            assert found == expected, (player, shown, action)


@pytest.mark.parametrize("games", [4000, pytest.param(1_000_000, marks=pytest.mark.campaign)])
def test_the_optimal_policy_earns_its_value_in_the_simulator(games):
    best = mv.optimize(GAME.floating())
    assert round(best.expected_return, 4) == -0.0431
    choice = dict(zip(GAME.states, best.policy.argmax(axis=1).tolist(), strict=True))
    env, total, starts = gymnasium.make("Blackjack-v1").unwrapped, 0, Counter()
    for game in range(games):
        env.reset(seed=None if game else 0)
        starts[state_of(env)] += 1
        ended = False
        while not ended:
            _, reward, ended, _, _ = env.step(choice[state_of(env)])
        total += reward
    # Hoeffding's bound, for a false-alarm rate of 1e-6 over the mean and the 290 starts together.
    margin = math.sqrt(math.log(2 * 291 / 1e-6) / (2 * games))
    assert abs(total / games - best.expected_return) < 2 * margin
    assert all(
        abs(starts[s] / games - p) < margin for s, p in zip(GAME.states, GAME.initial, strict=True)
    )


def test_the_deal():
    start = dict(zip(GAME.states, GAME.initial, strict=True))
    assert start[21, 10, "natural"] == Fraction(2 * 4 * 4, 13**3)
    assert (start[4, 1, 0], start[12, 2, 1], start[21, 2, 1]) == (Fraction(1, 13**3),) * 2 + (0,)
