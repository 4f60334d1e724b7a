"""Policy gradients from whole episodes: θ += α Σ_t γᵗ (G_t − baseline(s_t)) ψ(s_t, a_t).

With G_t the return of R − λ(R − Ĵ)², that is Algorithm 3.2 of Eldowa 2021; at λ = 0, REINFORCE.
"""

from typing import Any, NamedTuple

from mvexact.arithmetic.systems import Array, Floats
from mvexact.compiled import loop
from mvexact.errors import InvalidArgument
from mvexact.estimators.actors import (
    Actor,
    Ascent,
    Begin,
    Centring,
    LearnedPolicy,
    estimate_centre,
    read_centring,
)
from mvexact.estimators.linear import add, dot
from mvexact.estimators.mean_reward import new_lanes
from mvexact.estimators.results import Estimate
from mvexact.estimators.returns import fill_returns, new_episode, whole_episodes
from mvexact.estimators.rewards import require_discount, tail
from mvexact.estimators.softmax import add_score, refresh
from mvexact.estimators.step_sizes import Schedule, rate_after, read_schedule
from mvexact.model.mdp import MDP
from mvexact.model.softmax import SoftmaxPolicy
from mvexact.simulation.slices import read_length, read_plan
from mvexact.simulation.tables import Table
from mvexact.simulation.walking import locate, proceeds, take_step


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

    With `baseline_step_size`, a baseline is learnt by gradient Monte Carlo on the `features`, or as
    a table without them. Returns stop at the `horizon`.
    """
    if features is not None and baseline_step_size is None:
        raise InvalidArgument("features are the baseline's; give baseline_step_size too.")
    ascent = Ascent(mdp, policy, features, 0, horizon)
    rule = _Rule(read_schedule(step_size, "step_size"), 1, Centring())
    if baseline_step_size is not None:
        rule = rule._replace(baseline=read_schedule(baseline_step_size, "baseline_step_size"))
    plan = ascent.source.plan(None, episodes, runs, seed, path)
    return ascent.learn(_begin(ascent, rule), plan)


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

    As printed, ĝ estimates ∇η/(1 − γ). The other arguments are those of `monte_carlo_gradient`.
    """
    ascent = Ascent(mdp, policy, None, risk_aversion, horizon)
    sizes = _read_sizes(ascent, episodes, mean_reward_episodes, mean_reward_horizon, shared)
    rule = _Rule(read_schedule(step_size, "step_size"), *sizes)
    plan = read_plan("iterations", iterations, runs, seed, path, rule.steps(ascent))
    return ascent.learn(_begin(ascent, rule), plan)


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

    If λ > 0, Ĵ comes from `mean_reward_episodes` others, by default of the same horizon; or if
    `shared`, from the same ones, which adds a bias of order 1/episodes.
    """
    ascent = Ascent(mdp, policy, None, risk_aversion, horizon)
    sizes = _read_sizes(ascent, episodes, mean_reward_episodes, mean_reward_horizon, shared)
    rule = _Rule(Schedule(1 - require_discount(ascent.mdp)), *sizes)
    plan = read_plan("iterations", 1, runs, seed, unit_steps=rule.steps(ascent))
    return ascent.estimate(_begin(ascent, rule), plan)


class _Rule(NamedTuple):
    schedule: Schedule
    episodes: int
    centring: Centring
    baseline: Schedule = Schedule(0.0)

    def steps(self, ascent: Ascent) -> int:
        return (self.episodes + self.centring.episodes) * ascent.objective.horizon


def _read_sizes(
    ascent: Ascent, episodes: Any, mean_reward_episodes: Any, mean_reward_horizon: Any, shared: bool
) -> tuple[int, Centring]:
    _, risk_aversion, horizon = ascent.objective
    read_length(ascent.source.truncation, "horizon")
    episodes = read_length(episodes, "episodes")
    if not shared:
        horizon = horizon if mean_reward_horizon is None else mean_reward_horizon
        return episodes, read_centring(risk_aversion, mean_reward_episodes, horizon)
    if mean_reward_episodes is not None or mean_reward_horizon is not None:
        raise InvalidArgument(
            "a shared Ĵ comes from the gradient's own episodes; leave out mean_reward_episodes and "
            "mean_reward_horizon."
        )
    return episodes, read_centring(risk_aversion, episodes, horizon)._replace(shared=True)


def _begin(ascent: Ascent, rule: _Rule) -> Begin:
    objective = whole_episodes(ascent.objective)

    def begin(table: Table, walkers: Array, actor: Actor, baseline: Floats) -> Any:
        room = new_episode(objective.horizon), new_lanes()
        return (
            lambda stop: _ascend(
                table, walkers, stop, objective, rule, actor, ascent.rows, baseline, *room
            ),
            [],
        )

    return begin


@loop
def _ascend(
    table: Any,
    walkers: Any,
    stop: Any,
    objective: Any,
    rule: Any,
    actor: Any,
    rows: Any,
    baseline: Any,
    episode: Any,
    lanes: Any,
) -> None:
    choices, discount = table.choices, objective.discount
    # One episode alone is drawn before θ moves, so it needs the policy only where it goes.
    everywhere = rule.episodes > 1 or rule.centring.episodes > 0
    for run in range(len(walkers)):
        walker, centre = walkers[run], 0.0
        while proceeds(walker, stop):
            for state in range(len(choices) if everywhere else 0):
                refresh(choices, state, actor, run)
            if rule.centring.episodes:
                centre = estimate_centre(table, walker, discount, rule.centring, lanes)
            rate = rate_after(rule.schedule, walker.iterations) / rule.episodes
            for _ in range(rule.episodes):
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
                    add_score(choices, entry, actor.rows, weight * gain, actor.ascent, run)
                    weight *= discount
                # Only now: a baseline that had seen this episode's returns would bias the step.
                for time in range(length if rule.baseline.initial else 0):
                    here = table.entries[episode.entries[time]].state
                    gain = episode.returns[time] - dot(rows, here, baseline, run)
                    add(
                        rows,
                        here,
                        rate_after(rule.baseline, walker.iterations) * gain,
                        baseline,
                        run,
                    )
            walker.iterations += 1
