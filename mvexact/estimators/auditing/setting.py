"""What the checks of one audit share: the model, the policies, and episodes short enough to list.

Each episode starts afresh, so it changes a learner independently of the ones before. The list of
all episodes then gives the exact law of a whole run.
"""

from itertools import count, islice
from typing import Any

import numpy as np

from mvexact.arithmetic.systems import Array, Floats, Mask
from mvexact.core.evaluation import evaluate
from mvexact.estimators.auditing.rows import Skipped
from mvexact.estimators.rewards import read_objective
from mvexact.estimators.task import read_state_features
from mvexact.lazy import lazy
from mvexact.model.mdp import MDP
from mvexact.model.table import OutcomeTable
from mvexact.model.validation import read_count, read_risk_aversion
from mvexact.simulation.episodes import Episodes, episodes_of
from mvexact.simulation.listing import EpisodeTree
from mvexact.simulation.streams import independent_seed

_LONGEST_EPISODE = 4
_MOST_EPISODES, _MOST_FROM_ONE_STATE = 2**14, 2**16
_ENOUGH_STARTS = 8
_GROUPS, _MOST_FEATURES, _LARGEST_TABLE = 8, 16, 20


class Setting:
    def __init__(
        self,
        mdp: MDP,
        policy: Any,
        risk_aversion: Any,
        features: Any,
        seed: Any,
        behaviour: Any = None,
    ) -> None:
        self.source = source = episodes_of(mdp, policy, behaviour, None)
        source.require_coverage(np.zeros(0, int))
        self.mdp, self.policy = source.mdp, source.target.policy
        self.behaviour = None if behaviour is None else source.policy
        self.objective = read_objective(self.mdp, risk_aversion, source.horizon)
        self.discount, self.risk_aversion, _ = self.objective
        self.result = floats = source.target.with_risk_aversion(self.risk_aversion)
        if mdp is not self.mdp:
            self.result = evaluate(mdp, policy, read_risk_aversion(risk_aversion, mdp.system))
        _ = floats.expected_return  # raises if the policy has no values to estimate
        self.mean_reward = float(floats.mean_reward) if self.risk_aversion else 0.0
        self.given_features = read_state_features(source, features)[0]
        self._seed, self._numbers = read_count(seed, "seed", 0), count(1)

    def next_seed(self) -> int:
        return independent_seed(self._seed, next(self._numbers))

    @lazy
    def _counts(self) -> list[Floats]:
        """The number of episodes from each of the `_starts`, at the horizons 0, 1, 2, ..."""
        counts = islice(EpisodeTree(self.source.evaluation).counts(), _LONGEST_EPISODE)
        return [np.ones(len(self._starts)), *(each[self._starts] for each in counts)]

    @lazy
    def _starts(self) -> Array:
        """The states that runs can step from, shuffled with a preference for those that pay."""
        source, mdp = self.source, self.mdp
        reachable = source.chain.structure.reachable[: mdp.n_states]
        states = np.flatnonzero(reachable & ~source.ended & ~source.target_ended)
        if not len(states):
            raise Skipped("every run has ended before its first step")
        paid = np.abs(source.policy * mdp.expected_rewards).sum(axis=1)[states]
        shares = 1 + paid / (paid.mean() or 1)
        return states[np.argsort(np.random.default_rng(0).exponential(size=len(states)) / shares)]

    def _fitting(self, horizon: int, most: float) -> Array:
        """The first starts whose episodes number at most this."""
        return self._starts[: np.searchsorted(self._counts[horizon].cumsum(), most, "right")]

    @lazy
    def episodes(self) -> "Experiment":
        """The longest ones that can be listed from enough states."""
        for horizon in range(_LONGEST_EPISODE, 1, -1):
            starts = self._fitting(horizon, _MOST_EPISODES)
            if len(starts) >= min(_ENOUGH_STARTS, len(self._starts)):
                return Experiment(self, starts, horizon)
        starts = self._fitting(2, _MOST_FROM_ONE_STATE)
        return Experiment(self, starts, 2) if len(starts) else self.single_steps

    @lazy
    def single_steps(self) -> "Experiment":
        starts = self._fitting(1, _MOST_EPISODES)
        return Experiment(self, starts if len(starts) else self._starts[:1], 1)

    @lazy
    def tabular_episodes(self) -> "Experiment":
        """Those that step from so few states that each can have a coefficient."""
        if np.count_nonzero(self.episodes.weights) <= _LARGEST_TABLE:
            return self.episodes
        for horizon in range(self.episodes.horizon, 1, -1):
            starts = self._starts[np.sum(self._counts[:horizon], axis=0).cumsum() <= _LARGEST_TABLE]
            if len(starts) and len(self._fitting(horizon, _MOST_FROM_ONE_STATE)) >= len(starts):
                return Experiment(self, starts, horizon)
        return Experiment(self, self.single_steps.starts[:_LARGEST_TABLE], 1)


