"""A model and a policy as the sampler sees them: in floats, and with the ends of episodes known."""

from collections.abc import Iterator
from functools import reduce
from itertools import islice
from operator import add
from typing import Any

import numpy as np

from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.systems import Floats, Mask, System, show
from mvexact.core.chain import PolicyChain
from mvexact.core.criteria import criterion_of
from mvexact.core.evaluation import Evaluation, evaluate
from mvexact.core.formulas import Formulas
from mvexact.errors import InvalidArgument, LimitExceeded
from mvexact.lazy import lazy
from mvexact.model.mdp import MDP, require_model
from mvexact.model.policies import read_policy
from mvexact.model.validation import read_horizon
from mvexact.simulation.runner import RunSpec, read_run_spec
from mvexact.simulation.tables import AliasTable, policy_table
from mvexact.simulation.walking import ENDLESS

MAX_TRUNCATION = 100_000


def sampled_model(mdp: Any) -> MDP:
    require_model(mdp)
    floating: MDP = mdp.floating()
    return floating


def truncated_distributions(chain: PolicyChain, initial: Floats, horizon: int) -> Iterator[Working]:
    """The distribution of the state at each time below the horizon."""
    if horizon > MAX_TRUNCATION:
        raise LimitExceeded(
            f"horizon is {horizon:,}; exact targets of truncated episodes are computed up to "
            f"{MAX_TRUNCATION:,} steps. Lower the horizon, or leave it out."
        )
    return islice(chain.distributions(chain.numbers.lift(chain.process.padded(initial))), horizon)


class Episodes:
    """An episode starts from the initial distribution, and the next starts when it is over.

    It *ends* by termination or, at discount 1, on entering a closed class that pays 0. It is
    *truncated* after `horizon` steps.
    """

    def __init__(self, mdp: Any, policy: Any, horizon: Any) -> None:
        self.mdp = sampled_model(mdp)
        self.policy: Floats = System.FLOAT.convert(read_policy(self.mdp, policy), "policy")
        self.truncation = read_horizon(horizon, most=ENDLESS - 1)
        self.horizon = self.truncation or ENDLESS

    def __reduce__(self) -> tuple[Any, ...]:
        return Episodes, (self.mdp, self.policy, self.truncation)

    @lazy
    def evaluation(self) -> Evaluation:
        return evaluate(self.mdp, self.policy)

    @property
    def chain(self) -> PolicyChain:
        return self.evaluation.certify.formulas.chain

    @lazy
    def ended(self) -> Mask:
        """The states where nothing more can happen, and whose features count as 0."""
        ended = np.zeros(self.mdp.n_states, dtype=bool)
        if criterion_of(self.mdp).has_mean_reward:  # J counts every step, so time never stops
            return ended
        formulas = self.evaluation.certify.formulas.from_start
        if not formulas.criterion.is_defined(formulas.chain):
            return ended
        scope = formulas.chain.scope
        return (formulas.ended if scope is None else formulas.ended & scope)[: len(ended)]

    @lazy
    def visits(self) -> Floats:
        """The mean number of steps from each state in a truncated episode."""

        def formula(formulas: Formulas) -> Working:
            each = truncated_distributions(formulas.chain, self.mdp.initial, self.horizon)
            return formulas.process.visible(reduce(add, each))

        found = self.evaluation.certify("visits", formula, lambda *_: self.horizon, entrywise=False)
        return np.asarray(found.result)

    @lazy
    def table(self) -> AliasTable:
        # The model keeps its latest table, since sweeps ask for the same one again and again.
        known: tuple[Floats, AliasTable] | None = self.mdp.derived.get(AliasTable)
        if known is None or not np.array_equal(known[0], self.policy):
            table = policy_table(self.mdp, self.policy, self.ended)
            known = self.mdp.derived[AliasTable] = self.policy, table
        return known[1]

    def run_spec(
        self, steps: Any, episodes: Any, runs: Any, seed: Any, path: Any = False
    ) -> RunSpec:
        """For a number of steps or of episodes, whichever is given."""
        if (steps is None) == (episodes is None):
            raise InvalidArgument(
                f"steps is {show(steps)} and episodes is {show(episodes)}; give exactly one."
            )
        if episodes is None:
            return read_run_spec("steps", steps, runs, seed, path)
        spec = read_run_spec("episodes", episodes, runs, seed, path, self.truncation or 100)
        self.require_finite()
        return spec

    def require_finite(self) -> None:
        if self.truncation is not None:
            return
        structure, states = self.chain.structure, self.mdp.n_states
        classes = structure.classes[:states]
        endless = structure.reachable[:states] & (classes >= 0) & ~self.ended
        if endless.any():
            raise InvalidArgument(
                f"an episode may stay in {structure.name_class(classes[endless.argmax()])} for "
                "ever. Pass horizon= to truncate episodes after that many steps."
            )
