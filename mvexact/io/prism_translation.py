"""A query about reaching a goal, as the optimal total reward of a model at discount 1."""

from fractions import Fraction
from typing import Any

import numpy as np

from mvexact.arithmetic.systems import Array, Mask, show
from mvexact.errors import InvalidArgument, InvalidModel, Undefined
from mvexact.io.prism_storm import StateSpace
from mvexact.model.mdp import MDP
from mvexact.model.table import OutcomeTable

# Storm takes a row as it stands and we divide it by its sum, so only rounding may separate the two.
_ROW_TOLERANCE = 1e-9
# Each name is a column of every (S, A) array.
_MAX_ACTION_NAMES = 8


class _Draft:
    """Outcomes in any order, over Storm's states and some added ones."""

    def __init__(self, labels: list[Any]) -> None:
        self.labels = list(labels)
        self._parts: list[tuple[Array, ...]] = []
        self._moves: list[tuple[int, int, int]] = []

    def add(self, *columns: Any) -> None:
        """State, action, probability, next state, reward and terminated, which broadcast."""
        self._parts.append(tuple(np.broadcast_arrays(*columns)))

    def add_state(self, label: str) -> int:
        self.labels.append(label)
        return len(self.labels) - 1

    def choice_among(self, targets: list[int]) -> int:
        """A state that can go on to any target for nothing. A binary tree keeps actions few."""
        nodes = list(targets)
        for left in range(0, 2 * len(targets) - 2, 2):
            fork = self.add_state(f"choice {len(self._moves) // 2}")
            self._moves += [(fork, 0, nodes[left]), (fork, 1, nodes[left + 1])]
            nodes.append(fork)
        return nodes[-1]

    def model(self, dropped: Mask, starts: Array, actions: list[str] | None, exact: bool) -> MDP:
        fork, side, target = np.array(self._moves, dtype=np.int64).reshape(-1, 3).T
        self.add(fork, side, 1, target, 0, False)
        state, action, probability, successor, reward, terminated = map(
            np.concatenate, zip(*self._parts, strict=True)
        )
        is_kept = ~np.pad(dropped, (0, len(self.labels) - len(dropped)))
        position = np.cumsum(is_kept) - 1
        labels = [self.labels[each] for each in np.flatnonzero(is_kept).tolist()]
        shape = len(labels), int(action.max()) + 1
        table = OutcomeTable.from_rows(
            shape, position[state], action, probability, position[successor], reward, terminated
        )
        initial = np.zeros(len(labels), dtype=object if exact else float)
        initial[position[starts]] = Fraction(1, len(starts))
        return MDP.from_outcomes(table, 1, initial, states=labels, actions=actions, exact=exact)


def translate(space: StateSpace, exact: bool) -> MDP:
    """The model in which each state's optimal value is its answer, negated for a minimum."""
    query, owner, choice, successor = space.query, space.owner, space.choice, space.successor
    is_probability = query.kind == "probability"
    is_infinite = space.hopeless & (not is_probability)
    is_decided = space.goal | space.hopeless
    _require_distributions(space)
    starts = space.starts
    if query.start_sign < 0 and not is_infinite[starts].all():
        starts = starts[~is_infinite[starts]]
    _require_finite_answer(space, starts, is_infinite)
    is_offered = ~is_decided[owner]
    is_offered[choice[is_infinite[successor]]] = False
    _require_costs(space, is_offered)

    picks_a_start = len(space.starts) > 1 and query.start_sign != 0
    is_rebuilt = picks_a_start or (_in_larger_component(space) & space.stays_free).any()
    is_offered &= ~space.stays_free
    action, names = _actions(space, is_offered, may_name=not is_rebuilt)
    prize = query.sign * (space.goal & is_probability)
    # Subtracting from 0 leaves no negative zeros.
    paid = space.reward if query.sign > 0 else 0 - space.reward
    reward = prize[successor] if is_probability else paid[choice]
    outcomes = action[choice], space.probability, successor, reward, is_decided[successor]

    draft = _Draft(space.labels)
    ends, is_kept = np.flatnonzero(is_decided & ~is_infinite), is_offered[choice]
    draft.add(ends, 0, 1, ends, prize[ends], True)
    draft.add(owner[choice[is_kept]], *(column[is_kept] for column in outcomes))
    _force_exits(draft, space, is_offered, action, outcomes)
    if picks_a_start:
        _require_one_direction(space)
        starts = np.array([draft.choice_among(starts.tolist())])
    return draft.model(is_infinite, starts, names, exact)


