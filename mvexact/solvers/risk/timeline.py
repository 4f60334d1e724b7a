"""What a policy can do at each time of a run from the start, and how long it can go on earning."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.systems import Array, Floats, Mask, System
from mvexact.core.chain import PolicyChain
from mvexact.core.evaluation import Evaluation
from mvexact.core.formulas import Formulas
from mvexact.core.structure import Structure
from mvexact.lazy import lazy
from mvexact.model.validation import read_horizon
from mvexact.solvers.risk.arguments import Level
from mvexact.solvers.risk.rounding import rounding_of, step_rounding

U = 2.0**-53


def chains_of(formulas: Formulas) -> Sequence[PolicyChain]:
    """The chain of each time, or the one chain of a stationary policy."""
    return [formulas.chain]


class Moves:
    """The outcomes that one decision rule can draw in some states, which are numbered afresh."""

    def __init__(self, chain: PolicyChain, states: Mask, rewards: Array) -> None:
        self._chain, steps, positions = chain, chain.steps, np.cumsum(states) - 1
        self.kept = kept = states[steps.state]
        """Which of the chain's `steps` these are."""
        self.state: Array = positions[steps.state[kept]]
        self.next_state: Array = positions[steps.next_state[kept]]
        self.starts = np.searchsorted(self.state, np.arange(positions[-1] + 2))
        self.kind = np.searchsorted(rewards, steps.stored_reward[kept])
        """The position of each one's reward in `rewards`."""

    @lazy
    def chance(self) -> Floats:
        chances = self._chain.numbers.export(self._chain.steps.probability[self.kept])
        return System.FLOAT.convert(chances, "a chance")

    @lazy
    def roundings(self) -> Floats:
        """What each move adds to three errors of a path's mass. A sure move adds nothing.

        They are that of the float product, and the inputs' own as a share and as an amount.
        """
        counts, own = np.diff(self.starts)[self.state], step_rounding(self._chain)[self.kept]
        means = np.add.reduceat(self.chance * own, self.starts[:-1])[self.state]
        return np.asarray(np.stack([4 * U * (counts + 4), own + means, means]) * (counts > 1))


class Timeline:
    """One policy's moves among the states that it can reach."""

    steps: int | None
    """After so many steps the return is complete, by the horizon or for lack of a cycle."""
    rewards: Array
    """The stored rewards that can be drawn, in rising order."""

    def __init__(self, result: Evaluation, horizon: Any) -> None:
        from mvexact.solvers.risk.kernels import visit_times

        self.result = result
        self.horizon = horizon = read_horizon(horizon, least=0)
        chains = chains_of(result.certify.formulas)
        self._process = process = chains[0].process
        played, table = np.any([chain.played for chain in chains], axis=0), process.table
        graph, self._starting = Structure(process, played).graph, process.initial_weights != 0
        earliest, latest = visit_times(graph.indptr, graph.indices, np.flatnonzero(self._starting))
        reachable = np.isfinite(earliest)
        drawn = (played & reachable[:, None]).ravel().repeat(table.counts)
        self.rewards = np.unique(table.reward[drawn])
        paying = table.pairs[drawn & (table.reward != 0)] // process.n_actions
        depth = latest[paying].max(initial=-1) + 1
        depth = min(depth, 1) if result.mdp.discount == 0 else depth
        steps = float(depth) if horizon is None else min(float(depth), horizon)
        self.steps = None if steps == math.inf else int(steps)
        self.first_states = np.flatnonzero(self._starting[reachable])
        self.size = int(reachable.sum())
        self.rules = [Moves(chain, reachable, self.rewards) for chain in chains]
        self._earliest, self._latest = earliest[reachable], latest[reachable]
        self._chances: dict[tuple[Formulas, int], Working] = {}

    def moves(self, time: int) -> Moves:
        return self.rules[time % len(self.rules)]

    def possible(self, time: int) -> Mask:
        """False at states that no run is in at this time. Moves lead only to possible ones."""
        return np.asarray((self._earliest <= time) & (time <= self._latest))

    def chances(self, formulas: Formulas, time: int) -> Working:
        """Of the moves, at the precision of these formulas."""
        rule = time % len(self.rules)
        if (formulas, rule) not in self._chances:
            chances = chains_of(formulas)[rule].steps.probability
            self._chances[formulas, rule] = chances[self.rules[rule].kept]
        return self._chances[formulas, rule]

    def start(self, formulas: Formulas) -> Working:
        """The chances of the `first_states`, at the precision of these formulas."""
        return formulas.process.initial[self._starting]

    @lazy
    def initial(self) -> Floats:
        formulas = self.result.certify.formulas
        return System.FLOAT.convert(formulas.numbers.export(self.start(formulas)), "initial")

    def slack(self, level: Level, steps: int) -> float:
        """How far rounding can move the gap between a level and a mass near it, over some steps."""
        if self.result.system is not System.FLOAT:
            return 0.0
        later, mass = np.zeros((3, self.size)), float(min(level.value, 1 - level.value))
        for moves in map(self.moves, reversed(range(steps))):  # along the worst path
            errors = moves.roundings + later[:, moves.next_state]
            later = np.maximum.reduceat(errors, moves.starts[:-1], axis=1)
        products, relative, absolute = later[:, self.first_states].max(axis=1)
        start = rounding_of(self._process.initial_weights, System.FLOAT)[self._starting]
        inputs = min(mass * (relative + 2 * start.max()), absolute + self.initial @ start)
        own = level.rounding * level.value
        return float(mass * (products + 4 * U * (len(start) + 8)) + inputs + own)
