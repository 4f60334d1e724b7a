"""The exact errors of linear TD and LSTD along one path.

The path starts from the model's initial distribution, and restarts from it whenever a run ends. A
step has the TD error δ = R − λ(R − Ĵ)² + γφ(s')·ω − φ(s)·ω; one that terminates has the known tail
−λĴ²/(1 − γ) in place of φ(s')·ω. With Δ = Ĵ − J, that is linear in (1, Δ, Δ², ω − ω*).
"""

from functools import cache, lru_cache, partial
from math import prod
from typing import Any

import numpy as np

from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.systems import Array, Scalar, System, frozen
from mvexact.core.chain import PolicySteps
from mvexact.core.evaluation import Evaluation
from mvexact.core.formulas import Formulas
from mvexact.core.quantities import transformed_size
from mvexact.errors import InvalidArgument
from mvexact.linalg.dense import product, solve
from mvexact.model.features import read_features, require_entries, tabular
from mvexact.model.mdp import MDP
from mvexact.model.validation import read_coefficients, read_positive
from mvexact.solvers.approximation import td_fixed_point, visited_states, visits
from mvexact.solvers.approximation.spaces import States
from mvexact.theory.sampling.arguments import evaluate_one, finest_formulas, read_size
from mvexact.theory.sampling.jumps import Jumps, Schedule
from mvexact.theory.sampling.mean_reward import EstimateLaw
from mvexact.theory.sampling.moments import (
    MAX_STEP_ENTRIES,
    RECURSION_TOLERANCE,
    Moments,
    moments_of,
    without_dust,
)


def td_moments(
    mdp: MDP,
    policy: Any = None,
    features: Any = None,
    risk_aversion: Any = 0,
    *,
    step_size: Any,
    updates: int,
    batch_size: int = 1,
    initial_coefficients: Any = None,
    episodes: int | None = None,
    horizon: int | None = None,
    tolerance: float = RECURSION_TOLERANCE,
) -> Moments:
    """The moments of mini-batch TD's coefficients (Eldowa 2021, Algorithm 5.2), with the target ω*.

    Each update adds `step_size` times the mean of δφ over `batch_size` steps; no features means
    tabular. Ĵ comes from separate `episodes` of `horizon` steps; without those, J is known. Floats
    are within `tolerance` of the size of the error's second moments, or `Inaccurate` is raised.

    >>> coin = MDP.from_outcomes([[[("1/2", 0, 0, False), ("1/2", 0, 2, False)]]], discount=0)
    >>> moments = td_moments(coin, step_size="1/2", updates=2)
    >>> moments.bias, moments.mean_square_error
    (array([Fraction(-1, 4)], dtype=object), Fraction(3, 8))
    """
    evaluation = evaluate_one(mdp, policy, risk_aversion)
    tolerance = read_positive(tolerance, "tolerance")
    updates, batch_size = read_size(updates, "updates", 0), read_size(batch_size, "batch_size")
    if evaluation.system is not System.SYMBOLIC:
        read_positive(step_size, "step_size")
    if (episodes is None) != (horizon is None):
        raise InvalidArgument("episodes and horizon describe Ĵ together; give both, or neither.")
    if episodes is not None:
        episodes, horizon = read_size(episodes, "episodes"), read_size(horizon, "horizon")
    recursion = CriticRecursion(evaluation, features, initial_coefficients)
    return recursion.moments(step_size, updates, batch_size, episodes, horizon, tolerance)


