"""The exact errors of linear TD and LSTD along one path.

The path starts from the model's initial distribution, and restarts from it whenever a run ends. A
step has the TD error δ = R − λ(R − Ĵ)² + γφ(s')·ω − φ(s)·ω; one that terminates has the known tail
−λĴ²/(1 − γ) in place of φ(s')·ω. With Δ = Ĵ − J, that is linear in (1, Δ, Δ², ω).
"""

from functools import cache, lru_cache, partial
from math import prod
from typing import Any

import numpy as np

from mvexact.arithmetic.numbers import Numbers, Working
from mvexact.arithmetic.ordering import magnitudes
from mvexact.arithmetic.systems import Array, Scalar, System, frozen
from mvexact.core.batches import largest_entry, read_evaluation
from mvexact.core.evaluation import Evaluation
from mvexact.core.formulas import Formulas
from mvexact.core.quantities import transformed_size
from mvexact.core.signals import REWARD, transformed_reward
from mvexact.errors import InvalidArgument
from mvexact.lazy import lazy
from mvexact.linalg.dense import product, solve
from mvexact.linalg.interface import Precision
from mvexact.linalg.jump_systems import JumpSystem, Schedule
from mvexact.model.features import read_features, read_value_coefficients, require_entries, tabular
from mvexact.model.mdp import MDP
from mvexact.model.validation import read_flag, read_positive
from mvexact.solvers.approximation import td_fixed_point, visited_states, visits
from mvexact.solvers.off_policy.behaviour import Behaviour, read_behaviour
from mvexact.theory.arguments import evaluate_one, is_estimated, read_size
from mvexact.theory.interface import public
from mvexact.theory.sampling.fixed_point import FixedPoint
from mvexact.theory.sampling.mean_reward import EstimateLaw
from mvexact.theory.sampling.moments import (
    MAX_STEP_ENTRIES,
    RECURSION_TOLERANCE,
    LinearEstimator,
    Moments,
    Recursion,
)
from mvexact.theory.sampling.rounding import Unrounded, certify_whole, flush_to_zero

_NO_NOISE = 1e-20
"""TD errors that may be 0 count as 0 below this share of the values, far under any input's ulp."""


@public
def td_moments(
    mdp: MDP,
    policy: Any = None,
    features: Any = None,
    risk_aversion: Any = 0,
    *,
    step_size: Any,
    updates: int,
    batch_size: int = 1,
    behaviour: Any = None,
    least_norm: bool = False,
    initial_coefficients: Any = None,
    episodes: int | None = None,
    horizon: int | None = None,
    tolerance: float = RECURSION_TOLERANCE,
) -> Moments:
    """The moments of mini-batch TD's coefficients (Eldowa 2021, Algorithm 5.2), with the target ω*.

    Each update adds `step_size` times the mean of δφ over `batch_size` steps, along one path.

    Parameters
    ----------
    $mdp
    $policy
    $tabular_features
    $risk_aversion
    $step_size
    $updates
    $batch_size
    behaviour : array_like, SoftmaxPolicy or EpsilonGreedyPolicy, optional
        The policy b that the path follows, if it is not `policy`. Each δ is then multiplied by π/b.
    least_norm : bool
        Accept dependent features, and take the shortest fixed point as the target.
    $initial_coefficients
    $estimate_sizes
    $recursion_tolerance

    Returns
    -------
    $moments

    Examples
    --------
    >>> coin = MDP.from_outcomes([[[("1/2", 0, 0, False), ("1/2", 0, 2, False)]]], discount=0)
    >>> moments = td_moments(coin, step_size="1/2", updates=2)
    >>> moments.bias, moments.mean_square_error
    (array([Fraction(-1, 4)], dtype=object), Fraction(3, 8))
    """
    evaluation = read_evaluation(evaluate_one(mdp, policy, risk_aversion), step_size)
    tolerance = read_positive(tolerance, "tolerance")
    updates, batch_size = read_size(updates, "updates", 0), read_size(batch_size, "batch_size")
    if evaluation.system is not System.SYMBOLIC:
        read_positive(step_size, "step_size")
    if is_estimated(episodes, horizon):
        episodes, horizon = read_size(episodes, "episodes"), read_size(horizon, "horizon")
    if behaviour is not None:
        if episodes is not None:
            raise InvalidArgument("off policy, J must be known; leave out episodes and horizon.")
        behaviour = read_behaviour(mdp, behaviour, evaluation.system)
    least_norm = read_flag(least_norm, "least_norm")
    recursion = CriticRecursion(evaluation, features, initial_coefficients, behaviour, least_norm)
    return recursion.moments(step_size, updates, batch_size, episodes, horizon, tolerance)


