"""Mini-batch mean-volatility actor-critic (Eldowa 2021, Algorithm 5.1).

Each iteration estimates J on fresh episodes, runs mini-batch TD along one unbroken path, and goes
on along that path for the actor's batch, which restarts with probability 1 − γ after each step.
"""

from typing import Any, NamedTuple

from mvexact.arithmetic.systems import Array, Floats
from mvexact.compiled import inlined, loop
from mvexact.estimators import targets
from mvexact.estimators.actors import (
    Actor,
    Ascent,
    Begin,
    Centring,
    LearnedPolicy,
    estimate_centre,
    read_centring,
)
from mvexact.estimators.linear import dot
from mvexact.estimators.mean_reward import new_lanes
from mvexact.estimators.results import Estimate
from mvexact.estimators.rewards import require_discount, td_error, value_after
from mvexact.estimators.softmax import add_score, refresh
from mvexact.estimators.step_sizes import Schedule, rate_after, read_schedule
from mvexact.estimators.task import read_centres
from mvexact.estimators.temporal_difference import Rule, learn_values, new_critic
from mvexact.model.mdp import MDP
from mvexact.model.softmax import SoftmaxPolicy
from mvexact.model.validation import read_coefficients
from mvexact.simulation.episodes import Episodes
from mvexact.simulation.slices import read_length, read_plan, repeated, scratch
from mvexact.simulation.streams import aside, uniform
from mvexact.simulation.tables import Table
from mvexact.simulation.walking import (
    ENDLESS,
    Stop,
    end_episode,
    locate,
    next_uniform,
    proceeds,
    take_step,
)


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

    The critic begins each iteration where it ended the last, unless `carry_critic` is off. With
    `restart_in_td_error`, δ uses the state after a restart, as Xu, Wang and Liang (2020) sample
    it, which biases the step. `parts["random_iterate"]` is θ at a uniform index below `iterations`,
    the iterate that the convergence theorem speaks of.
    """
    ascent = Ascent(mdp, policy, features, risk_aversion, None, initial_coefficients)
    critic = Rule(
        read_schedule(critic_step_size, "critic_step_size"),
        read_length(critic_batch_size, "critic_batch_size"),
    )
    critic_steps = critic.batch_size * read_length(critic_updates, "critic_updates")
    rule = _Rule(
        read_schedule(step_size, "step_size"),
        read_length(batch_size, "batch_size"),
        bool(restart_in_td_error),
        read_length(iterations, "iterations"),
        read_centring(ascent.objective.risk_aversion, mean_reward_episodes, mean_reward_horizon),
        critic,
        read_length(critic_steps, "the critic's steps"),
        bool(carry_critic),
    )
    steps = rule.batch_size + critic_steps + rule.centring.episodes * rule.centring.horizon
    plan = read_plan("iterations", iterations, runs, seed, path, steps)
    return ascent.learn(_begin(ascent, rule, 0.0), plan, "random_iterate")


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

    The critic's `coefficients` are by default its fixed point, and `mean_reward` the true J. The
    target is ∇η.
    """
    ascent = Ascent(mdp, policy, features, risk_aversion)
    source = Episodes(ascent.mdp, ascent.probabilities, None)
    if coefficients is None:
        coefficients = targets.solution(source, ascent.features, ascent.objective)
    ascent.coefficients = read_coefficients(coefficients, (ascent.rows.width,), "coefficients")
    (centre,) = read_centres(source, ascent.objective, mean_reward, 1)
    rule = _Rule(Schedule(1.0), read_length(batch_size, "batch_size"), bool(restart_in_td_error))
    plan = read_plan("iterations", 1, runs, seed, unit_steps=rule.batch_size)
    return ascent.estimate(_begin(ascent, rule, centre), plan)


class _Rule(NamedTuple):
    schedule: Schedule
    batch_size: int
    restart_in_td_error: bool
    iterations: int = 1
    centring: Centring = Centring()
    critic: Rule = Rule(Schedule(0.0))
    critic_steps: int = 0
    carry_critic: bool = True


def _begin(ascent: Ascent, rule: _Rule, centre: float) -> Begin:
    require_discount(ascent.mdp)
    objective, rows = ascent.objective, ascent.rows

    def begin(table: Table, walkers: Array, actor: Actor, coefficients: Floats) -> Any:
        centres, picked = repeated(centre, len(walkers)), scratch(*actor.parameters.shape)
        state = new_critic(coefficients, rule.critic), ascent.coefficients, centres, picked
        lanes = new_lanes()
        return (
            lambda stop: _iterate(table, walkers, stop, objective, rule, actor, rows, state, lanes),
            [picked],
        )

    return begin


@loop
def _iterate(
    table: Any,
    walkers: Any,
    stop: Any,
    objective: Any,
    rule: Any,
    actor: Any,
    rows: Any,
    state: Any,
    lanes: Any,
) -> None:
    critic, initial_coefficients, centres, picked = state
    for run in range(len(walkers)):
        walker = walkers[run]
        chosen = int(uniform(aside(aside(walker.key))) * rule.iterations)
        while proceeds(walker, stop):
            for column in range(picked.shape[1] if walker.iterations == chosen else 0):
                picked[run, column] = actor.parameters[run, column]
            for here in range(len(table.choices)):
                refresh(table.choices, here, actor, run)
            if rule.centring.episodes:
                centres[run] = estimate_centre(
                    table, walker, objective.discount, rule.centring, lanes
                )
            if not rule.carry_critic:
                critic.tallies[run].updates = 0
                for column in range(rows.width):
                    critic.coefficients[run, column] = initial_coefficients[column]
            done = Stop(walker.steps + rule.critic_steps, ENDLESS, ENDLESS)
            learn_values(
                table, walkers, run, run + 1, done, rows, objective, centres, rule.critic, critic
            )
            _move_actor(
                table, walker, objective, centres[run], rule, actor, rows, critic.coefficients, run
            )
            walker.iterations += 1


@inlined
def _move_actor(
    table: Any,
    walker: Any,
    objective: Any,
    centre: float,
    rule: Any,
    actor: Any,
    rows: Any,
    coefficients: Any,
    run: int,
) -> None:
    rate = rate_after(rule.schedule, walker.iterations) / rule.batch_size
    has_ended = False
    for _ in range(rule.batch_size):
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
        if restarts and rule.restart_in_td_error:
            instead = dot(rows, locate(table, walker), coefficients, run)
            replaced = value_after(entry, objective, centre, rows, coefficients, run)
            error += objective.discount * (instead - replaced)
        add_score(table.choices, entry, actor.rows, rate * error, actor.ascent, run)
