"""A model and a policy as the sampler sees them: in floats, and with the ends of episodes known."""

from collections.abc import Iterator
from functools import reduce
from itertools import islice
from operator import add
from typing import Any

import numpy as np

from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.systems import Array, Floats, Mask, System, show
from mvexact.core.chain import PolicyChain
from mvexact.core.criteria import criterion_of
from mvexact.core.evaluation import Evaluation, evaluate
from mvexact.core.formulas import Formulas
from mvexact.errors import InvalidArgument, LimitExceeded
from mvexact.lazy import lazy
from mvexact.model.mdp import MDP, require_model
from mvexact.model.policies import read_policy
from mvexact.model.time_varying import TimeVaryingPolicy
from mvexact.model.validation import read_horizon
from mvexact.simulation.runner import RunSpec, read_run_spec, require_room
from mvexact.simulation.tables import AliasTable, action_table, policy_table
from mvexact.simulation.walking import ENDLESS
from mvexact.solvers.off_policy.behaviour import Behaviour, episode_ends, read_behaviour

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

    ratios = np.zeros((0, 0))
    """(S, A) if the `policy` that acts is not the `target`."""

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
        """The states where nothing more can happen."""
        if criterion_of(self.mdp).has_mean_reward:  # known without building the chain
            return np.zeros(self.mdp.n_states, dtype=bool)
        return episode_ends(self.evaluation.certify.formulas)[: self.mdp.n_states]

    @property
    def target(self) -> Evaluation:
        """Of the policy whose values are wanted."""
        return self.evaluation

    @property
    def target_ended(self) -> Mask:
        """The states whose value is 0 by rule, as are their features."""
        return self.ended

    def require_coverage(self, also: Array) -> None:
        """Where runs go, and from these states `also`: values learnt there are the target's."""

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
        return known[1]._replace(ratios=self.ratios)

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


class OffPolicyEpisodes(Episodes):
    """Those of a behaviour policy, each step with its ratio to a target policy."""

    def __init__(self, mdp: Any, target: Any, behaviour: Any, horizon: Any) -> None:
        mdp = sampled_model(mdp)
        self._target = Episodes(mdp, target, None).evaluation
        super().__init__(mdp, read_behaviour(mdp, behaviour), horizon)
        formulas = self._target.certify.formulas
        self._behaviour = Behaviour(formulas, self.policy)
        self._behaviour.require_coverage(formulas.chain.structure.reachable)
        self.ratios = formulas.numbers.export(self._behaviour.ratios)[: mdp.n_states].copy()
        self.ratios[self._behaviour.ended[: mdp.n_states]] = 1

    def __reduce__(self) -> tuple[Any, ...]:
        return OffPolicyEpisodes, (self.mdp, self._target.policy, self.policy, self.truncation)

    @property
    def target(self) -> Evaluation:
        return self._target

    @property
    def target_ended(self) -> Mask:
        return episode_ends(self._behaviour.target_in_reach)[: self.mdp.n_states]

    def require_coverage(self, also: Array) -> None:
        sources = self.chain.process.initial_weights != 0
        sources[also] = True
        self._behaviour.require_coverage(self._behaviour.chain.structure.reached_from(sources))


def episodes_of(mdp: Any, policy: Any, behaviour: Any, horizon: Any) -> Episodes:
    """To learn about `policy` from; with no `behaviour`, it acts itself."""
    if behaviour is None:
        return Episodes(mdp, policy, horizon)
    return OffPolicyEpisodes(mdp, policy, behaviour, horizon)


class TimeVaryingEpisodes(Episodes):
    """They end only where the rules of all times agree that nothing more can happen."""

    def __init__(self, mdp: Any, policy: TimeVaryingPolicy, horizon: Any) -> None:
        mdp, horizon = sampled_model(mdp), read_horizon(horizon) or len(policy)
        if horizon > len(policy):
            raise InvalidArgument(
                f"horizon is {horizon:,}, but the policy has rules for only {len(policy):,} steps. "
                "Lower the horizon, or leave it out."
            )
        require_room(horizon * mdp.available.size, "the policy's rules")
        rules = System.FLOAT.convert([policy.rule(mdp, time) for time in range(horizon)], "policy")
        self._rules = rules / rules.sum(axis=2, keepdims=True)
        played = (rules > 0).any(axis=0)
        super().__init__(mdp, played / played.sum(axis=1, keepdims=True), horizon)

    @lazy
    def table(self) -> AliasTable:
        choices = self._rules.reshape(-1, self.mdp.n_actions)
        return action_table(self.mdp, self.ended)._replace(
            choices=choices, stride=self.mdp.n_states
        )
