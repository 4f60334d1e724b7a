"""What a policy can do at each time of a run from the start, and how long it can go on earning."""

import math
from bisect import bisect_right
from functools import lru_cache, reduce
from typing import Any

import numpy as np

from mvexact.arithmetic.narrow_floats import DOUBLE_ROUNDING, NarrowNumbers
from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.systems import Array, Floats, Mask, System
from mvexact.core.chain import PolicyChain
from mvexact.core.evaluation import Evaluation
from mvexact.core.formulas import Formulas
from mvexact.core.horizon import chain_at, stretches
from mvexact.core.structure import Structure
from mvexact.errors import Undefined
from mvexact.lazy import lazy
from mvexact.model.table import offsets_from
from mvexact.solvers.risk.arguments import Level, read_return_horizon
from mvexact.solvers.risk.rounding import start_rounding, step_rounding

U = DOUBLE_ROUNDING
"""The unit roundoff, under the name that it has in error bounds."""
_OUTCOMES_KEPT = 2**22
"""The moves of a time-varying policy are built again when needed, unless they are few."""


def distinct(numbers: Array, bound: int) -> tuple[Array, Array]:
    """`np.unique` with its inverse, for whole numbers below a bound. A low bound needs no sort."""
    if bound > 16 * len(numbers):
        return np.unique(numbers, return_inverse=True)
    occurs = np.zeros(bound, dtype=bool)
    occurs[numbers] = True
    return np.flatnonzero(occurs), (np.cumsum(occurs) - 1)[numbers]


class Moves:
    """The outcomes that one decision rule can draw in some states, which are numbered afresh."""

    def __init__(
        self, chain: PolicyChain, states: Mask, rewards: Array, narrow_policy: NarrowNumbers | None
    ) -> None:
        self._narrow_policy = narrow_policy
        self._chain, steps, positions = chain, chain.steps, np.cumsum(states) - 1
        self._kept = kept = states[steps.state]
        self.state: Array = positions[steps.state[kept]]
        self.next_state: Array = positions[steps.next_state[kept]]
        self.starts = np.searchsorted(self.state, np.arange(positions[-1] + 2))
        self.kind = np.searchsorted(rewards, steps.stored_reward[kept])
        """The position of each one's reward in `rewards`."""
        self.probability: Working = steps.probability[kept]

    @lazy
    def chance(self) -> Floats:
        """The `probability` in plain floats."""
        return System.FLOAT.convert(self._chain.numbers.export(self.probability), "a chance")

    @lazy
    def rounding(self) -> Floats:
        """How far each chance may be from the one that was meant, as a share of it."""
        return np.asarray(step_rounding(self._chain, self._narrow_policy)[self._kept])

    def leaving(self, states: Array) -> tuple[Array, Array]:
        """All the moves out of a list of states: each one's place in that list, and its own."""
        counts = self.starts[states + 1] - self.starts[states]
        places = np.arange(len(states)).repeat(counts)
        shifts = self.starts[states] - offsets_from(counts)[:-1]
        return places, np.arange(len(places)) + shifts[places]

    def mean(self, per_move: Floats) -> Floats:
        """For each state, along the last axis."""
        return np.add.reduceat(self.chance * per_move, self.starts[:-1], axis=-1)

    @lazy
    def path_errors(self) -> Floats:
        """What each move adds to four errors of a path's mass. A sure move adds nothing.

        They are that of the float product, and the inputs' own as a share, an amount and a square.
        """
        counts, own = np.diff(self.starts)[self.state], self.rounding
        means = self.mean(own)[self.state]
        errors = 4 * U * (counts + 4), own + means, means, self.mean(own * own)[self.state]
        return np.asarray(np.stack(errors) * (counts > 1))


