"""Policy gradients from whole episodes: θ += α Σ_t γᵗ (G_t − baseline(s_t)) ψ(s_t, a_t).

With G_t the return of R − λ(R − Ĵ)², that is Algorithm 3.2 of Eldowa 2021; at λ = 0, REINFORCE.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from mvexact.compiled import loop
from mvexact.errors import InvalidArgument
from mvexact.estimators.actors import (
    Actor,
    Begin,
    LearnedPolicy,
    MeanRewardSizes,
    PolicySearch,
    estimate_centre,
    read_mean_reward_sizes,
)
from mvexact.estimators.linear import add, dot
from mvexact.estimators.mean_reward import new_lanes
from mvexact.estimators.parameters import documented
from mvexact.estimators.results import Estimate
from mvexact.estimators.returns import fill_returns, new_buffer, whole_episodes
from mvexact.estimators.rewards import require_mean_reward, tail
from mvexact.estimators.softmax import add_score, refresh
from mvexact.estimators.step_sizes import Schedule, rate_after, read_schedule
from mvexact.estimators.task import Runs
from mvexact.model.mdp import MDP
from mvexact.model.softmax import SoftmaxPolicy
from mvexact.model.validation import read_flag
from mvexact.simulation.runner import read_length, read_run_spec
from mvexact.simulation.walking import Stop, locate, proceeds, take_step


@documented
def reinforce(
    mdp: MDP,
    policy: SoftmaxPolicy,
    features: Any = None,
    *,
    episodes: int,
    step_size: Any,
    horizon: int | None = None,
    baseline_step_size: Any = None,
    runs: int = 1,
    seed: int = 0,
    path: Any = False,
) -> LearnedPolicy:
    """REINFORCE: one step up the gradient of the expected return after each episode.

    Parameters
    ----------
    $mdp
    $softmax_policy
    $state_features
        They are the baseline's.
    $episodes
    $step_size
    $horizon
        Returns are cut off there.
    baseline_step_size : number or Decay, optional
        If given, a baseline is learnt by gradient Monte Carlo.
    $runs
    $seed
    $path

    Returns
    -------
    LearnedPolicy
        Each run's parameters, and the exact evaluation of its policy.
    """
    if features is not None and baseline_step_size is None:
        raise InvalidArgument("features are the baseline's; give baseline_step_size too.")
    search = PolicySearch(mdp, policy, features, 0, horizon)
    config = _GradientConfig(read_schedule(step_size, "step_size"), 1, MeanRewardSizes())
    if baseline_step_size is not None:
        config = config._replace(baseline=read_schedule(baseline_step_size, "baseline_step_size"))
    spec = search.source.run_spec(None, episodes, runs, seed, path)
    return search.learn(_begin(search, config), spec)


@documented
def mean_volatility_policy_gradient(
    mdp: MDP,
    policy: SoftmaxPolicy,
    risk_aversion: Any = 0,
    *,
    iterations: int,
    step_size: Any,
    horizon: int,
    episodes: int = 1,
    mean_reward_episodes: int | None = None,
    mean_reward_horizon: int | None = None,
    shared: bool = False,
    runs: int = 1,
    seed: int = 0,
    path: Any = False,
) -> LearnedPolicy:
    """Algorithm 3.2: in each iteration θ += αĝ, the mean over `episodes` fresh ones.

    As Eldowa (2021) prints it, ĝ estimates ∇η/(1 − γ).

    Parameters
    ----------
    $mdp
    $softmax_policy
    $risk_aversion
    $iterations
    $step_size
    $gradient_sizes
    $mean_reward_sizes
        Only λ > 0 needs them, and the length is `horizon` by default.
    $shared
        That adds a bias of order 1/episodes.
    $runs
    $seed
    $path

    Returns
    -------
    LearnedPolicy
        Each run's parameters, and the exact evaluation of its policy.
    """
    search = PolicySearch(mdp, policy, None, risk_aversion, horizon)
    sizes = _read_sizes(search, episodes, mean_reward_episodes, mean_reward_horizon, shared)
    config = _GradientConfig(read_schedule(step_size, "step_size"), *sizes)
    spec = read_run_spec("iterations", iterations, runs, seed, path, config.steps(search))
    return search.learn(_begin(search, config), spec)


@documented
def monte_carlo_gradient(
    mdp: MDP,
    policy: SoftmaxPolicy,
    risk_aversion: Any = 0,
    *,
    horizon: int,
    episodes: int = 1,
    mean_reward_episodes: int | None = None,
    mean_reward_horizon: int | None = None,
    shared: bool = False,
    runs: int = 1,
    seed: int = 0,
) -> Estimate:
    """(1 − γ)ĝ of Algorithm 3.2, averaged over `episodes` of `horizon` steps. The target is ∇η.

    Parameters
    ----------
    $mdp
    $softmax_policy
    $risk_aversion
    $gradient_sizes
    $mean_reward_sizes
        Only λ > 0 needs them, and the length is `horizon` by default.
    $shared
        That adds a bias of order 1/episodes.
    $runs
    $seed

    Returns
    -------
    Estimate
        (runs, K) gradients. The target is ∇η.
    """
    search = PolicySearch(mdp, policy, None, risk_aversion, horizon)
    sizes = _read_sizes(search, episodes, mean_reward_episodes, mean_reward_horizon, shared)
    require_mean_reward(search.mdp)
    config = _GradientConfig(Schedule(1 - search.objective.discount), *sizes)
    spec = read_run_spec("iterations", 1, runs, seed, unit_steps=config.steps(search))
    return search.estimate(_begin(search, config), spec)


class _GradientConfig(NamedTuple):
    schedule: Schedule
    episodes: int
    j_sizes: MeanRewardSizes
    baseline: Schedule = Schedule(0.0)

    def steps(self, search: PolicySearch) -> int:
        return (self.episodes + self.j_sizes.episodes) * search.objective.horizon


def _read_sizes(
    search: PolicySearch,
    episodes: Any,
    mean_reward_episodes: Any,
    mean_reward_horizon: Any,
    shared: bool,
) -> tuple[int, MeanRewardSizes]:
    _, risk_aversion, horizon = search.objective
    read_length(search.source.truncation, "horizon")
    episodes = read_length(episodes, "episodes")
    if not read_flag(shared, "shared"):
        horizon = horizon if mean_reward_horizon is None else mean_reward_horizon
        return episodes, read_mean_reward_sizes(risk_aversion, mean_reward_episodes, horizon)
    if mean_reward_episodes is not None or mean_reward_horizon is not None:
        raise InvalidArgument(
            "a shared Ĵ comes from the gradient's own episodes; leave out mean_reward_episodes and "
            "mean_reward_horizon."
        )
    return episodes, read_mean_reward_sizes(risk_aversion, episodes, horizon)._replace(shared=True)


def _begin(search: PolicySearch, config: _GradientConfig) -> Begin:
    objective = whole_episodes(search.objective)

    def begin(runs: Runs, actor: Actor) -> Callable[[Stop], None]:
        room = new_buffer(objective.horizon), new_lanes()
        return partial(_ascend, runs._replace(objective=objective), actor, config, *room)

    return begin


@loop
def _ascend(runs: Runs, actor: Actor, config: Any, episode: Any, lanes: Any, stop: Stop) -> None:
    table, walkers, objective, rows, _ = runs
    choices, discount, baseline = table.choices, objective.discount, actor.critic
    # θ moves after each episode's returns, so with several episodes π must be saved beforehand
    # in every state. With one, it is computed only in the states that are visited.
    everywhere = config.episodes > 1 or config.j_sizes.episodes > 0
    for run in range(len(walkers)):
        walker, centre = walkers[run], 0.0
        while proceeds(walker, stop):
            for state in range(len(choices) if everywhere else 0):
                refresh(choices, state, actor, run)
            if config.j_sizes.episodes:
                centre = estimate_centre(table, walker, discount, config.j_sizes, lanes)
            rate = rate_after(config.schedule, walker.iterations) / config.episodes
            for _ in range(config.episodes):
                length = 0
                while length == 0 or walker.time:
                    if not everywhere:
                        refresh(choices, locate(table, walker), actor, run)
                    take_step(table, walker, objective.horizon)
                    episode.entries[length] = walker.entry
                    length += 1
                # Time keeps running after an early end, up to the horizon.
                rest = tail(objective, centre) * (1 - discount ** float(objective.horizon - length))
                fill_returns(table, episode, length, objective, centre, rest)
                weight = rate
                for time in range(length):
                    entry = table.entries[episode.entries[time]]
                    gain = episode.returns[time] - dot(rows, entry.state, baseline, run)
                    add_score(choices, entry, actor.rows, weight * gain, actor.updated, run)
                    weight *= discount
                # The baseline learns last: had it seen these returns, it would bias the step.
                for time in range(length if config.baseline.initial else 0):
                    here = table.entries[episode.entries[time]].state
                    gain = episode.returns[time] - dot(rows, here, baseline, run)
                    step = rate_after(config.baseline, walker.iterations) * gain
                    add(rows, here, step, baseline, run)
            walker.iterations += 1