class Experiment:
    """Episodes of a few steps from even `starts`, on the part of the model that they can reach.

    The arrays of steps are (episodes, horizon); `alive` is False once an episode is over.
    """

    def __init__(self, setting: Setting, starts: Array, horizon: int) -> None:
        self.setting, self.starts, self.horizon = setting, starts, horizon
        self.mdp, self._kept, is_inner = _part_in_reach(setting.source, starts, horizon)
        self.policy, self.behaviour = (
            None
            if each is None
            else np.where(is_inner[:, None], each[self._kept], self.mdp.available)
            for each in (setting.policy, setting.behaviour)
        )
        self.source = source = episodes_of(self.mdp, self.policy, self.behaviour, horizon)
        listed = EpisodeTree(source.evaluation).listing(horizon)
        formulas = source.evaluation.certify.formulas
        self.chances: Floats = formulas.numbers.export(listed.probabilities(formulas))
        self.steps, self.lengths = listed.steps[listed.paths], listed.lengths
        self.alive: Mask = np.arange(listed.paths.shape[1]) < listed.lengths[:, None]
        pairs = self.steps.states, self.steps.actions
        ratios = source.ratios[pairs] if source.ratios.size else 1
        self.ratios: Floats = np.where(self.alive, ratios, 1.0)
        self.rewards: Floats = self.steps.rewards * self.alive
        self.length = float(self.chances @ self.lengths)
        """The mean number of steps in an episode."""
        states, shares = self.steps.states.ravel(), self.shares.ravel()
        self.weights = np.asarray(np.bincount(states, shares, len(self._kept)), float)
        """The share of the steps that is taken from each state."""

    @property
    def shares(self) -> Floats:
        """Of each step, among all that a run takes."""
        return np.asarray(self.chances[:, None] * self.alive / self.length)

    @lazy
    def mean_reward(self) -> float:
        """The target's J on this part of the model, where the learners need one."""
        return float(self.source.target.mean_reward) if self.setting.risk_aversion else 0.0

    @lazy
    def table(self) -> Floats:
        """A feature for each state that is stepped from."""
        states = np.flatnonzero((self.weights > 0) & ~self.source.target_ended)
        return np.asarray(np.arange(len(self.weights))[:, None] == states, float)

    @lazy
    def features(self) -> Floats:
        given, weights, live = self.setting.given_features, self.weights, ~self.source.target_ended
        if given is None:
            order = np.argsort((self.policy * self.mdp.expected_rewards).sum(axis=1), kind="stable")
            groups = np.empty(len(order), dtype=int)
            groups[order] = (weights[order].cumsum() - weights[order] / 2) * _GROUPS
            groups = np.where(live, groups.clip(max=_GROUPS - 1), -1)
            return np.asarray(groups[:, None] == np.unique(groups[live & (weights > 0)]), float)
        features = given[self._kept] * live[:, None]
        if not features[weights > 0].any():
            raise Skipped("every feature is 0 in the states that are visited")
        if features.shape[1] > _MOST_FEATURES:
            rows = (features * np.sqrt(weights)[:, None])[weights > 0]
            features = features @ np.linalg.svd(rows, full_matrices=False)[2][:_MOST_FEATURES].T
        return np.asarray(features)

    @property
    def description(self) -> str:
        given = self.setting.given_features
        features = f"up to {_GROUPS} features that group states of like reward"
        if given is not None:
            features = f"the {given.shape[1]} given features"
            if given.shape[1] > _MOST_FEATURES:
                features = f"the {_MOST_FEATURES} leading combinations of {features}"
        return (
            f"episodes cut at step {self.horizon} from {len(self.starts):,} states, all "
            f"{len(self.chances):,} of which are listed, with {features}"
        )


def _part_in_reach(source: Episodes, starts: Array, horizon: int) -> tuple[MDP, Array, Mask]:
    """A model with the same episodes, its states in the old one, and which are stepped from.

    The others, which only a last step enters, terminate at once.
    """
    mdp, table, size = source.mdp, source.mdp.table, source.mdp.n_states
    is_start = np.isin(np.arange(source.chain.process.size), starts)
    distances = np.where(source.ended, np.inf, source.chain.structure.steps_from(is_start)[:size])
    kept, is_inner = np.flatnonzero(distances <= horizon), distances < horizon
    positions = np.zeros(size, dtype=np.int64)
    positions[kept] = np.arange(len(kept))
    table = table.select((is_inner[:, None] & (source.policy > 0)).ravel().repeat(table.counts))
    states, actions = np.divmod(table.pairs, mdp.n_actions)
    ends = table.terminated | source.ended[table.next_state]
    outer = np.flatnonzero(~is_inner[kept])
    part = OutcomeTable.from_rows(
        (len(kept), mdp.n_actions),
        np.append(positions[states], outer),
        np.append(actions, 0 * outer),
        np.append(table.probability, np.ones(len(outer))),
        np.append(positions[table.next_state], outer),
        np.append(table.reward, np.zeros(len(outer))),
        np.append(ends, np.ones(len(outer), dtype=bool)),
    )
    return MDP.from_outcomes(part, mdp.discount, is_start[kept] / len(starts)), kept, is_inner[kept]
