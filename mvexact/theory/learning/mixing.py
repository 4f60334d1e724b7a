"""Sound mixing constants: max_s TV(δ_s Pᵗ, μ) ≤ κρᵗ for every t ≥ 0.

The second eigenvalue alone certifies no such pair. These come from contraction over n steps, with
the n that makes κρ/(1 − ρ) least, and with an allowance for the rounding of n products.
"""

from collections.abc import Iterator
from math import nextafter
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from mvexact.arithmetic.systems import Floats
from mvexact.core.chain import PolicyChain
from mvexact.core.horizon import dense_matrix
from mvexact.core.precision import DEFAULT_TOLERANCE
from mvexact.errors import HypothesisFails, LimitExceeded
from mvexact.model.mdp import MDP
from mvexact.theory.reals import above, exp, log, real

MAX_STATES = 500
_LONGEST_LEAP = 2**32
_TIMES_IN_AN_OCTAVE = 8
_ROUNDING = 2.0**-51
_LEAST_GAP = 2.0**-45


class Mixing(NamedTuple):
    scale: float
    """κ."""
    rate: float
    """ρ."""

    @property
    def tail(self) -> float:
        """Σ κρᵗ over t ≥ 1."""
        return self.scale * self.rate / (1 - self.rate)


def mixing_of_policy(chain: PolicyChain, stationary: Floats) -> Mixing:
    """If the rows of Pⁿ are within τ < 1 of each other, then ρ = τ^(1/n) works (Dobrushin)."""
    from scipy.spatial.distance import pdist

    _require_small(chain.process.mdp)
    count = len(stationary)  # without the hidden state, which a continuing task never enters
    one_step = chain.numbers.export(dense_matrix(chain)).astype(float)[:count, :count]
    candidates: list[Mixing] = []
    earlier: list[tuple[int, float]] = []
    for time, matrix in _powers(one_step):
        allowance = (time + 1) * (count + 2) * _ROUNDING
        spread = float(pdist(matrix, "cityblock").max(initial=0)) / 2 + allowance
        if time and (rate := _root(spread, time)) < 1 - _LEAST_GAP:
            # The distance never grows, so each one measured stands until the next.
            ends = [start for start, _ in earlier[1:]] + [time]
            scales = (gap / rate ** (end - 1) for (_, gap), end in zip(earlier, ends, strict=True))
            candidates.append(Mixing(max(scales) * (1 + 4 * _ROUNDING), rate))
            if spread < 1e-3:
                break
        distance = float(abs(matrix - stationary).sum(1).max()) + count * DEFAULT_TOLERANCE
        earlier.append((time, distance / 2 + allowance))
    if not candidates:
        raise HypothesisFails(
            "the hypothesis of geometric mixing (Assumption 5.4) fails: the policy's chain is "
            f"periodic, or has not begun to mix after {_LONGEST_LEAP:.0e} steps. td_moments gives "
            "the exact error without it."
        )
    return min(candidates, key=lambda mixing: mixing.tail)


def mixing_of_every_policy(mdp: MDP) -> tuple[Mixing, Floats]:
    """One pair for all policies, and a floor under all their stationary distributions.

    If every policy is in s' after n steps with probability at least ℓ(s'), from any state, then
    each n steps shrink the distance by 1 − Σℓ (Doeblin).
    """
    _require_small(mdp)
    transitions, least = _dense(mdp.floating()), np.eye(mdp.n_states)
    rows = transitions.reshape(-1, mdp.n_states)
    candidates = []
    for time in range(1, 2 * mdp.n_states + 32):
        reached = (rows @ least).reshape(transitions.shape)
        least = reached.min(axis=1, where=mdp.available[..., None], initial=1)
        floor = least.min(axis=0) * (1 - (time + 1) * (mdp.n_states + 2) * _ROUNDING)
        rest = nextafter(1 - float(floor.sum()), 1)
        if (rate := _root(rest, time)) < 1 - _LEAST_GAP:
            candidates.append(Mixing(rate ** (1 - time) * (1 + 4 * _ROUNDING), rate))
    if not candidates:
        raise HypothesisFails(
            "the hypothesis that all policies mix at one rate (Assumption 5.4) cannot be "
            "established: no state is reached with a clear probability whatever the start and the "
            "actions. A softmax comes as near as it likes to every deterministic policy, so each "
            "must be aperiodic with one closed class. Add noise to the transitions."
        )
    return min(candidates, key=lambda mixing: mixing.tail), floor


def _root(contraction: float, time: int) -> float:
    return float(above(exp(log(real(contraction)) / time)))


def _powers(chain: Floats) -> Iterator[tuple[int, Floats]]:
    """(t, Pᵗ) for every small t, and then at evenly spaced times in each octave."""
    time, matrix, stride, leap = 0, np.eye(len(chain)), 1, chain
    while time <= _LONGEST_LEAP:
        yield time, matrix
        if time >= 2 * _TIMES_IN_AN_OCTAVE * stride:
            stride, leap = 2 * stride, leap @ leap
        time, matrix = time + stride, matrix @ leap


def _require_small(mdp: MDP) -> None:
    if mdp.n_states > MAX_STATES:
        raise LimitExceeded(
            f"mixing constants compare all pairs of states, and {mdp.n_states:,} states are past "
            f"the limit of {MAX_STATES}. Use a smaller model."
        )


def _dense(mdp: MDP) -> Floats:
    """(S, A, S), each row divided by its sum."""
    rows = csr_array(mdp.transitions.reshape(-1, mdp.n_states)).toarray()
    sums = rows.sum(axis=1, keepdims=True)
    return np.asarray(rows / np.where(sums > 0, sums, 1)).reshape(*mdp.table.shape, mdp.n_states)
