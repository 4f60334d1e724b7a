"""A bound for each state on how much any policy could add to a candidate's value.

Any u with T*u ≤ u bounds V* from above; at discount 1 it must also be constant, and not negative,
on each end component that pays 0. Here u is the candidate's values x plus a correction w. With the
residuals T_a x − x as rewards, raised by a small margin, w is the optimal value of a second MDP,
and policy iteration approaches it. So w covers every action that floats cannot tell from the best,
for as long as any policy could keep taking it. Only the last check, made in balls, has to be right.
"""

import numpy as np

from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.ordering import best_allowed, limits, middle, radius, with_radius
from mvexact.arithmetic.systems import Array, Floats, Mask
from mvexact.core.certification import Certifier
from mvexact.core.endings import return_ceiling
from mvexact.core.planning import Candidate, Planner
from mvexact.core.process import Process
from mvexact.errors import Undefined
from mvexact.linalg.interface import Precision
from mvexact.model.mdp import MDP
from mvexact.model.table import OutcomeTable, highest_in_each

_MARGIN = 2.0**-96
"""Of a state's value. It keeps actions that tie exactly from taking turns at being the best."""
_SATURATED = 2.0**-56
_CORRECTION_ROUNDING = 2.0**-45
_MAX_ROUNDS = 60


def gaps_by_state(planner: Planner, candidate: Candidate, limit: float) -> Floats:
    """For floats. The gaps are infinite if they would pass `limit`, or cannot be proved.

    Then the planner's hint becomes the policy that raised the doubt, which is often the better one.
    """
    process, numbers = planner.process, planner.numbers
    components, inner, can_rest, tie_width = planner.ties(candidate)
    representatives = np.unique(components, return_index=True)[1][components]
    point = with_radius(candidate.values, 0.0)
    point = point if tie_width else point[representatives]
    # One more action, the last, ends the episode: by resting, or with the most that a run can earn.
    # The latter replaces all others where the values are that high already, and so all but tie.
    ceiling = return_ceiling(process)
    is_saturated = (middle(ceiling - point) <= _SATURATED * ceiling) & (ceiling > 0)
    moves = planner.allowed & ~inner & ~is_saturated[:, None]
    allowed = np.column_stack([moves, can_rest | is_saturated])
    played = np.column_stack([candidate.played, allowed[:, -1]])

    def residuals_of(rewards: Working, last_rewards: Floats, values: Working) -> Working:
        backups = [process.backup(rewards, values), numbers.lift(last_rewards[:, None])]
        return numbers.concatenate(backups, axis=1) - values.reshape(-1, 1)

    residuals = residuals_of(candidate.rewards, np.where(is_saturated, ceiling, 0.0), point)
    if tie_width:
        residuals = residuals + numbers.lift(tie_width * ~played)
    upper = limits(residuals)[1]
    margins = _MARGIN * np.abs(middle(point))[:, None] + 2 * radius(residuals)
    choices = _best_in_components(upper, played & allowed, representatives)
    for _ in range(_MAX_ROUNDS):
        correction = _value_of_choices(planner, choices, upper + margins, allowed)[representatives]
        if not np.abs(correction).max() <= limit:
            break
        excess = limits(
            residuals
            + residuals_of(numbers.lift(0), np.zeros(process.size), numbers.lift(correction))
        )[1]
        if not (allowed & (excess > 0)).any():
            return np.asarray(
                limits(point - candidate.values + numbers.lift(correction))[1].clip(0)
            )
        best = _best_in_components(excess + margins, allowed, representatives)
        choices = np.where(excess.flat[best] > -margins.flat[best] / 2, best, choices)
        is_entrywise = process.transitions.is_dense or planner.precision is Precision.ENTRYWISE
        sizes = np.abs(correction)[:, None] if is_entrywise else np.abs(correction).max()
        margins = np.maximum(margins, _CORRECTION_ROUNDING * sizes)
    states, actions = np.divmod(choices, allowed.shape[1])
    is_own = (states == np.arange(process.size)) & (actions < process.n_actions)
    planner.hint = np.where(is_own & allowed.flat[choices], actions, candidate.actions)
    return np.full(process.size, np.inf)


def _best_in_components(scores: Floats, allowed: Mask, representatives: Array) -> Array:
    """For each state, the flat index of the best allowed action in all of its component."""
    best = best_allowed(scores, allowed) + np.arange(len(scores)) * scores.shape[1]
    components = np.unique(representatives, return_inverse=True)[1]
    winners = highest_in_each(components, np.where(allowed.flat[best], scores.flat[best], -np.inf))
    return np.asarray(best[winners[components]])


def _value_of_choices(planner: Planner, choices: Array, rewards: Floats, allowed: Mask) -> Floats:
    """Of the chain in which each state takes its choice; infinite if that never ends."""
    process, table = planner.process, planner.process.table
    states, actions = np.divmod(choices, allowed.shape[1])
    # A state that ends the episode borrows the outcomes of any action, and flags them all.
    ends = (actions == process.n_actions) | ~allowed.flat[choices]
    actions = np.where(ends, process.available.argmax(axis=1)[states], actions)
    offsets, outcomes = process.outcomes_of(states * process.n_actions + actions)
    counts = np.diff(offsets)
    paid = np.where(allowed.flat[choices], rewards.flat[choices], 0)
    columns = table.probability[outcomes], table.next_state[outcomes], paid.repeat(counts)
    rows = OutcomeTable((process.size, 1), offsets, *columns, ends.repeat(counts))
    chain = MDP.from_outcomes(rows, planner.mdp.unrounded_discount)
    certifier = Certifier(Process.of(chain), np.ones((process.size, 1)), planner.tolerance)
    try:
        return np.asarray(middle(certifier.at(planner.precision).value)[: process.size])
    except Undefined:
        return np.full(process.size, np.inf)
