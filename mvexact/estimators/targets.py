"""The exact quantities that estimators tend to. Results keep these as partial calls, to pickle."""

from typing import Any, NamedTuple

import numpy as np

from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.systems import Floats, Mask, System, show
from mvexact.core.evaluation import evaluate
from mvexact.core.formulas import Formulas
from mvexact.core.masking import mask_unavailable
from mvexact.errors import NotUnique, Undefined
from mvexact.estimators.rewards import Objective
from mvexact.linalg.dense import orthogonal_part, solve_tested
from mvexact.linalg.rank import pivots, row_space
from mvexact.model.features import tabular
from mvexact.model.greedy import EpsilonGreedyPolicy
from mvexact.model.mdp import MDP
from mvexact.simulation.episodes import Episodes, truncated_distributions
from mvexact.simulation.recordings import episodes_in
from mvexact.simulation.trajectories import Trajectories
from mvexact.solvers.approximation import best_fit, td_fixed_point, visited_states
from mvexact.solvers.approximation.fixed_points import fitted
from mvexact.solvers.approximation.problems import Problem
from mvexact.solvers.approximation.spaces import Space
from mvexact.solvers.approximation.targets import Rewards, Target
from mvexact.solvers.off_policy.behaviour import Behaviour


class Goal(NamedTuple):
    """What a learner solves: the equations of TD(ℓ), or the least of one of `best_fit`'s errors."""

    error: str | None = None
    trace_decay: float = 0
    is_emphatic: bool = False

    @property
    def has_memory(self) -> bool:
        """Whether a step's weight depends on the steps before it, and so on the horizon."""
        return self.trace_decay > 0 or self.is_emphatic


ONE_STEP = Goal()


def exact_attribute(source: Episodes, risk_aversion: float, name: str) -> Any:
    return getattr(source.target.with_risk_aversion(risk_aversion), name)


def prediction_target(
    source: Episodes,
    features: Floats | None,
    objective: Objective,
    goal: Goal,
    data: Trajectories | None,
    initial: Floats | None,
) -> Floats:
    """Where runs arrive from `initial`, which is None for LSTD; else an error in their terms."""
    if features is None and goal.error != "td":
        learnt = _states_learnt(source, data)
        return np.where(
            learnt, solution(source, None, objective), 0 if initial is None else initial
        )
    features = tabular(source.mdp) if features is None else features
    unchanged = _part_never_updated(source, features, data, initial)
    return np.asarray(solution(source, features, objective, goal, data) + unchanged)


def control_target(source: Episodes, exploration: float, initial: Floats) -> Floats:
    """Of a table of action values, whose `source` plays every action."""
    learnt = _states_learnt(source, None)[:, None]
    values = np.where(learnt, best_action_value(source.mdp, exploration), initial)
    return mask_unavailable(source.mdp, values)


def _states_learnt(source: Episodes, data: Trajectories | None) -> Mask:
    """Where a table tends to the true values, provided that it stays as it began elsewhere."""
    seen, kept = _states_of_runs(source, data)
    if (left := seen & ~kept).any():
        raise NotUnique(
            f"runs leave state {show(source.mdp.states[left.argmax()])} for good, so its estimate "
            "depends on their first steps. Pass horizon= to restart the runs, or take the true "
            "values from evaluate or optimize."
        )
    if (unlearnt := _with_successors(source, kept) & ~kept).any():
        raise Undefined(
            f"runs never step from state {show(source.mdp.states[unlearnt.argmax()])}, so the "
            "states that lead to it do not tend to their values. Use longer episodes or more "
            "data, or take the true values from evaluate or optimize."
        )
    return kept


def _with_successors(source: Episodes, states: Mask) -> Mask:
    entered = source.target.certify.formulas.chain.structure.graph[np.flatnonzero(states)].indices
    return (states | np.isin(np.arange(len(states)), entered)) & ~source.target_ended