class CriticRecursion:
    """`td_moments` of one problem. In a search, calls share their repeated squarings."""

    def __init__(
        self,
        evaluation: Evaluation,
        features: Any,
        initial_coefficients: Any,
        behaviour: Array | None = None,
        least_norm: bool = False,
        *,
        is_search: bool = False,
    ) -> None:
        mdp, system = evaluation.mdp, evaluation.system
        self._evaluation, self._is_search = evaluation, is_search
        self._axes: list[Array | None] = [None]
        self._features = read_features(mdp, tabular(mdp) if features is None else features, system)
        if features is None:
            self._target = evaluation.transformed_value
            self._unrounded_target = Unrounded(evaluation, self._true_values)
        else:
            fit = td_fixed_point(evaluation, features, behaviour=behaviour, least_norm=least_norm)
            self._target = fit.coefficients
            fixed_point = FixedPoint(evaluation, features, behaviour, least_norm)
            self._unrounded_target = Unrounded(evaluation, fixed_point.coefficients)
            if (axes := fixed_point.axes()) is not None:
                self._axes.append(axes)  # second, since it is denser and widens a proved bound
        self._start = read_value_coefficients(
            mdp, self._features, initial_coefficients, system=system
        )
        self._path = cache(
            partial(
                _Path,
                features=self._features,
                risk_aversion=evaluation.risk_aversion,
                behaviour=behaviour,
            )
        )
        self._law = cache(EstimateLaw)
        # The store of squarings for the latest one-step matrix, which the arguments identify.
        self._powers = lru_cache(1)(lambda *_: {} if is_search else None)

    def moments(
        self,
        step_size: Any,
        updates: int,
        batch_size: int,
        episodes: int | None,
        horizon: int | None,
        tolerance: float,
    ) -> Moments:
        step_size = self._evaluation.system.scalar(step_size, "step_size")

        def jump_system(axes: Array | None, formulas: Formulas, centre: Array) -> JumpSystem:
            """z is (1, Δ, Δ², ω − centre), and in a batch also the ω − centre at its start."""
            numbers, initial = formulas.numbers, formulas.process.initial
            path = self._path(formulas)
            lift, steps, count = numbers.lift, path.steps, len(centre)
            pulls, powers = [path.errors(lift(centre))[:, None]], [lift(1)]
            if episodes is not None and self._evaluation.risk_aversion != 0:
                pulls += path.sensitivities()
                powers = self._law(formulas, episodes, horizon).error_moments
            tests, slopes, error = path.tests, path.slopes, lift(self._start) - lift(centre)
            if axes is not None:
                tests, slopes, error = _along(numbers, lift(axes), tests, slopes, error)
            known, push = len(pulls), lift(step_size) / batch_size * tests
            pushes = [lift(np.zeros((len(steps.state), known), dtype=int)), push]
            schedule = Schedule(updates, 1, np.arange(known + count))
            if batch_size > 1:
                pushes, pulls = [*pushes, 0 * push], [*pulls, 0 * push]
                copies = np.append(schedule.copies, known + np.arange(count))
                schedule = Schedule(batch_size, updates, copies)
            return JumpSystem(
                numbers,
                schedule,
                steps.state,
                np.where(path.ended[steps.next_state], len(initial), steps.next_state),
                steps.probability,
                restart=initial,
                push=numbers.concatenate(pushes, 1),
                pull=numbers.concatenate([*pulls, slopes], 1),
                first_state=initial,
                first_moments=_first_moments(formulas, powers, error),
                powers=self._powers(formulas, step_size, batch_size, known, axes is None, *centre),
            )

        recursions = [Recursion(partial(jump_system, axes), axes) for axes in self._axes]
        estimator = LinearEstimator(
            self._evaluation, recursions, self._target, self._unrounded_target, self._error_size
        )
        return estimator.moments(self._target, tolerance, only_total=self._is_search)

    def _error_size(self, reward: float, horizon: float) -> float:
        """The natural size of ω − ω*: that of the TD errors at ω*, unless they are all 0."""
        size = _coefficient_size(self._evaluation, self._features, reward, horizon)
        formulas, target = self._evaluation.certify.at(Precision.EXTENDED), self._unrounded_target

        def noise(coefficients: Working) -> list[float]:
            bounds = magnitudes(self._path(formulas).errors(coefficients))
            return [float(each.max()) / (largest_entry(self._features) or 1) for each in bounds]

        least, most = noise(target.at(formulas))
        if not least:
            least, most = noise(target.sharpest)
        if least or most > _NO_NOISE * size:
            return min(least or most, size)
        return max(size, largest_entry(self._start))

    def _true_values(self, formulas: Formulas) -> Working:
        return formulas.process.visible(formulas.transformed_value(self._evaluation.risk_aversion))


