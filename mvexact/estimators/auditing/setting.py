"""What the checks of one audit share: the episodes, their exact frequencies, and the features.

Episodes are cut short and restarted, so that every model mixes, whatever its classes and periods.
The float algebra here only sizes the experiments; targets come from the closed forms.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from mvexact.arithmetic.systems import Floats
from mvexact.core.evaluation import evaluate
from mvexact.estimators.auditing.rows import FALSE_ALARM_RATE
from mvexact.estimators.enumeration import all_transitions
from mvexact.estimators.rewards import read_objective, transformed_rewards
from mvexact.estimators.task import read_state_features
from mvexact.lazy import lazy
from mvexact.model.mdp import MDP
from mvexact.model.validation import read_count, read_risk_aversion
from mvexact.simulation.episodes import Episodes, sampled_model, truncated_distributions
from mvexact.simulation.streams import independent_seed
from mvexact.theory.sampling.mean_reward import mean_reward_moments

RUNS = 24
_ENOUGH_VISITS = 50
_MOST_TABULAR = 64
# Exact targets cost outcomes × horizon × features, so large models get less of the last two.
_EXACT_WORK = 2**24
_MOMENT_WORK = 2**17


class Setting:
    def __init__(self, mdp: MDP, policy: Any, risk_aversion: Any, features: Any, seed: Any) -> None:
        self.mdp = sampled_model(mdp)
        room = _EXACT_WORK // len(mdp.table.reward)
        self.horizon = int(np.clip(room // 8, 4, 32))
        self._most_groups = int(np.clip(room // self.horizon, 2, 16))
        # A step is ten times slower once the model has outgrown the processor's cache.
        self.run_length = int(np.clip(400 * room, 10_000, 200_000))
        self.source = Episodes(self.mdp, policy, self.horizon)
        self.policy = self.source.policy
        self.objective = read_objective(self.mdp, risk_aversion, self.horizon)
        self.discount, self.risk_aversion, _ = self.objective
        self.floats = self.source.evaluation.with_risk_aversion(self.risk_aversion)
        self.result = self.floats
        if mdp is not self.mdp:
            self.result = evaluate(mdp, policy, read_risk_aversion(risk_aversion, mdp.system))
        self.values: Floats = self.floats.transformed_value
        self.mean_reward = float(self.floats.mean_reward) if self.risk_aversion else 0.0
        self.given_features = read_state_features(self.source, features)[0]
        self._seed, self._seeds_used = read_count(seed, "seed", 0), 0

        self.steps, probabilities = all_transitions(self.mdp, self.policy, np.ones(mdp.n_states))
        self.probabilities = probabilities * mdp.n_states

    def next_seed(self) -> int:
        self._seeds_used += 1
        return independent_seed(self._seed, self._seeds_used)

    @lazy
    def matrix(self) -> Any:
        """(S, S), sparse, without the steps that end an episode."""
        from scipy.sparse import csr_array

        steps, size = self.steps, self.mdp.n_states
        onward = self.probabilities * ~steps.terminated
        return csr_array((onward, (steps.states, steps.next_states)), shape=(size, size))

    def distributions(self, horizon: int) -> Iterator[Floats]:
        """Pr(s_t = s and the episode has not ended), for t below the horizon."""
        chain = self.source.chain
        for each in truncated_distributions(chain, self.mdp.initial, horizon):
            yield chain.numbers.export(chain.process.visible(each)) * ~self.source.ended

    @lazy
    def in_an_episode(self) -> list[Floats]:
        """The `distributions` up to the audit's own horizon."""
        return list(self.distributions(self.horizon))

    @lazy
    def _visits(self) -> Floats:
        return np.asarray(sum(self.in_an_episode))

    @lazy
    def episode_length(self) -> float:
        """An episode that starts where runs have ended still takes a step."""
        return float(self._visits.sum() + self.mdp.initial[self.source.ended].sum())

    @lazy
    def weights(self) -> Floats:
        """The share of the steps that is taken from each state."""
        return self._visits / self.episode_length

    @lazy
    def frequencies(self) -> Floats:
        """The share of each of `steps`."""
        return np.asarray(self.weights[self.steps.states] * self.probabilities)

    def discounted_frequencies(self, horizon: int) -> Floats:
        """(1 − γ) Σ_{t<horizon} γᵗ Pr(step t is this one), for each of `steps`."""
        visits = sum(self.discount**t * each for t, each in enumerate(self.distributions(horizon)))
        return np.asarray(
            (1 - self.discount) * np.take(visits, self.steps.states) * self.probabilities
        )

    def episode_moments(self, horizon: int) -> tuple[float, float]:
        """The mean and standard deviation of one episode's Ĵ; on a large model, a bound on that."""
        if len(self.probabilities) * horizon <= _MOMENT_WORK:
            exact = mean_reward_moments(self.mdp, self.policy, episodes=1, horizon=horizon)
            return float(exact.mean), math.sqrt(max(exact.variance, 0))
        # Ĵ is a weighted mean of the rewards and 0, so Jensen's inequality bounds its spread.
        shares, rewards = self.discounted_frequencies(horizon), self.steps.rewards
        mean, rest = float(shares @ rewards), max(1 - shares.sum(), 0)
        return mean, root_mean_square(np.append(rewards, 0) - mean, np.append(shares, rest))

    def size(self, values: Floats) -> float:
        return float(self.weights @ np.abs(values))

    def rewards(self, centre: float) -> Floats:
        """Of each of `steps`, transformed, with the tail if it ends the episode."""
        steps = self.steps
        return transformed_rewards(self.objective, steps.rewards, steps.terminated, centre)

    @lazy
    def rounding(self) -> float:
        """What floats can lose of a value, where R and λ(R − J)² cancel."""
        if not self.risk_aversion:
            return 0.0
        largest = np.abs(self.steps.rewards[self.frequencies > 0]).max()
        return float(1e-13 * largest / (1 - self.discount))

    def change(self, values: Floats) -> Floats:
        """γ·values(s') − values(s) on each of `steps`."""
        steps = self.steps
        later = values[steps.next_states] * ~steps.terminated
        return np.asarray(self.discount * later - values[steps.states])

    @property
    def features(self) -> Floats:
        return self._described_features[0]

    @lazy
    def _described_features(self) -> tuple[Floats, str]:
        if self.given_features is not None:
            return self.given_features, f"the {self.given_features.shape[1]} given features"
        weights = self.weights
        often = weights * self.run_length >= _ENOUGH_VISITS
        if often.sum() <= min(_MOST_TABULAR, 4 * self._most_groups) and weights[~often].sum() < 0.1:
            groups = np.where(often, np.arange(len(often)), -1)
            words = f"tabular features on the {often.sum()} states that they often visit"
        else:
            order = np.argsort(self.values, kind="stable")
            below = (np.cumsum(weights[order]) - weights[order] / 2) / weights.sum()
            groups = np.empty(len(order), dtype=int)
            groups[order] = np.minimum(below * self._most_groups, self._most_groups - 1)
            groups[self.source.ended] = -1
            words = "one feature for each group of states of like value, as a table would be large"
        used = np.unique(groups[(groups >= 0) & (weights > 0)])
        return (groups[:, None] == used).astype(float), words

    @property
    def notes(self) -> tuple[str, ...]:
        return (
            f"Learners make {RUNS} runs of {self.run_length:,} steps, restarting after "
            f"{self.horizon}, with {self._described_features[1]}. Shown is the mean value of the "
            "states as visited.",
            f"Correct estimators fail with probability {FALSE_ALARM_RATE:g} at most. That is "
            "guaranteed for Monte-Carlo J; for the other sampled rows it is approximate, since it "
            "rests on Student's test and on the allowed bias.",
        )


def root_mean_square(values: Floats, weights: Floats) -> float:
    """Without squaring numbers that would leave the range of floats."""
    values = values[weights > 0]
    unit = np.abs(values).max(initial=0) or 1.0
    return float(unit * np.sqrt(weights[weights > 0] @ np.square(values / unit)))
