"""Discount 1: what the graph says about ending, by termination or by resting.

To *rest* is to stay for ever on actions that pay exactly 0. The hidden state rests.
"""

import numpy as np

from mvexact.arithmetic.ordering import best_allowed
from mvexact.arithmetic.systems import Array, Mask, map_objects, show
from mvexact.core.process import Process
from mvexact.core.structure import Structure
from mvexact.errors import Undefined

_WORTH_COMPILING = 500


class Endings:
    resting: Mask
    """(size, A): the actions that pay 0, and lead only to states that have such an action."""
    scope: Mask
    """The states that can surely end, less any found to gain without bound. It holds the start."""
    allowed: Mask
    """(size, A): the actions of those states that surely keep a run among them."""
    policy: Array
    """Actions that rest wherever that is possible, and surely get there from the other states."""

    def __init__(self, process: Process) -> None:
        self._process, table = process, process.table
        self.resting = resting_actions(process)
        self.can_rest = np.asarray(self.resting.any(axis=1))
        self.allowed = process.available
        while True:
            steps = Structure(process, self.allowed).steps_to(self.can_rest)
            self.scope = np.isfinite(steps)
            risky = self.allowed & _with_any(process, ~self.scope[table.next_state])
            if not risky.any():
                break
            self.allowed = self.allowed & ~risky
        self._require_avoidable_traps()
        nearer = towards(process, self.allowed, steps)
        self.policy = np.where(self.can_rest, self.resting.argmax(axis=1), nearer)

    def _require_avoidable_traps(self) -> None:
        """States that cannot surely end may be left out only if staying there just loses."""
        process, table = self._process, self._process.table
        if self.scope.all():
            return
        gains = _with_any(process, (table.reward > 0) & ~self.scope[table.next_state]).any(axis=1)
        entered = Structure(process, process.available).reachable
        traps = ~self.scope & ((process.initial_weights != 0) | (gains & entered))
        if traps.any():
            raise Undefined(
                "at discount 1 no policy ends from state "
                f"{show(process.mdp.states[traps.argmax()])}: it cannot be sure to reach "
                "termination or states that pay 0 for ever. Use a discount below 1, or give it a "
                "way to end."
            )

    def leave_out_gaining(self, state: int) -> None:
        """Drop from the scope all states that can reach a cycle which gains without bound."""
        process = self._process
        cycle = np.arange(process.size) == state
        unbounded = Structure(process, self.allowed).leading_to(cycle)
        if (process.initial_weights[unbounded] != 0).any():
            raise Undefined(
                "at discount 1 the return has no maximum: a policy can keep coming back to state "
                f"{show(process.mdp.states[state])}, and gains on average each time. Use a "
                "discount below 1, or make that cycle end."
            )
        self.scope = self.scope & ~unbounded
        self.allowed = self.allowed & self.scope[:, None]


def resting_actions(process: Process) -> Mask:
    rewards = process.table.reward
    pays = map_objects(bool, rewards, bool) if rewards.dtype == object else rewards != 0
    return _closed_part(process, process.available & ~_with_any(process, pays))


def towards(process: Process, allowed: Mask, steps: Array) -> Array:
    """The actions likeliest to lower the `steps` to a goal: a rare move would make the way long."""
    table = process.table
    is_nearer = steps[table.next_state] < steps[table.pairs // process.n_actions]
    chances = is_nearer * (table.probability.astype(float) + 1e-300)
    progress = np.bincount(table.pairs, chances, process.available.size).reshape(table.shape)
    return best_allowed(np.where(allowed, progress, -1), process.available)


def end_components(process: Process, actions: Mask) -> tuple[Array, Mask]:
    """The maximal sets of states that some of these actions keep a run in, and connect.

    Returns each state's component, which is its own if it is in no such set, and those actions.
    """
    table = process.table
    while True:
        actions = _closed_part(process, actions)
        components = Structure(process, actions).components
        crossing = components[table.next_state] != components[table.pairs // process.n_actions]
        leaving = actions & _with_any(process, crossing)
        if not leaving.any():
            return components, actions
        actions = actions & ~leaving


def return_ceiling(process: Process) -> float:
    """The largest reward, if no run can be paid more than once, as on reaching a goal; else 0."""
    pays = process.table.reward > 0
    paying = np.asarray(_with_any(process, pays).any(axis=1))
    can_be_paid = Structure(process, process.available).leading_to(paying)
    is_paid_once = pays.any() and not can_be_paid[process.table.next_state[pays]].any()
    return float(process.table.reward.max()) if is_paid_once else 0.0


def _with_any(process: Process, outcomes: Mask) -> Mask:
    """(size, A): the actions that have one of these outcomes."""
    found = np.zeros(process.available.size, dtype=bool)
    found[process.table.pairs[outcomes]] = True
    return found.reshape(process.available.shape)


def _closed_part(process: Process, actions: Mask) -> Mask:
    """The largest subset of the actions that lead only to states which have one of them."""
    if len(process.table.reward) <= _WORTH_COMPILING:
        from mvexact.linalg.closure import closed_part
    else:
        from mvexact.linalg.graphs import closed_part

    rows = process.table.offsets, process.table.next_state
    return closed_part(*rows, process.size, actions.ravel()).reshape(actions.shape)