class CriticRecursion:
    """`td_moments` of one problem. With `is_reused`, calls share their repeated squarings."""

    def __init__(
        self,
        evaluation: Evaluation,
        features: Any,
        initial_coefficients: Any,
        is_reused: bool = False,
    ) -> None:
        mdp, system = evaluation.mdp, evaluation.system
        if features is None:
            features, target = (
                system.convert(tabular(mdp), "features"),
                evaluation.transformed_value,
            )
        else:
            features = read_features(mdp, features, system)
            target = td_fixed_point(evaluation, features).coefficients
        start = read_coefficients(
            initial_coefficients, (len(target),), "initial_coefficients", system
        )
        self._evaluation, self._target, self._start = evaluation, target, start
        self._formulas = formulas = finest_formulas(evaluation)
        self._path = _Path(formulas, features, evaluation.risk_aversion)
        self._law = cache(partial(EstimateLaw, formulas))
        self._powers = lru_cache(1)(lambda *_: {} if is_reused else None)
        self._size = 0.0
        if system is System.FLOAT:
            by_rewards = float(abs(formulas.process.table.reward).max()) / float(
                abs(features).max()
            )
            self._size = max(float(abs(np.append(target, start)).max()), by_rewards)

    def moments(
        self,
        step_size: Any,
        updates: int,
        batch_size: int,
        episodes: int | None,
        horizon: int | None,
        tolerance: float,
    ) -> Moments:
        formulas, path, target = self._formulas, self._path, self._target
        numbers, moves, count = formulas.numbers, path.moves, len(target)
        lift, zeros = numbers.lift, numbers.lift(np.zeros((len(moves.state), 1), dtype=int))
        pulls, powers = [path.errors(lift(target))[:, None]], [lift(1)]
        if episodes is not None and self._evaluation.risk_aversion != 0:
            pulls += path.sensitivities()
            powers = self._law(episodes, horizon).error_moments

        # z is (1, Δ, Δ², ω − ω*), and in a batch also the ω − ω* that the batch began with.
        step_size = self._evaluation.system.scalar(step_size, "step_size")
        known, push = len(pulls), lift(step_size) / batch_size * path.here
        pushes, blank = [zeros] * known + [push], 0 * push
        schedule = Schedule(updates, 1, np.arange(known + count))
        if batch_size > 1:
            pushes, pulls = [*pushes, blank], [*pulls, blank]
            copies = np.append(schedule.copies, known + np.arange(count))
            schedule = Schedule(batch_size, updates, copies)
        jumps = Jumps(
            numbers,
            moves.state,
            np.where(path.ended[moves.next_state], len(path.ended), moves.next_state),
            moves.probability,
            restart=formulas.process.initial,
            push=numbers.concatenate(pushes, 1),
            pull=numbers.concatenate([*pulls, path.slopes], 1),
            first_state=formulas.process.initial,
            first_moments=_first_moments(formulas, powers, lift(self._start) - lift(target)),
            powers=self._powers(step_size, batch_size, known),
        )
        return moments_of(jumps, schedule, target, target, self._size, tolerance)


def _first_moments(formulas: Formulas, powers: list[Working], error: Working) -> Working:
    """E[zzᵀ] for z = (1, Δ, Δ², error), from the moments of Δ; or for z = (1, error)."""
    numbers, known = formulas.numbers, (len(powers) + 1) // 2
    one = numbers.lift(np.ones(1, dtype=int))
    factors = numbers.concatenate([one] * known + [error])
    orders = np.append(np.arange(known), np.zeros(len(error), dtype=int))
    moments = numbers.concatenate([one * power for power in powers])
    return factors[:, None] * factors * moments[orders[:, None] + orders]


