"""The exact quantities that estimators tend to. Results keep these as partial calls, to pickle."""

from typing import Any

import numpy as np

from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.systems import Floats
from mvexact.core.evaluation import evaluate
from mvexact.errors import NotUnique, Undefined
from mvexact.estimators.rewards import Objective
from mvexact.linalg.dense import solve_tested
from mvexact.model.features import tabular
from mvexact.model.greedy import EpsilonGreedyPolicy
from mvexact.model.mdp import MDP
from mvexact.simulation.episodes import Episodes, distributions
from mvexact.simulation.trajectories import Trajectories
from mvexact.solvers.approximation import best_fit, td_fixed_point
from mvexact.solvers.approximation.fixed_points import fitted
from mvexact.solvers.approximation.problems import Problem
from mvexact.solvers.approximation.spaces import Space
from mvexact.solvers.approximation.targets import Rewards, Target


def exact_attribute(source: Episodes, risk_aversion: float, name: str) -> Any:
    return getattr(source.evaluation.with_risk_aversion(risk_aversion), name)


def solution(
    source: Episodes,
    features: Floats | None,
    objective: Objective,
    error: str | None = None,
    trace_decay: float = 0,
    data: Trajectories | None = None,
    least_norm: bool = True,
) -> Floats:
    """The fixed point of TD(ℓ), or the minimiser of one of `best_fit`'s errors.

    States are weighted as the source visits them, or as recorded `data` did.
    """
    result = source.evaluation.with_risk_aversion(objective.risk_aversion)
    if features is None and error != "td":
        return np.asarray(result.transformed_value)
    features = tabular(source.mdp) if features is None else features
    initial, horizon, weights = source.mdp.initial, source.truncation, None
    if data is not None:
        initial, horizon = _recorded_episodes(data, source.mdp.n_states)
        weights = np.bincount(data.states.ravel(), minlength=len(initial)).astype(float)
    elif horizon is not None:
        weights = source.visits
    options: dict[str, Any] = {"state_weights": weights, "least_norm": least_norm}
    if error is not None:
        return best_fit(result, features, error, **options).coefficients
    if horizon is None or trace_decay == 0:
        return td_fixed_point(result, features, trace_decay=trace_decay, **options).coefficients
    problem = Problem(result, features, weights)
    return _truncated_fixed_point(problem, least_norm, initial, horizon, trace_decay)


def _recorded_episodes(data: Trajectories, states: int) -> tuple[Floats, int | None]:
    """How often episodes began in each state, and after how many steps they were truncated."""
    ends = np.flatnonzero(data.terminated | data.truncated)
    lengths = np.diff(ends, prepend=-1)
    starts = np.bincount(data.states.ravel()[ends + 1 - lengths], minlength=states)
    cut = data.truncated.ravel()[ends] & ((ends + 1) % data.states.shape[1] != 0)
    return starts / len(ends), int(lengths[cut].max()) if cut.any() else None


def _truncated_fixed_point(
    problem: Problem, least_norm: bool, initial: Floats, horizon: int, trace_decay: float
) -> Floats:
    """Truncation cuts traces short, so δ is weighted by Σ_t E[z_t; s_t = s], found step by step."""
    span, target = (
        problem.span(least_norm),
        Target("transformed_value", problem.result.risk_aversion),
    )

    def locate(space: Space, rewards: Rewards) -> Working:
        features, formulas = span.basis(space).vectors, space.formulas
        fading = space.process.discount * space.numbers.lift(trace_decay)
        traces = total = features * 0
        for distribution in distributions(formulas, initial, horizon):
            traces = formulas.chain.matrix.advance(traces) * fading + features * distribution
            total = total + traces
        return solve_tested(space.numbers, total, space.minus_next(features), rewards.means)

    return fitted(problem, span, target, locate)[0]


def exact_gradient(mdp: MDP, policy: Any, risk_aversion: float) -> Floats:
    from mvexact.solvers.derivatives import gradient

    return gradient(mdp, policy, risk_aversion)


def best_action_value(mdp: MDP, exploration: float) -> Floats:
    """Q of the best ε-greedy policy, by policy iteration among those."""
    if exploration == 0:
        from mvexact.solvers.control import policy_iteration

        return np.asarray(policy_iteration(mdp).action_value)
    result, states = evaluate(mdp), np.arange(mdp.n_states)
    preferred, is_first = mdp.available.argmax(axis=1), True
    while True:
        values = np.where(mdp.available, result.action_value, -np.inf)
        margin = 2 * result.error_bound("action_value")
        better = values.max(axis=1) > values[states, preferred] + margin
        if not better.any() and not is_first:
            return np.asarray(result.action_value)
        preferred, is_first = np.where(better, values.argmax(axis=1), preferred), False
        marks = preferred[:, None] == np.arange(mdp.n_actions)
        result = evaluate(mdp, EpsilonGreedyPolicy(marks * 1.0, exploration))


def sarsa_fixed_point(
    mdp: MDP, features: Floats, temperature: float, exploration: float, radius: float
) -> Floats:
    from mvexact.theory.sampling import sarsa_fixed_points

    found = sarsa_fixed_points(
        mdp, features, temperature=temperature, exploration=exploration, radius=radius
    )
    if len(found) > 1:
        raise NotUnique(
            f"SARSA has at least {len(found)} fixed points here, so runs may end at different "
            "ones. List them with theory.sarsa_fixed_points, or raise the temperature."
        )
    if not found:
        raise Undefined(f"no fixed point of SARSA was found within radius {radius:g}; raise it.")
    return np.asarray(found[0].coefficients)