def _part_never_updated(
    source: Episodes, features: Floats, data: Trajectories | None, initial: Floats | None
) -> Floats | float:
    """Updates stay in the span of the features that a run sees. So where those are dependent, a
    run arrives at the least coefficients plus this part of the `initial` ones, unless states that
    it leaves for good, or never steps from, add more."""
    seen, kept = _states_of_runs(source, data)
    if not features[kept].any():
        raise Undefined(
            "every feature is 0 in the states that runs keep visiting, so there is no target. "
            "Change the features or the start, or pass horizon= to restart the runs."
        )
    rank = len(pivots(System.FLOAT, features[kept]).columns)
    if rank == features.shape[1]:
        return 0.0
    problem = (
        f"the {features.shape[1]} features have rank {rank} on the states that runs keep "
        "visiting, so the coefficients where a run settles depend on"
    )
    if (seen != kept).any() and len(pivots(System.FLOAT, features[seen]).columns) > rank:
        raise NotUnique(f"{problem} its first steps. Pass horizon= to restart the runs.")
    if initial is not None and not initial.any():
        return 0.0
    if len(pivots(System.FLOAT, features[_with_successors(source, kept)]).columns) > rank:
        raise NotUnique(
            f"{problem} states that it never steps from. Use longer episodes or more data, or "
            "drop the dependent features."
        )
    if initial is None:
        return 0.0
    mixtures = row_space(System.FLOAT, pivots(System.FLOAT, features[kept]), features[kept])

    def formula(formulas: Formulas) -> Working:
        start, basis = (formulas.numbers.lift(each) for each in (initial[None], mixtures))
        return (start - orthogonal_part(formulas.numbers, start, basis))[0]

    size = float(np.abs(initial).max())
    return np.asarray(
        source.target.certify("the target", formula, lambda *_: size, entrywise=False).result
    )


def _states_of_runs(source: Episodes, data: Trajectories | None) -> tuple[Mask, Mask]:
    """The states that a run can step from, and those that it keeps returning to."""
    structure, count = source.chain.structure, source.mdp.n_states
    if data is not None:
        _require_same_classes(source, data)
        seen = _weights(source, data) > 0
        return seen, seen
    if source.truncation is not None:
        distances = structure.steps_from(source.chain.process.initial_weights != 0)
        seen = (distances[:count] < source.truncation) & ~source.ended
        return seen, seen
    seen = structure.reachable[:count] & ~source.ended
    try:
        return seen, visited_states(source.evaluation) if seen.any() else seen
    except NotUnique:
        raise NotUnique(
            "a run may stay for ever in any of several closed classes, so where it settles "
            "depends on chance. Pass horizon= to restart the runs."
        ) from None


def _require_same_classes(source: Episodes, data: Trajectories) -> None:
    structure = source.chain.structure
    classes = np.where(source.ended[data.states], -1, structure.classes[data.states])
    entered = [set(run.tolist()) - {-1} for run in classes]
    anywhere, everywhere = set.union(*entered), set.intersection(*entered)
    if len(anywhere) > 1 and anywhere != everywhere:
        raise NotUnique(
            f"of several closed classes, only some runs visit "
            f"{structure.name_class(min(anywhere - everywhere))}, so the runs settle in different "
            "places. Pass one run at a time, or join them into one."
        )


def _weights(source: Episodes, data: Trajectories | None) -> Any:
    """The visits of each state; None for those of endless runs, which the solvers work out."""
    if data is not None:
        return np.bincount(data.states.ravel(), minlength=source.mdp.n_states).astype(float)
    return None if source.truncation is None else source.visits