def _coefficient_size(
    evaluation: Evaluation, features: Array, reward: float, horizon: float
) -> float:
    """The natural size of ω."""
    return transformed_size(reward, horizon, evaluation.risk_aversion) / largest_entry(features)


def _along(
    numbers: Numbers, axes: Working, tests: Working, slopes: Working, error: Working
) -> tuple[Working, Working, Working]:
    """In the coordinates x with ω − centre = x @ axes.

    No update fades rounding across the features' span. So what lies there gets entries of its own,
    which a large error within the span never enters.
    """
    inverse = numbers.lift(2 * np.eye(len(axes), dtype=int)) - axes  # as (axes − I)² is 0
    moved = flush_to_zero(product(numbers, tests, inverse))
    return moved, product(numbers, slopes, axes.T), error @ inverse


def _first_moments(formulas: Formulas, powers: list[Working], error: Working) -> Working:
    """E[zzᵀ] for z = (1, Δ, Δ², error), from the moments of Δ; or for z = (1, error)."""
    numbers, known = formulas.numbers, (len(powers) + 1) // 2
    one = numbers.lift(np.ones(1, dtype=int))
    factors = numbers.concatenate([one] * known + [error])
    orders = np.append(np.arange(known), np.zeros(len(error), dtype=int))
    moments = numbers.concatenate([one * power for power in powers])
    return factors[:, None] * factors * moments[orders[:, None] + orders]