class Timeline:
    """One policy's moves among the states that it can reach."""

    steps: int | None
    """After so many steps the return is complete, by the horizon or for lack of a cycle."""
    rewards: Array
    """The stored rewards that can be drawn, in rising order."""

    def __init__(self, result: Evaluation, horizon: Any) -> None:
        from mvexact.solvers.risk.kernels import visit_times

        self.result = result
        self.horizon = horizon = read_return_horizon(result, horizon)
        self._formulas = formulas = result.certify.formulas
        self._rule_starts = [each.start for each in stretches(formulas, horizon or 1)]
        process, table = formulas.process, formulas.process.table
        played = reduce(np.logical_or, (chain_at(formulas, t).played for t in self._rule_starts))
        graph, self._starting = Structure(process, played).graph, process.initial_weights != 0
        earliest, latest = visit_times(graph.indptr, graph.indices, np.flatnonzero(self._starting))
        reachable = np.isfinite(earliest)
        drawn = (played & reachable[:, None]).ravel().repeat(table.counts)
        self.rewards = np.unique(table.reward[drawn])
        paying = table.pairs[drawn & (table.reward != 0)] // process.n_actions
        depth = latest[paying].max(initial=-1) + 1
        depth = min(depth, 1) if result.mdp.discount == 0 else depth
        steps = float(depth) if horizon is None else min(float(depth), horizon, 2**100)
        self.steps = None if steps == math.inf else int(steps)
        if self.steps is None and result.mdp.discount == 1:
            raise Undefined(
                "at discount 1 a reward can follow a cycle, so the return has no bounded tail to "
                "cut off. Pass horizon=, or use a discount below 1."
            )
        self.first_states = np.flatnonzero(self._starting[reachable])
        self.size = int(reachable.sum())
        self.outcomes = np.bincount(table.pairs[drawn] // process.n_actions)
        """How many the policy can draw, at one time or another, in each of the model's states."""
        self._earliest, self._latest = earliest[reachable], latest[reachable]
        rewards = self.rewards

        @lru_cache(maxsize=_OUTCOMES_KEPT // (len(table.reward) + 100) + 4)
        def moves_of(formulas: Formulas, time: int) -> Moves:
            return Moves(chain_at(formulas, time), reachable, rewards, result.narrow_policy)

        self._moves_of = moves_of
        self._path_errors: dict[int, Floats] = {}

    def moves(self, time: int, formulas: Formulas | None = None) -> Moves:
        """At the precision of some formulas; by default the model's own."""
        rule_start = self._rule_starts[bisect_right(self._rule_starts, time) - 1]
        return self._moves_of(formulas or self._formulas, rule_start)

    def possible(self, time: int) -> Mask:
        """False at states that no run is in at this time. Moves lead only to possible ones."""
        return np.asarray((self._earliest <= time) & (time <= self._latest))

    def start(self, formulas: Formulas) -> Working:
        """The chances of the `first_states`, at the precision of these formulas."""
        return formulas.process.initial[self._starting]

    @lazy
    def initial(self) -> Floats:
        formulas = self._formulas
        return System.FLOAT.convert(formulas.numbers.export(self.start(formulas)), "initial")

    @lazy
    def start_rounding(self) -> Floats:
        return np.asarray(start_rounding(self._formulas.process)[self._starting])

    def slack(self, level: Level, steps: int) -> float:
        """How far rounding can move the gap between a level and a mass near it, over some steps."""
        if self.result.system is not System.FLOAT:
            return 0.0
        if steps not in self._path_errors:
            self._path_errors[steps] = self._worst_path_errors(steps)
        products, relative, absolute, square = self._path_errors[steps]
        mass = float(min(level.value, 1 - level.value))
        start = self.start_rounding
        # By Cauchy-Schwarz: the squares of what the steps tell of an event add up to its variance.
        by_variance = math.sqrt(mass * (1 - mass) * (square + self.initial @ start**2))
        linear = min(mass * (relative + 2 * start.max()), absolute + self.initial @ start)
        inputs = min(linear, by_variance)
        own = level.rounding * level.value
        return float(mass * (products + 4 * U * (len(start) + 8)) + inputs + own)

    def _worst_path_errors(self, steps: int) -> Floats:
        states, errors = self.first_states, np.zeros((4, len(self.first_states)))
        for moves in map(self.moves, range(steps)):
            source, move = moves.leaving(states)
            states, merged = distinct(moves.next_state[move], self.size)
            earlier, errors = errors, np.zeros((4, len(states)))
            for worst, before, added in zip(errors, earlier, moves.path_errors, strict=True):
                np.maximum.at(worst, merged, before[source] + added[move])
        return np.asarray(errors.max(axis=1))
