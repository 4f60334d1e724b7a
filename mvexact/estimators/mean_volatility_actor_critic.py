"""Mini-batch mean-volatility actor-critic (Eldowa 2021, Algorithm 5.1).

Each iteration estimates J on fresh episodes, runs mini-batch TD along one unbroken path, and goes
on along that path for the actor's batch, which restarts with probability 1 − γ after each step.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from mvexact.compiled import inlined, loop
from mvexact.estimators import targets
from mvexact.estimators.actors import (
    Actor,
    Begin,
    LearnedPolicy,
    MeanRewardSizes,
    PolicySearch,
    estimate_centre,
    read_mean_reward_sizes,
)
from mvexact.estimators.linear import dot
from mvexact.estimators.mean_reward import new_lanes
from mvexact.estimators.parameters import documented
from mvexact.estimators.results import Estimate
from mvexact.estimators.rewards import require_mean_reward, td_error, value_after
from mvexact.estimators.softmax import add_score, refresh
from mvexact.estimators.step_sizes import Schedule, rate_after, read_schedule
from mvexact.estimators.task import Runs, read_centres
from mvexact.estimators.temporal_difference import TDConfig, learn_values, new_critic
from mvexact.model.features import read_value_coefficients
from mvexact.model.mdp import MDP
from mvexact.model.softmax import SoftmaxPolicy
from mvexact.model.validation import read_flag
from mvexact.simulation.episodes import Episodes
from mvexact.simulation.runner import read_length, read_run_spec
from mvexact.simulation.streams import side_stream, uniform
from mvexact.simulation.walking import (
    ENDLESS,
    Stop,
    end_episode,
    locate,
    next_uniform,
    proceeds,
    take_step,
)


@documented
def mvac(
    mdp: MDP,
    policy: SoftmaxPolicy,
    features: Any = None,
    risk_aversion: Any = 0,
    *,
    iterations: int,
    step_size: Any,
    batch_size: int,
    critic_step_size: Any,
    critic_batch_size: int,
    critic_updates: int,
    mean_reward_episodes: int | None = None,
    mean_reward_horizon: int | None = None,
    initial_coefficients: Any = None,
    carry_critic: bool = True,
    restart_in_td_error: bool = False,
    runs: int = 1,
    seed: int = 0,
    path: Any = False,
) -> LearnedPolicy:
    """Climb η from a softmax policy, with a linear critic: tabular without `features`.

    Parameters
    ----------
    $mdp
    $softmax_policy
    $state_features
    $risk_aversion
    $iterations
    $step_size
    $actor_batch
    $critic_step_size
    critic_batch_size, critic_updates : int
        The steps in one update of the critic, and its updates in one iteration.
    $mean_reward_sizes
        Only λ > 0 needs them.
    $initial_coefficients
    carry_critic : bool
        Whether the critic begins each iteration where it ended the last.
    $runs
    $seed
    $path

    Returns
    -------
    LearnedPolicy
        Each run's parameters, and the exact evaluation of its policy.
        `parts["random_iterate"]` is θ at a uniform index below `iterations`, the iterate that the
        convergence theorem speaks of.
    """
    search = PolicySearch(mdp, policy, features, risk_aversion, None, initial_coefficients)
    critic = TDConfig(
        read_schedule(critic_step_size, "critic_step_size"),
        read_length(critic_batch_size, "critic_batch_size"),
    )
    critic_steps = critic.batch_size * read_length(critic_updates, "critic_updates")
    config = _MVACConfig(
        read_schedule(step_size, "step_size"),
        read_length(batch_size, "batch_size"),
        read_flag(restart_in_td_error, "restart_in_td_error"),
        read_length(iterations, "iterations"),
        read_mean_reward_sizes(
            search.objective.risk_aversion, mean_reward_episodes, mean_reward_horizon
        ),
        critic,
        read_length(critic_steps, "the critic's steps"),
        read_flag(carry_critic, "carry_critic"),
    )
    steps = config.batch_size + critic_steps + config.j_sizes.episodes * config.j_sizes.horizon
    spec = read_run_spec("iterations", iterations, runs, seed, path, steps)
    return search.learn(_begin(search, config, 0.0), spec, "random_iterate")


@documented
def actor_gradient(
    mdp: MDP,
    policy: SoftmaxPolicy,
    features: Any = None,
    risk_aversion: Any = 0,
    *,
    batch_size: int,
    coefficients: Any = None,
    mean_reward: Any = None,
    restart_in_td_error: bool = False,
    runs: int = 1,
    seed: int = 0,
) -> Estimate:
    """The mean of δψ over one batch of `mvac`'s actor, from the initial distribution.

    Parameters
    ----------
    $mdp
    $softmax_policy
    $state_features
    $risk_aversion
    $actor_batch
    coefficients : array_like, optional
        The critic's; by default its fixed point.
    mean_reward : number, optional
        The Ĵ in R − λ(R − Ĵ)². The default is the true J.
    $runs
    $seed

    Returns
    -------
    Estimate
        (runs, K) gradients. The target is ∇η.
    """
    search = PolicySearch(mdp, policy, features, risk_aversion)
    source = Episodes(search.mdp, search.probabilities, None)
    if coefficients is None:
        coefficients = targets.solution(source, search.features, search.objective)
    search.coefficients = read_value_coefficients(
        mdp, search.features, coefficients, "coefficients"
    )
    (centre,) = read_centres(source, search.objective, mean_reward, 1)
    config = _MVACConfig(
        Schedule(1.0),
        read_length(batch_size, "batch_size"),
        read_flag(restart_in_td_error, "restart_in_td_error"),
    )
    spec = read_run_spec("iterations", 1, runs, seed, unit_steps=config.batch_size)
    return search.estimate(_begin(search, config, centre), spec)


class _MVACConfig(NamedTuple):
    schedule: Schedule
    batch_size: int
    restart_in_td_error: bool
    iterations: int = 1
    j_sizes: MeanRewardSizes = MeanRewardSizes()
    critic: TDConfig = TDConfig(Schedule(0.0))
    critic_steps: int = 0
    carry_critic: bool = True


def _begin(search: PolicySearch, config: _MVACConfig, centre: float) -> Begin:
    require_mean_reward(search.mdp)

    def begin(runs: Runs, actor: Actor) -> Callable[[Stop], None]:
        runs.centres[:] = centre
        state = new_critic(actor.critic, config.critic), search.coefficients, new_lanes()
        return partial(_iterate, runs, actor, config, state)

    return begin


@loop
def _iterate(runs: Runs, actor: Actor, config: Any, state: Any, stop: Stop) -> None:
    table, walkers, objective, rows, centres = runs
    critic, initial_coefficients, lanes = state
    picked = actor.extra
    for run in range(len(walkers)):
        walker = walkers[run]
        chosen = int(uniform(side_stream(side_stream(walker.key))) * config.iterations)
        while proceeds(walker, stop):
            for column in range(picked.shape[1] if walker.iterations == chosen else 0):
                picked[run, column] = actor.parameters[run, column]
            for here in range(len(table.choices)):
                refresh(table.choices, here, actor, run)
            if config.j_sizes.episodes:
                centres[run] = estimate_centre(
                    table, walker, objective.discount, config.j_sizes, lanes
                )
            if not config.carry_critic:
                critic.counters[run].updates = 0
                for column in range(rows.width):
                    critic.coefficients[run, column] = initial_coefficients[column]
            done = Stop(walker.steps + config.critic_steps, ENDLESS, ENDLESS)
            learn_values(runs, config.critic, critic, run, run + 1, done)
            _move_actor(runs, actor, config, run)
            walker.iterations += 1


@inlined
def _move_actor(runs: Runs, actor: Actor, config: Any, run: int) -> None:
    table, walkers, objective, rows, centres = runs
    walker, centre, coefficients = walkers[run], centres[run], actor.critic
    rate = rate_after(config.schedule, walker.iterations) / config.batch_size
    has_ended = False
    for _ in range(config.batch_size):
        if has_ended:
            # The discounted distribution keeps its mass after the end, where ψ = 0.
            has_ended = next_uniform(walker) < objective.discount
            continue
        entry = take_step(table, walker, objective.horizon)
        error = td_error(entry, objective, centre, rows, coefficients, run)
        restarts = next_uniform(walker) >= objective.discount
        has_ended = entry.ended and not restarts
        if restarts and not entry.ended:
            end_episode(table, walker)
        if restarts and config.restart_in_td_error:
            instead = dot(rows, locate(table, walker), coefficients, run)
            replaced = value_after(entry, objective, centre, rows, coefficients, run)
            error += objective.discount * (instead - replaced)
        add_score(table.choices, entry, actor.rows, rate * error, actor.updated, run)
