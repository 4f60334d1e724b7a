"""Tiny models, each of which isolates one part of a learner.

Episodes start in every state and last a few steps, so all states are well visited and values need
few backups. Rewards stay within ±1 except where their size is the point.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction

from mvexact.lazy import lazy
from mvexact.model.mdp import MDP
from mvexact.model.table import Outcome
from mvexact.testing.specifications import Rows, proportions

DISCOUNT = 0.75
RANDOM_REWARDS, MASKS = "random_rewards", "masks"


@dataclass(frozen=True)
class Probe:
    """`rows[s][a]` lists outcomes. An episode that terminates mostly lands in state 0, worth 0.

    To make a wrong value show in a policy, `offers` turns one action of some states into a sure
    payment, which lies between the right value of the other action and the wrong ones.
    """

    name: str
    rows: Rows
    offers: Mapping[int, float] = field(default_factory=dict)
    starts: Sequence[int] | None = None
    time_limit: int | None = None

    @lazy
    def mdp(self) -> MDP:
        initial = proportions(self.starts or [1] * len(self.rows))
        return MDP.from_outcomes(self.rows, DISCOUNT, initial, exact=False)

    def with_offers(self) -> "Probe":
        rows = [list(choices) for choices in self.rows]
        for state, payment in self.offers.items():
            rows[state][state % 2] = _ends(payment)
        return replace(self, rows=rows)


def _ends(reward: float, successor: int = 0) -> list[Outcome]:
    return [Outcome(1, successor, reward, True)]


def _moves(reward: float, successor: int) -> list[Outcome]:
    return [Outcome(1, successor, reward, False)]


def _alike(*rows: list[Outcome]) -> Rows:
    """State 0, and then states whose two actions do the same."""
    return [[row, row] for row in (_ends(0), *rows)]


_LOTTERY = [Outcome(Fraction(3, 5), 0, 0, True), Outcome(Fraction(2, 5), 0, 5, True)]

PROBES = [
    Probe("rewards", [*_alike(_ends(2)), [_ends(1), _ends(-1)], [_ends(-0.5), _ends(0.5)]]),
    Probe("termination", _alike(_ends(0, successor=2), _ends(1)), offers={1: 0.375}),
    Probe(
        "discount",
        _alike(_ends(1), _moves(1, 1), _moves(1, 2), _moves(1, 3), _moves(1, 3)),
        offers={4: 2.4, 5: 3.2},
    ),
    Probe("maximum", [*_alike(_moves(0, 2)), [_ends(-1), _ends(1)]], offers={1: 0.375}),
    Probe(
        "time_limit",
        _alike(_moves(0, 2), _ends(-1), _moves(1, 4), _ends(1), _ends(0, successor=4)),
        offers={1: -0.375, 3: 1.3, 5: 0.375},
        starts=[1, 1, 1, 3, 3, 1],
        time_limit=1,
    ),
    Probe(RANDOM_REWARDS, _alike(*[_LOTTERY] * 4)),
    Probe(
        MASKS,
        [*_alike(_moves(0, 3), _moves(0, 4)), [[], _ends(-1)], [_ends(-1), []]],
        offers={1: -0.375, 2: -0.375},
    ),
]