@public
def lstd_covariance(
    mdp: MDP, policy: Any = None, features: Any = None, risk_aversion: Any = 0
) -> Array:
    """The (K, K) limit of n·Cov(ω̂) for LSTD on one path of n steps, with J known.

    It is A⁻¹ E[xxᵀ] A⁻ᵀ, for x = φδ + h(s') − h(s). The solution h of Poisson's equation accounts
    for the correlation between steps. Without features it is tabular, and 0 at unvisited states.

    Parameters
    ----------
    $mdp
    $policy
    $tabular_features
    $risk_aversion

    Returns
    -------
    ndarray
        (K, K).

    Examples
    --------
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
    fixed_point = FixedPoint(evaluation, features)
    features = read_features(mdp, features, evaluation.system)

    def formula(formulas: Formulas) -> Working:
        numbers, path = formulas.numbers, _Path(formulas, features, evaluation.risk_aversion)
        steps, flows = path.steps, path.flows
        A = product(numbers, path.tests.T * flows, path.slopes)
        pushes = solve(numbers, A.T, path.features)[steps.state]
        noise = (pushes * path.errors(fixed_point.coefficients(formulas))[:, None]).T
        ahead = _future_sums(formulas, noise)
        noise = noise + ahead[:, steps.next_state] - ahead[:, steps.state]
        # The draw of a restart adds noise too. At discount 1 it may fall where a run has already
        # ended, which uses up a step.
        initial, ended = formulas.process.initial, numbers.lift(formulas.ended)
        idle = initial @ ended
        restarts = (flows @ ended[steps.next_state]) / (1 - idle)
        covariance = product(numbers, noise * flows, noise.T)
        covariance = covariance + restarts * product(numbers, ahead * initial, ahead.T)
        return flush_to_zero(covariance * (1 + restarts * idle))

    def size(reward: float, horizon: float) -> float:
        return prod([_coefficient_size(evaluation, features, reward, horizon)] * 2)

    return certify_whole(evaluation, "LSTD's covariance", formula, size)


def _future_sums(formulas: Formulas, noise: Working) -> Working:
    """h: the (K, size) mean sum of the noise until the path renews itself.

    That is at the end of a run, or else at the anchor of its closed class.
    """
    numbers, size, count = formulas.numbers, formulas.process.size, len(noise)
    steps, stopped = formulas.chain.steps, ~visits.visited(formulas) | formulas.chain.anchors()
    cells = (np.arange(count)[:, None] * size + steps.state).ravel()
    means = numbers.scatter((noise * steps.probability).reshape(-1), cells, count * size)
    resolvent = formulas.chain.resolvent(numbers.lift(1), stopped)
    return resolvent.solve(means.reshape(count, size) * numbers.lift(~stopped))


class _Path:
    """Each step that the path can take, in working numbers."""

    def __init__(
        self,
        formulas: Formulas,
        features: Array,
        risk_aversion: Scalar,
        behaviour: Array | None = None,
    ) -> None:
        process, lift = formulas.process, formulas.numbers.lift
        if behaviour is None:
            acting = formulas = formulas.from_start
        else:
            other = Behaviour(formulas, behaviour)
            other.require_coverage(other.chain.structure.reachable)
            acting, formulas = other.formulas.from_start, other.target_in_reach
        self._formulas, self.steps, self.ended = acting, acting.chain.steps, acting.ended
        state, next_state = self.steps.state, self.steps.next_state
        require_entries((len(state), features.shape[1]), "the steps", MAX_STEP_ENTRIES)
        self.features = lift(process.padded(features, 0)) * lift(~formulas.ended[:, None])
        self.tests = here = self.features[state]
        """What δ is multiplied by: φ(s), and off policy also π/b."""
        if behaviour is not None:
            self.tests = here * other.ratios[state, self.steps.action][:, None]
        self.slopes = process.discount * self.features[next_state] - here
        """The gradient of δ in ω."""
        self._signal, self._tails = REWARD, lift(0)
        if risk_aversion != 0:
            self._signal = transformed_reward(lift(risk_aversion), formulas.mean_reward)
            later = process.discount / process.one_minus_discount
            self._tails = lift(self.ended[next_state]) * later

    @lazy
    def rewards(self) -> Working:
        """With the true J, and with the tail if the step terminates."""
        tails = self._tails * self._signal.after_termination()
        paid: Working = self._signal.pays(self.steps.reward) + tails
        return paid

    @lazy
    def flows(self) -> Working:
        """The long-run share of each step."""
        return visits.default_weights(self._formulas)[self.steps.state] * self.steps.probability

    def errors(self, coefficients: Working) -> Working:
        return self.rewards + self.slopes @ coefficients

    def sensitivities(self) -> list[Working]:
        """The columns that multiply Δ and Δ² in δ."""
        weight, J = self._signal.square, self._signal.centre
        linear = 2 * weight * (J - self.steps.reward + self._tails * J)
        return [linear[:, None], (weight * (1 + self._tails))[:, None]]
