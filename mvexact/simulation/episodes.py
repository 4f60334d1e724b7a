"""A model and a policy as the sampler sees them: in floats, and with the ends of episodes known."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.systems import Floats, Mask, System, show
from mvexact.core.evaluation import Evaluation, evaluate
from mvexact.core.formulas import Formulas
from mvexact.core.structure import Structure
from mvexact.errors import InvalidArgument, LimitExceeded
from mvexact.lazy import lazy
from mvexact.model.mdp import MDP, require_model
from mvexact.model.policies import read_policy
from mvexact.simulation.slices import Plan, read_horizon, read_plan
from mvexact.simulation.tables import Table, policy_table
from mvexact.solvers.approximation import ended_states

MAX_TRUNCATION = 100_000


def sampled_model(mdp: Any) -> MDP:
    require_model(mdp)
    floating: MDP = mdp.floating()
    return floating


def distributions(formulas: Formulas, initial: Floats, horizon: int) -> Iterator[Working]:
    """The law of s_t, for each t below the horizon."""
    if horizon > MAX_TRUNCATION:
        raise LimitExceeded(
            f"horizon is {horizon:,}; exact targets of truncated episodes are computed up to "
            f"{MAX_TRUNCATION:,} steps. Lower the horizon, or leave it out."
        )
    distribution = formulas.numbers.lift(formulas.process.padded(initial))
    for _ in range(horizon):
        yield distribution
        distribution = formulas.chain.matrix.advance(distribution)


class Episodes:
    """An episode starts from the initial distribution, and the next starts when it is over.

    It *ends* by termination or, at discount 1, on entering a closed class that pays 0. It is
    *truncated* after `horizon` steps.
    """

    def __init__(self, mdp: Any, policy: Any, horizon: Any) -> None:
        self.mdp = sampled_model(mdp)
        self.policy: Floats = System.FLOAT.convert(read_policy(self.mdp, policy), "policy")
        self.horizon = read_horizon(horizon)
        self.truncation = None if horizon is None else self.horizon

    def __reduce__(self) -> tuple[Any, ...]:
        return Episodes, (self.mdp, self.policy, self.truncation)

    @lazy
    def evaluation(self) -> Evaluation:
        return evaluate(self.mdp, self.policy)

    @property
    def structure(self) -> Structure:
        return self.evaluation.certify.formulas.chain.structure

    @lazy
    def ended(self) -> Mask:
        """The states where nothing more can happen, and whose features count as 0."""
        if self.mdp.discount == 1 and self.structure.endless_payment() is None:
            return ended_states(self.evaluation)
        return np.zeros(self.mdp.n_states, dtype=bool)

    @lazy
    def visits(self) -> Floats:
        """The mean number of steps from each state in a truncated episode."""

        def formula(formulas: Formulas) -> Working:
            each = distributions(formulas, self.mdp.initial, self.horizon)
            return formulas.process.visible(sum(each))

        found = self.evaluation.certify("visits", formula, lambda *_: self.horizon, entrywise=False)
        return np.asarray(found.result)

    @lazy
    def table(self) -> Table:
        return policy_table(self.mdp, self.policy, self.ended)

    def plan(self, steps: Any, episodes: Any, runs: Any, seed: Any, path: Any = False) -> Plan:
        """For a number of steps or of episodes, whichever is given."""
        if (steps is None) == (episodes is None):
            raise InvalidArgument(
                f"steps is {show(steps)} and episodes is {show(episodes)}; give exactly one."
            )
        if episodes is None:
            return read_plan("steps", steps, runs, seed, path)
        plan = read_plan("episodes", episodes, runs, seed, path, self.truncation or 100)
        self.require_finite()
        return plan

    def require_finite(self) -> None:
        if self.truncation is not None:
            return
        structure, states = self.structure, self.mdp.n_states
        classes = structure.classes[:states]
        endless = structure.reachable[:states] & (classes >= 0) & ~self.ended
        if endless.any():
            raise InvalidArgument(
                f"an episode may stay in {structure.name_class(classes[endless.argmax()])} for "
                "ever. Pass horizon= to truncate episodes after that many steps."
            )
