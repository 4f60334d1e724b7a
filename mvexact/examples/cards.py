"""Blackjack, built from its rules."""

from collections import defaultdict
from fractions import Fraction
from functools import cache
from itertools import product
from typing import Any

from mvexact.arithmetic.systems import System
from mvexact.examples.building import system_for
from mvexact.model.docstrings import documented
from mvexact.model.mdp import MDP

_CARDS = {card: Fraction(4 if card == 10 else 1, 13) for card in range(1, 11)}
_NATURAL = "natural"

Hand = tuple[int, Any]
"""The total, and whether an ace counts as 11 in it: 0, 1 or `_NATURAL`."""


@documented
def blackjack(*, discount: Any = 1, exact: bool = False) -> MDP:
    """Gymnasium's Blackjack-v1, which is Sutton and Barto's example 5.1.

    Cards come from an endless deck, and the dealer draws to 17. A game pays 1, 0 or −1. A natural,
    21 in the first two cards, beats any other 21 of the dealer's.

    Parameters
    ----------
    $example

    Returns
    -------
    MDP
        The actions are "stick" and "hit". States are Gymnasium's observations, (total, dealer's
        card, usable ace as 0 or 1). Those do not show a natural, which is (21, card, "natural").
    """
    deals: dict[Any, Fraction] = defaultdict(Fraction)
    for first, second, shown in product(_CARDS, repeat=3):
        total, ace = _dealt(first, second)
        deals[total, shown, ace] += _CARDS[first] * _CARDS[second] * _CARDS[shown]
    initial = {state: deals[state] for state in sorted(deals, key=lambda s: (str(s[2]), s[:2]))}
    is_exact = system_for(discount, exact) is System.EXACT
    return MDP.from_function(_step, ["stick", "hit"], discount, initial, exact=is_exact)


def _step(state: Any, action: str) -> list[tuple[Any, ...]]:
    total, shown, ace = state
    chances: dict[Any, Fraction] = defaultdict(Fraction)
    for card, chance in _CARDS.items():
        if action == "hit":
            after, usable = _drawn((total, ace), card)
            chances[(None, -1, True) if after > 21 else ((after, shown, usable), 0, False)] += (
                chance
            )
        elif ace == _NATURAL:
            chances[None, int(_dealt(shown, card)[1] != _NATURAL), True] += chance
        else:
            for final, share in _dealer_totals(_dealt(shown, card)).items():
                chances[None, (total > final) - (total < final), True] += chance * share
    return [(chance, *outcome) for outcome, chance in chances.items()]


def _drawn(hand: Hand, card: int) -> Hand:
    total, ace = hand
    hard = total - 10 * bool(ace) + card
    return (hard + 10, 1) if (ace or card == 1) and hard <= 11 else (hard, 0)


def _dealt(first: int, second: int) -> Hand:
    total, ace = _drawn(_drawn((0, 0), first), second)
    return total, _NATURAL if total == 21 else ace


@cache
def _dealer_totals(hand: Hand) -> dict[int, Fraction]:
    """The chance of each total that the dealer stops at; 0 if bust."""
    if hand[0] >= 17:
        return {0 if hand[0] > 21 else hand[0]: Fraction(1)}
    totals: dict[int, Fraction] = defaultdict(Fraction)
    for card, chance in _CARDS.items():
        for total, share in _dealer_totals(_drawn(hand, card)).items():
            totals[total] += chance * share
    return totals