def lstd_covariance(
    mdp: MDP, policy: Any = None, features: Any = None, risk_aversion: Any = 0
) -> Array:
    """The (K, K) limit of n·Cov(ω̂) for LSTD on one path of n steps, with J known.

    It is A⁻¹ E[xxᵀ] A⁻ᵀ, for x = φδ + h(s') − h(s). The solution h of Poisson's equation accounts
    for the correlation between steps. Without features it is tabular, and 0 at unvisited states.

    >>> coin = MDP.from_outcomes([[[("1/2", 0, 0, False), ("1/2", 0, 2, False)]]], discount="1/2")
    >>> lstd_covariance(coin)
    array([[Fraction(4, 1)]], dtype=object)
    """
    evaluation = evaluate_one(mdp, policy, risk_aversion)
    if features is None:
        seen = visited_states(evaluation)
        covariance = evaluation.system.zeros((mdp.n_states,) * 2)
        covariance[np.ix_(seen, seen)] = lstd_covariance(
            mdp, policy, tabular(mdp, seen), risk_aversion
        )
        return frozen(covariance)
    features = read_features(mdp, features, evaluation.system)
    td_fixed_point(evaluation, features)  # refuses dependent features

    def formula(formulas: Formulas) -> Working:
        numbers, path = formulas.numbers, _Path(formulas, features, evaluation.risk_aversion)
        moves, weights = path.moves, visits.default_weights(formulas)
        flows = weights[moves.state] * moves.probability
        tests = path.here.T * flows
        matrix = product(numbers, tests, path.slopes)
        target = -solve(numbers, matrix.T, (tests @ path.rewards).reshape(1, -1))[0]
        pushes = solve(numbers, matrix.T, path.features)[moves.state]
        noise = (pushes * path.errors(target)[:, None]).T
        ahead = _future_sums(formulas, moves, noise)
        noise = noise + ahead[:, moves.next_state] - ahead[:, moves.state]
        # The draw of a restart adds noise too. At discount 1 it may fall where a run has already
        # ended, which uses up a step.
        initial, ended = formulas.process.initial, numbers.lift(path.ended)
        idle = initial @ ended
        restarts = (flows @ ended[moves.next_state]) / (1 - idle)
        covariance = product(numbers, noise * flows, noise.T)
        covariance = covariance + restarts * product(numbers, ahead * initial, ahead.T)
        return without_dust(covariance * (1 + restarts * idle))

    def size(reward: float, horizon: float) -> float:
        value = transformed_size(reward, horizon, evaluation.risk_aversion)
        return prod([value / float(abs(features).max())] * 2)

    return frozen(evaluation.certify("LSTD's covariance", formula, size, entrywise=False).result)


def _future_sums(formulas: Formulas, moves: PolicySteps, noise: Working) -> Working:
    """h: the (K, size) mean sum of the noise until the path renews itself.

    That is at the end of a run, or else at the most visited state.
    """
    numbers, size, count = formulas.numbers, formulas.process.size, len(noise)
    stopped = ~visits.visited(formulas)
    recurrent = np.flatnonzero(~stopped & (formulas.chain.structure.classes >= 0))
    if len(recurrent):
        is_float = numbers.system is System.FLOAT
        shares = (
            numbers.export(formulas.chain.class_distributions())[recurrent] if is_float else [0]
        )
        stopped[recurrent[np.argmax(shares)]] = True
    cells = (np.arange(count)[:, None] * size + moves.state).ravel()
    means = numbers.scatter((noise * moves.probability).reshape(-1), cells, count * size)
    resolvent = formulas.chain.resolvent(numbers.lift(1), stopped)
    return resolvent.solve(means.reshape(count, size) * numbers.lift(~stopped))


class _Path:
    """Each step that the path can take, in working numbers."""

    def __init__(self, formulas: Formulas, features: Array, risk_aversion: Scalar) -> None:
        process, lift = formulas.process, formulas.numbers.lift
        self.moves = moves = formulas.chain.steps
        require_entries((len(moves.state), features.shape[1]), "the steps", MAX_STEP_ENTRIES)
        self.ended = formulas.ended
        self.features = lift(States(formulas, None).padded_rows(features.T).T)
        self.here = self.features[moves.state]
        self.slopes = process.discount * self.features[moves.next_state] - self.here
        self.rewards = moves.reward
        """With the true J, and with the tail if the step terminates."""
        if risk_aversion != 0:
            self._J, self._weight = formulas.mean_reward, lift(risk_aversion)
            self._gaps = self.rewards - self._J
            self._tails = lift(self.ended[moves.next_state]) * (
                process.discount / process.one_minus_discount
            )
            self.rewards = self.rewards - self._weight * (self._gaps**2 + self._tails * self._J**2)

    def errors(self, coefficients: Working) -> Working:
        return self.rewards + self.slopes @ coefficients

    def sensitivities(self) -> list[Working]:
        """The columns that multiply Δ and Δ² in δ."""
        linear = 2 * self._weight * (self._gaps - self._tails * self._J)
        return [linear[:, None], (-self._weight * (1 + self._tails))[:, None]]
