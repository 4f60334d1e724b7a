"""Discount 1: which states can end, by terminating or by settling where every reward is 0."""

import numpy as np

from mvexact.arithmetic.systems import Array, Mask, show
from mvexact.core.process import Process
from mvexact.core.structure import Structure
from mvexact.errors import Undefined


class Endings:
    can_rest: Mask
    """The states from which some policy is paid exactly 0 for ever; the hidden one among them."""
    policy: Array
    """Actions that rest wherever that is possible, and surely get there from everywhere else."""

    def __init__(self, process: Process) -> None:
        self._process = process
        self._pairs = process.table.pairs
        resting = self._resting_actions()
        self.can_rest = np.asarray(resting.any(axis=1))
        self.policy = np.where(self.can_rest, resting.argmax(axis=1), self._towards_rest())

    def _resting_actions(self) -> Mask:
        """The largest set of actions that pay 0 and lead only to states that have one of them."""
        from scipy.sparse import csr_array

        process, table = self._process, self._process.table
        resting = process.available.copy()
        flat = resting.reshape(-1)
        flat[self._pairs[table.reward != 0]] = False
        kept = flat[self._pairs]
        entering = csr_array(
            (kept[kept], (table.next_state[kept], self._pairs[kept])), (process.size, flat.size)
        )
        lost = np.flatnonzero(~resting.any(axis=1))
        while len(lost):
            pairs = entering[lost].indices
            pairs = pairs[flat[pairs]]
            flat[pairs] = False
            touched = np.unique(pairs // process.n_actions)
            lost = touched[~resting[touched].any(axis=1)]
        return resting

    def _towards_rest(self) -> Array:
        """In each state, an action that may move one step nearer to a state that can rest."""
        from scipy.sparse import csr_array
        from scipy.sparse.csgraph import dijkstra

        process, table = self._process, self._process.table
        states = (self._pairs // process.n_actions).astype(np.int32)
        edges = np.ones(len(states), dtype=bool)
        backwards = csr_array((edges, (table.next_state, states)), (process.size,) * 2)
        steps = np.full(process.size, np.inf)
        if self.can_rest.any():
            goals = np.flatnonzero(self.can_rest)
            steps = dijkstra(backwards, indices=goals, unweighted=True, min_only=True)
        if np.isinf(steps).any():
            state = show(process.mdp.states[steps.argmax()])
            raise Undefined(
                f"at discount 1 no policy ends from state {state}: it can reach neither "
                "termination nor states that pay 0 for ever. Use a discount below 1, or give it a "
                "way to end."
            )
        # The likeliest such action: a rare step forward could make episodes astronomically long.
        nearer = (steps[table.next_state] < steps[states]) * (
            table.probability.astype(float) + 1e-300
        )
        progress = np.bincount(self._pairs, nearer, process.available.size)
        return np.asarray(progress.reshape(table.shape).argmax(axis=1))

    def require_bounded(self, structure: Structure, played: Mask) -> None:
        """Improving a policy that ends gives one that does not only if some cycle gains."""
        if structure.surely_ends:
            return
        recurring = played & (structure.classes >= 0)[:, None]
        paying = recurring.ravel()[self._pairs] & (self._process.table.reward != 0)
        state = self._pairs[paying.argmax()] // self._process.n_actions
        raise Undefined(
            f"at discount 1 the return has no maximum: a policy can keep coming back to state "
            f"{show(self._process.mdp.states[state])}, and gains on average each time. Use a "
            "discount below 1, or make that cycle end."
        )