def _force_exits(
    draft: _Draft, space: StateSpace, is_offered: Mask, action: Array, outcomes: tuple[Array, ...]
) -> None:
    """Storm's minimum must reach the goal, where ours could idle in an end component that pays 0.

    So a move within the component leads instead to a choice among copies of its states, which can
    only leave it. In a component of one state that move is just left out.
    """
    owner, component = space.owner, space.free_component
    is_shared = _in_larger_component(space)
    is_exit = is_offered & is_shared
    copy = np.zeros(len(space.labels), dtype=np.int64)
    copies: dict[int, list[int]] = {}
    for state in dict.fromkeys(owner[is_exit].tolist()):
        copy[state] = added = draft.add_state(f"leaving {space.labels[state]}")
        copies.setdefault(component[state], []).append(added)
    leaves = is_exit[space.choice]
    draft.add(copy[owner[space.choice[leaves]]], *(column[leaves] for column in outcomes))
    entry = np.zeros(len(space.labels), dtype=np.int64)
    entry[list(copies)] = [draft.choice_among(each) for each in copies.values()]
    moves = space.stays_free & is_shared
    draft.add(owner[moves], action[moves], 1, entry[component[owner[moves]]], 0, False)


def _in_larger_component(space: StateSpace) -> Mask:
    """The choices of the states that share an end component that pays 0 with another state."""
    return np.asarray((np.bincount(space.free_component) > 1)[space.free_component[space.owner]])


def _actions(space: StateSpace, is_offered: Mask, may_name: bool) -> tuple[Array, list[str] | None]:
    """Each choice's action: by name if a few names tell all choices apart, or else in order."""
    in_order = np.arange(len(space.owner)) - np.searchsorted(space.owner, space.owner)
    used = {name: has for name, has in space.named_choices.items() if (has & is_offered).any()}
    if not may_name or not 0 < len(used) <= max(_MAX_ACTION_NAMES, in_order.max() + 1):
        return in_order, None
    has_name = np.array(list(used.values()))
    by_name = has_name.argmax(axis=0)
    pairs = (space.owner * len(used) + by_name)[is_offered]
    are_distinct = (has_name.sum(axis=0) == 1)[is_offered].all() and np.bincount(pairs).max() == 1
    return (by_name, list(used)) if are_distinct and in_order.any() else (in_order, None)


def _require_distributions(space: StateSpace) -> None:
    """Storm checks no row of a DRN file, and takes a listed 0 for a possible step."""
    rounded = space.probability.astype(float, copy=False)
    sums = np.bincount(space.choice, rounded, len(space.owner))
    if (is_off := ~(abs(sums - 1) <= _ROW_TOLERANCE)).any():
        raise InvalidModel(
            f"the probabilities of {_name_choice(space, is_off.argmax())} sum to "
            f"{show(sums[is_off.argmax()])}. Make them sum to 1, as fractions if need be."
        )
    for outcome in np.flatnonzero(rounded <= 0):
        if (probability := space.probability[outcome]) <= 0:
            raise InvalidModel(
                f"{_name_choice(space, space.choice[outcome])} lists a successor with probability "
                f"{show(probability)}. List only those with a positive one."
            )


def _require_finite_answer(space: StateSpace, starts: Array, is_infinite: Mask) -> None:
    if not len(starts):
        raise InvalidModel("no state is initial. Give one the label init.")
    if is_infinite[starts].any():
        start = space.labels[starts[is_infinite[starts].argmax()]]
        is_chain = len(space.owner) == len(space.labels)
        who = "the chain" if is_chain else "some policy" if space.query.sign > 0 else "every policy"
        raise Undefined(
            f"the answer to {space.query.text} is infinite: from the start {show(start)}, {who} "
            "may miss the goal. Ask for the probability of reaching it, or widen the goal."
        )


def _require_costs(space: StateSpace, is_offered: Mask) -> None:
    if (is_negative := is_offered & (space.reward < 0)).any():
        choice = is_negative.argmax()
        raise InvalidModel(
            f"{_name_choice(space, choice)} has the negative reward {show(space.reward[choice])}, "
            "but a reward query is defined for rewards of 0 or more. Write costs as positive "
            "rewards, and swap min and max."
        )


def _require_one_direction(space: StateSpace) -> None:
    query = space.query
    if query.start_sign != query.sign:
        raise InvalidArgument(
            f"the query {query.text} has a filter for {query.over_starts} of {len(space.starts):,} "
            "starts, and optimises the other way. Drop the filter, and look at each start's "
            "optimal value."
        )


def _name_choice(space: StateSpace, choice: Any) -> str:
    state = space.owner[choice]
    number = choice - np.searchsorted(space.owner, state)
    return f"choice {number} of state {show(space.labels[state])}"