def solution(
    source: Episodes,
    features: Floats | None,
    objective: Objective,
    goal: Goal = ONE_STEP,
    data: Trajectories | None = None,
) -> Floats:
    """The least one, with states weighted as the source visits them, or as recorded `data` did."""
    result = source.target.with_risk_aversion(objective.risk_aversion)
    if features is None:
        return np.asarray(result.transformed_value)
    initial, horizon, weights = source.mdp.initial, source.truncation, _weights(source, data)
    if data is not None and goal.has_memory:
        initial, horizon = _recorded_episodes(data, source.mdp.n_states)
    options: dict[str, Any] = {"state_weights": weights, "least_norm": True}
    try:
        if goal.error is not None:
            return best_fit(result, features, goal.error, **options).coefficients
        if horizon is not None and goal.has_memory:
            problem = Problem(result, features, weights)
            return _truncated_fixed_point(problem, source.policy, initial, horizon, goal)
        options["algorithm"] = "emphatic" if goal.is_emphatic else "td"
        options["behaviour"] = source.policy if source.ratios.size else None
        return td_fixed_point(
            result, features, trace_decay=goal.trace_decay, **options
        ).coefficients
    except NotUnique:
        raise NotUnique(
            "with states weighted as these runs visit them, the estimator's equations have no "
            "solution, or many. Change the features, or use longer episodes."
        ) from None


def _recorded_episodes(data: Trajectories, states: int) -> tuple[Floats, int | None]:
    """How often episodes began in each state, and after how many steps they were truncated."""
    ends, lengths, is_truncated, is_last = episodes_in(data)
    starts = np.bincount(data.states.ravel()[ends + 1 - lengths], minlength=states)
    cut = is_truncated & ~is_last
    horizon = int(lengths[cut].min()) if cut.any() else None
    if horizon is not None and lengths.max() > horizon:
        raise Undefined(
            f"one episode was truncated after {horizon} steps and another has {lengths.max()}, but "
            "the target of traces or returns depends on the horizon. Give episodes with one time "
            "limit and logs as separate runs, or use td with trace_decay=0."
        )
    return starts / len(ends), horizon


def _truncated_fixed_point(
    problem: Problem, acting: Floats, initial: Floats, horizon: int, goal: Goal
) -> Floats:
    """Truncation cuts traces short, so δ is weighted by Σ_t E[z_t; s_t = s], found step by step.

    States are reached by the `acting` policy, and the ratios carry traces on as the target would.
    """
    span = problem.span(least_norm=True)
    target = Target("transformed_value", problem.result.risk_aversion)

    def locate(space: Space, rewards: Rewards) -> Working:
        features, formulas = span.basis(space).vectors, space.formulas
        discount, share = space.process.discount, space.numbers.lift(goal.trace_decay)
        advance, traces = formulas.chain.matrix.advance, features * 0
        total, follow_on = traces, traces[0]
        for emphasis in truncated_distributions(
            Behaviour(formulas, acting).chain, initial, horizon
        ):
            if goal.is_emphatic:
                emphasis, follow_on = (
                    emphasis + (1 - share) * follow_on,
                    advance(emphasis + follow_on) * discount,
                )
            carried = advance(traces) * (discount * share) if goal.trace_decay else 0
            traces = features * emphasis + carried
            total = total + traces
        return solve_tested(space.numbers, total, space.minus_next(features), rewards.means)

    return fitted(problem, span, target, locate)[0]


def best_action_value(mdp: MDP, exploration: float) -> Floats:
    """Q of the best ε-greedy policy, by policy iteration among those."""
    if exploration == 0:
        from mvexact.solvers.control import policy_iteration

        return policy_iteration(mdp).action_value
    result, states = evaluate(mdp), np.arange(mdp.n_states)
    preferred, is_first = mdp.available.argmax(axis=1), True
    while True:
        values = np.where(mdp.available, result.action_value, -np.inf)
        margin = 2 * result.error_bound("action_value")
        better = values.max(axis=1) > values[states, preferred] + margin
        if not better.any() and not is_first:
            return result.action_value
        preferred, is_first = np.where(better, values.argmax(axis=1), preferred), False
        marks = preferred[:, None] == np.arange(mdp.n_actions)
        result = evaluate(mdp, EpsilonGreedyPolicy(marks * 1.0, exploration))


def sarsa_fixed_point(
    mdp: MDP, features: Floats, temperature: float, exploration: float, radius: float
) -> Floats:
    from mvexact.theory.sampling.sarsa import sarsa_fixed_points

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
