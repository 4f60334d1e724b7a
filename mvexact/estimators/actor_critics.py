"""Actor-critics that update at every step, with a TD(0) critic and its error δ.

one-step    θ += αγᵗδψ
compatible  w += βγᵗ(δ − ψ·w)ψ,  θ += αγᵗ(ψ·w)ψ
natural     the same w, which tends to the natural gradient;  θ += αw after each episode
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from mvexact.compiled import loop
from mvexact.estimators.actors import Actor, LearnedPolicy, PolicySearch
from mvexact.estimators.linear import add
from mvexact.estimators.parameters import documented
from mvexact.estimators.rewards import td_error
from mvexact.estimators.softmax import add_score, dot_score, refresh
from mvexact.estimators.step_sizes import Schedule, rate_after, read_schedule
from mvexact.estimators.task import Runs
from mvexact.model.mdp import MDP
from mvexact.model.softmax import SoftmaxPolicy
from mvexact.model.validation import read_flag
from mvexact.simulation.runner import scratch
from mvexact.simulation.walking import Stop, locate, proceeds, take_step


@documented
def actor_critic(
    mdp: MDP,
    policy: SoftmaxPolicy,
    features: Any = None,
    *,
    episodes: int,
    step_size: Any,
    critic_step_size: Any,
    horizon: int | None = None,
    initial_coefficients: Any = None,
    runs: int = 1,
    seed: int = 0,
    path: Any = False,
) -> LearnedPolicy:
    """One-step actor-critic, whose critic is tabular without `features`.

    A step size of 0 holds the actor or the critic still. A `Decay` counts episodes.

    Parameters
    ----------
    $mdp
    $softmax_policy
    $state_features
    $episodes
    $step_size
    $critic_step_size
    $horizon
    $initial_coefficients
    $runs
    $seed
    $path

    Returns
    -------
    LearnedPolicy
        Each run's parameters, and the exact evaluation of its policy.
    """
    search = PolicySearch(mdp, policy, features, 0, horizon, initial_coefficients)
    rates = _StepSizes(
        _read_rate(step_size, "step_size"), _read_rate(critic_step_size, "critic_step_size")
    )
    spec = search.source.run_spec(None, episodes, runs, seed, path)
    return search.learn(partial(_begin, rates), spec)


@documented
def natural_actor_critic(
    mdp: MDP,
    policy: SoftmaxPolicy,
    features: Any = None,
    *,
    episodes: int,
    step_size: Any,
    critic_step_size: Any,
    compatible_step_size: Any,
    natural: bool = True,
    horizon: int | None = None,
    initial_coefficients: Any = None,
    runs: int = 1,
    seed: int = 0,
    path: Any = False,
) -> LearnedPolicy:
    """Actor-critic that fits the advantage as ψ·w, and moves θ along w.

    Parameters
    ----------
    $mdp
    $softmax_policy
    $state_features
    $episodes
    $step_size
    $critic_step_size
    compatible_step_size : number or Decay
        The step size of w.
    natural : bool
        If False, follow the plain gradient through the same fit.
    $horizon
    $initial_coefficients
    $runs
    $seed
    $path

    Returns
    -------
    LearnedPolicy
        Each run's parameters, and the exact evaluation of its policy.
        `parts["compatible"]` is w.
    """
    search = PolicySearch(mdp, policy, features, 0, horizon, initial_coefficients)
    rates = _StepSizes(
        _read_rate(step_size, "step_size"),
        _read_rate(critic_step_size, "critic_step_size"),
        read_schedule(compatible_step_size, "compatible_step_size"),
        read_flag(natural, "natural"),
    )
    spec = search.source.run_spec(None, episodes, runs, seed, path)
    return search.learn(partial(_begin, rates), spec, "compatible")


class _StepSizes(NamedTuple):
    actor: Schedule
    critic: Schedule
    compatible: Schedule = Schedule(0.0)
    natural: bool = False


def _read_rate(rate: Any, name: str) -> Schedule:
    return read_schedule(rate, name, may_be_zero=True)


def _begin(rates: _StepSizes, runs: Runs, actor: Actor) -> Callable[[Stop], None]:
    return partial(_act_and_criticise, runs, actor, rates, scratch(len(runs.walkers)))


@loop
def _act_and_criticise(runs: Runs, actor: Actor, rates: Any, weights: Any, stop: Stop) -> None:
    table, walkers, objective, rows, _ = runs
    critic, compatible = actor.critic, actor.extra
    choices, parameters = table.choices, actor.parameters
    for run in range(len(walkers)):
        walker = walkers[run]
        while proceeds(walker, stop):
            weight = weights[run] = weights[run] * objective.discount if walker.time else 1.0
            episodes, rate = walker.episodes, rate_after(rates.actor, walker.episodes)
            refresh(choices, locate(table, walker), actor, run)
            entry = take_step(table, walker, objective.horizon)
            advantage = error = td_error(entry, objective, 0.0, rows, critic, run)
            add(rows, entry.state, rate_after(rates.critic, episodes) * error, critic, run)
            if rates.compatible.initial:
                advantage = dot_score(choices, entry, actor.rows, compatible, run)
                scale = rate_after(rates.compatible, episodes) * weight * (error - advantage)
                add_score(choices, entry, actor.rows, scale, compatible, run)
            if not rates.natural:
                add_score(choices, entry, actor.rows, rate * weight * advantage, parameters, run)
            elif walker.time == 0:
                for column in range(parameters.shape[1]):
                    parameters[run, column] += rate * compatible[run, column]
