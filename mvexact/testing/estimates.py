"""`check_estimator`: is a random estimate centred on the truth?

Each model is sampled in up to five stages, each on fresh seeds. Any stage can clear a model whose
mean is within a few standard errors of the truth, if that margin is narrow. But a standard error
knows nothing of rewards too rare to have been seen, so it never raises an alarm. That takes a
concentration bound, at one of the last three stages, on the range that the model allows. What lies
between is inconclusive.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from itertools import count, islice
from random import Random
from typing import Any, Literal, TypeAlias

import numpy as np

from mvexact.arithmetic.systems import Array, Floats, Scalar, System, show
from mvexact.core.evaluation import Evaluation, evaluate
from mvexact.core.quantities import QUANTITIES
from mvexact.errors import InvalidArgument, NotUnique, Undefined
from mvexact.model.mdp import MDP
from mvexact.model.table import Outcome
from mvexact.model.validation import read_choice, read_count, read_positive
from mvexact.testing.calls import UnusableAnswer, call, read_answer
from mvexact.testing.criteria import Weighting
from mvexact.testing.diagnosis import diagnose
from mvexact.testing.evaluation_bugs import evaluation_bugs
from mvexact.testing.options import (
    DEFAULT_TOLERANCE,
    Models,
    SupportedModels,
    documented_check,
    read_effort,
    read_tolerance,
    require_function,
    risk_aversion_for,
)
from mvexact.testing.search import draw_round
from mvexact.testing.specifications import ModelOptions, normalised
from mvexact.testing.strategies import policy_from
from mvexact.testing.trials import Arguments, Trial, no_answer, wrong_answer
from mvexact.testing.truth import (
    compared_entries,
    scale_of,
    size_of_terms,
    truth_of,
    without_kernels,
)

Bounds: TypeAlias = tuple[float, float]

_SCREENS = {1: 1.5, 3: 2.0}
"""An early stage's size in `runs`, and the standard errors within which it clears a model."""
_DECIDING_STAGES = (20, 100, 500)
_RANGE_FACTOR = 5
"""Without `bounds`, estimates may span this many times the quantity's terms, or the span seen."""
_LEAST_SHARE_OF_SCALE = 1e-3
_WIDEST_MARGIN = 0.1
"""As a share of the scale. Agreement within a wider margin shows too little to clear a model."""
_POWER = 2.6
"""Standard errors past every threshold at which all the stages notice, 98 times in 100."""
_DIAGNOSIS_MODELS, _DIAGNOSIS_STAGE, _DIAGNOSIS_ERRORS = 7, 4, 4.5

# Discount, initial weights, and for each state and action (weight, next state, reward, terminated).
# Each model makes some bugs large beside the noise, and none needs a horizon past 50 steps.
_MODELS: list[tuple[str, list[int], Any]] = [
    ("4/5", [1], [[[(1, 0, 2, 0), (1, 0, 5, 0)]]]),
    ("3/4", [1], [[[(2, 0, 4, 0), (1, 0, 3, 1)]]]),
    ("2/3", [1, 0], [[[(1, 0, -2, 0)], [(1, 1, -2, 0)]], [[(1, 0, 5, 0)], [(1, 1, 5, 0)]]]),
    ("3/4", [0, 1], [[[(1, 1, 4, 0)], [(1, 0, 4, 0)]], [[(1, 1, -3, 0)], [(1, 0, -3, 0)]]]),
    ("4/5", [1], [[[(1, 0, -3, 0), (1, 0, -2, 1)]]]),
    (
        "2/3",
        [1, 3],
        [
            [[(1, 0, -1, 0), (3, 1, 0, 0)], [(3, 0, 5, 0), (1, 1, 3, 0)]],
            [[(1, 0, -2, 0), (1, 1, -3, 0)], [(1, 0, 2.5, 0)]],
        ],
    ),
    (
        "1/2",
        [0, 1, 0],
        [
            [[(1, 0, 1, 0), (1, 2, -2, 1)], []],
            [[(1, 2, 0, 0), (1, 2, 1, 0)], [(1, 0, -1, 0), (2, 2, 2, 0)]],
            [[(1, 1, 5, 1)], [(2, 2, 4, 0), (1, 0, 6, 0)]],
        ],
    ),
]


@dataclass(frozen=True)
class EstimatorReport:
    """What `check_estimator` showed, when it did not show a bias.

    Attributes
    ----------
    models : tuple of MDP
        The models that were sampled.
    detectable_errors : ndarray
        For each, the error of the mean that would have been caught about 98 times in 100.
    false_alarm_rate : float
        As given.
    guaranteed : bool
        Whether that rate rests on `bounds`, and not on an assumed range of the estimates.
    calls : int
        How often the function was called.
    inconclusive : tuple of MDP
        The models on which the mean was off, but by no more than rare estimates could make up, or
        on which the estimates were too noisy to show agreement.
    """

    models: tuple[MDP, ...]
    detectable_errors: Floats
    false_alarm_rate: float
    guaranteed: bool
    calls: int
    inconclusive: tuple[MDP, ...] = ()

    @property
    def verdict(self) -> Literal["passed", "inconclusive"]:
        """Whether the mean agreed with the truth on every model."""
        return "inconclusive" if self.inconclusive else "passed"

    @property
    def detectable_error(self) -> float:
        """The smallest error that would have been seen on any one of the models."""
        return float(self.detectable_errors.min())

    def __repr__(self) -> str:
        count = f"{len(self.inconclusive)} of " if self.inconclusive else ""
        advice = ". Raise runs=, or give narrow bounds=" if self.inconclusive else ""
        return (
            f"<{self.verdict} on {count}{len(self.models)} models in {self.calls:,} calls; could "
            f"have seen errors from {self.detectable_error:.2g} to "
            f"{self.detectable_errors.max():.2g}, by model; "
            f"{_rate(self.false_alarm_rate, self.guaranteed)}{advice}>"
        )


@documented_check
def check_estimator(
    fn: Callable[..., object],
    quantity: str = "mean_reward",
    *,
    risk_aversion: Scalar = 0,
    models: Models = None,
    rewards: str = "random",
    termination: bool = True,
    unavailable_actions: bool = True,
    bias: float | Callable[[MDP], float] = 0,
    bounds: Bounds | Callable[[MDP], Bounds] | None = None,
    false_alarm_rate: float = 1e-6,
    tolerance: float = DEFAULT_TOLERANCE,
    runs: int = 100,
    seed: int = 0,
) -> EstimatorReport:
    """Check that the mean of a random estimate, over seeds, is an attribute of `evaluate`.

    Parameters
    ----------
    fn : callable
        `fn(mdp, policy, seed)` gives one estimate. `policy` is (S, A) probabilities.
    quantity : str
        The attribute, such as "mean_reward" or "value".
    $risk_aversion
    $models
    $unavailable_actions
    bias : float or callable
        The largest absolute bias that is meant, as from truncation; or a function of the model.
    bounds : (float, float) or callable, optional
        The lowest and highest single estimate; or a function of the model. Without it, estimates
        may span five times what the model's rewards allow, or five times the span seen.
    false_alarm_rate : float
        The largest chance that an unbiased estimator within that range fails the check.
    $tolerance
    runs : int
        The calls that each model gets at first. One that looks wrong gets up to 624 times as many.
    seed : int
        It fixes the seeds that `fn` is given.

    Returns
    -------
    EstimatorReport
        Its `verdict` is "passed", or "inconclusive" if there was too little evidence either way.

    $raises
    """
    __tracebackhide__ = True
    require_function(fn)
    quantity = read_choice(quantity, "quantity", list(QUANTITIES))
    penalty, tolerance = risk_aversion_for(quantity, risk_aversion), read_tolerance(tolerance)
    runs, rate = read_effort(runs, "runs", 20), read_positive(false_alarm_rate, "false_alarm_rate")
    if rate >= 1:
        raise InvalidArgument(f"false_alarm_rate is {show(rate)}; it must be below 1.")
    random = Random(read_count(seed, "seed", 0))
    supported = SupportedModels(rewards, termination, unavailable_actions)
    given = _usual_models(supported, quantity) if models is None else supported.read(models)
    listed = given if isinstance(given, list) else list(dict.fromkeys(draw_round(given, random)))
    seeds = count(random.randrange(2**30))
    estimator = _Estimator(fn, quantity, risk_aversion, tolerance, bias, bounds, seeds)

    tests, obstacle = [], "the strategy gave no example."
    for mdp in sorted(listed, key=lambda mdp: len(mdp.table.reward)):
        try:
            tests.append(_MeanTest(estimator, mdp, _policy(mdp)))
        except (Undefined, NotUnique) as error:
            if given is listed:
                raise
            obstacle = str(error)
    if not tests:
        raise InvalidArgument(f"nothing could be compared, as the truth does not exist: {obstacle}")

    for test in tests:
        try:
            failure = test.run(runs, rate / len(tests))
        except UnusableAnswer as fault:
            raise no_answer(test.arguments, fault) from fault.__cause__
        if failure is not None:
            more_trials = partial(_diagnosis_trials, test, tests, runs)
            cause = diagnose(
                test.for_diagnosis(), more_trials, evaluation_bugs(quantity, penalty, Weighting())
            )
            raise wrong_answer(failure, cause, test.explanation(rate))
    return EstimatorReport(
        tuple(test.mdp for test in tests),
        np.array([test.detectable_error for test in tests]),
        rate,
        bounds is not None,
        sum(test.calls for test in tests),
        tuple(test.mdp for test in tests if not test.is_cleared),
    )


def _rate(rate: float, guaranteed: bool) -> str:
    return f"false-alarm rate {rate:g} ({'guaranteed' if guaranteed else 'approximate'})"


def _usual_models(supported: SupportedModels, quantity: str) -> list[MDP]:
    options = ModelOptions(supported.rewards)
    terminates = supported.termination and quantity != "stationary_distribution"

    def outcomes(row: Any, other: Any) -> list[Outcome]:
        listed = row if row or supported.unavailable_actions else other
        return [Outcome(p, s, reward, bool(ends) and terminates) for p, s, reward, ends in listed]

    return [
        options.model(
            normalised([[outcomes(row, choices[0]) for row in choices] for choices in rows]),
            Fraction(discount),
            starts,
        )
        for discount, starts, rows in _MODELS
    ]


def _policy(mdp: MDP, reverse: bool = False) -> Array:
    """A fixed policy that favours the later actions, or if reversed the earlier ones."""
    weights = 1 + 2 * np.arange(mdp.n_actions)
    rows = np.broadcast_to(weights[::-1] if reverse else weights, mdp.table.shape)
    return policy_from(mdp.system, mdp.available, rows)


@dataclass(frozen=True)
class _Estimator:
    """The user's function, what they say of it, and the seeds that it has not had yet."""

    fn: Callable[..., object]
    quantity: str
    risk_aversion: Scalar
    tolerance: float
    bias: float | Callable[[MDP], float]
    bounds: Bounds | Callable[[MDP], Bounds] | None
    seeds: Iterator[int]

    def bias_on(self, mdp: MDP) -> float:
        bias = self.bias(mdp) if callable(self.bias) else self.bias
        return abs(float(System.FLOAT.scalar(bias, "bias")))

    def bounds_on(self, mdp: MDP) -> Bounds | None:
        if self.bounds is None:
            return None
        bounds = self.bounds(mdp) if callable(self.bounds) else self.bounds
        pair = System.FLOAT.convert(bounds, "bounds")
        if pair.shape != (2,) or pair[0] > pair[1]:
            raise InvalidArgument(
                f"bounds is {show(bounds)}; give (lowest, highest) of one estimate."
            )
        return float(pair[0]), float(pair[1])


class _MeanTest:
    """The test of an estimator on one model and policy."""

    def __init__(self, estimator: _Estimator, mdp: MDP, policy: Array) -> None:
        self.estimator, self.mdp, quantity = estimator, mdp, estimator.quantity
        self.result = result = evaluate(without_kernels(mdp), policy, estimator.risk_aversion)
        self.arguments: Arguments = {"mdp": mdp, "policy": policy}
        self.calls, self.is_cleared, self.detectable_error = 0, False, math.inf
        self._expected, self._compared = truth_of(result, quantity), compared_entries(mdp, quantity)
        scale, bias = scale_of(result, quantity), estimator.bias_on(mdp)
        self._slack = estimator.tolerance * scale + bias
        # The value of a rare prize can be smaller than that slack, and a mean of 0 must not pass.
        own_size = np.maximum(np.abs(self._expected).max(), _LEAST_SHARE_OF_SCALE * scale)
        self._passing_slack = estimator.tolerance * np.minimum(scale, own_size) + bias
        self._widest_margin = _WIDEST_MARGIN * scale
        self._bounds = estimator.bounds_on(mdp)
        self._estimates = np.empty(0)

    def sample(self, runs: int) -> None:
        """Replace the estimates by fresh ones."""
        self._estimates = np.empty((runs, *self._expected.shape))
        for run, seed in enumerate(islice(self.estimator.seeds, runs)):
            try:
                self._estimates[run] = self._estimate(seed)
            except UnusableAnswer:
                self.arguments["seed"] = seed
                raise
        self.calls += runs

    def _estimate(self, seed: int) -> Floats:
        mdp = self.mdp
        answer = call(self.estimator.fn, self.arguments | {"seed": seed}, mdp.states, mdp.actions)
        estimate = read_answer(answer, self._expected.shape, compared=self._compared)
        if self._bounds is not None:
            low, high = self._bounds
            rounding = 1e-6 * max(abs(low), abs(high))
            entries = np.ravel(estimate if self._compared is None else estimate[self._compared])
            outside = entries[(entries < low - rounding) | (entries > high + rounding)]
            if len(outside):
                raise UnusableAnswer(
                    "bounds",
                    f"The function returned {outside[0]:g}, outside bounds=({low:g}, {high:g}).",
                )
        return estimate

    def run(self, runs: int, rate: float) -> Trial | None:
        """The trial that shows a bias, if one does; a false one has at most the chance `rate`."""
        from scipy.special import stdtrit

        rate /= self._expected.size * len(_DECIDING_STAGES)
        deciding = [runs * multiple for multiple in _DECIDING_STAGES]
        clearing = {runs * multiple: errors for multiple, errors in _SCREENS.items()}
        clearing |= {size: -stdtrit(size - 1, rate / 2) for size in deciding}
        for size, errors in clearing.items():
            self.sample(size)
            gap = np.abs(self._estimates.mean(axis=0) - self._expected) - self._passing_slack
            margin = errors * self._standard_error(size)
            agrees = bool(np.all(gap <= margin))
            self.is_cleared = agrees and bool(np.all(margin <= self._widest_margin))
            if self.is_cleared:
                break
            if size in deciding:
                if not (trial := self._trial(self._alarm_threshold(size, rate))).passed:
                    return trial
                narrowest = errors * self._standard_error(deciding[-1])
                may_clear = agrees and np.all(narrowest <= self._widest_margin)
                if not may_clear and self._trial(self._alarm_threshold(deciding[-1], rate)).passed:
                    break  # even the largest sample could not show so small a bias
        thresholds = [(errors + _POWER) * self._standard_error(n) for n, errors in clearing.items()]
        alarm = self._alarm_threshold(deciding[-1], rate)
        thresholds.append(alarm + _POWER * self._standard_error(deciding[0]))
        self.detectable_error = float(np.max(self._slack + np.max(thresholds, axis=0)))
        return None

    def _standard_error(self, size: int) -> Floats:
        return np.asarray(self._estimates.std(axis=0, ddof=1) / math.sqrt(size))

    def _span(self) -> float:
        """How far apart two estimates can lie. Letting the sample widen it only removes alarms."""
        if self._bounds is not None:
            return self._bounds[1] - self._bounds[0]
        reward = float(np.abs(self.mdp.table.reward).max())
        terms = size_of_terms(self.result, self.estimator.quantity, reward, _horizon(self.result))
        return _RANGE_FACTOR * max(float(np.ptp(self._estimates, axis=0).max()), terms)

    def _alarm_threshold(self, size: int, rate: float) -> Floats:
        """Hoeffding's and Maurer and Pontil's empirical Bernstein bound, at half the rate each."""
        span, level = self._span(), math.log(8 / rate)
        hoeffding = span * math.sqrt(math.log(4 / rate) / (2 * size))
        noise = self._standard_error(size) * math.sqrt(2 * level)
        return np.asarray(np.minimum(hoeffding, noise + 7 * span * level / (3 * (size - 1))))

    def _trial(self, noise: Floats) -> Trial:
        name, mean = self.estimator.quantity, np.asarray(self._estimates.mean(axis=0))
        return Trial(name, self.arguments, self._expected, mean, self._slack + noise)

    def for_diagnosis(self) -> Trial:
        """The estimates, with room enough for the bug that made them to match their mean."""
        return self._trial(_DIAGNOSIS_ERRORS * self._standard_error(len(self._estimates)))

    def explanation(self, rate: float) -> str:
        note = (
            f"That is the mean of {len(self._estimates):,} estimates; "
            f"{_rate(rate, self._bounds is not None)}. If a bias is meant, declare it with bias=."
        )
        if self._bounds is None:
            note += f" If rare estimates lie more than {self._span():.3g} apart, give bounds=."
        if not np.ptp(self._estimates, axis=0).any():
            note += " All the estimates are equal: does the function use its seed?"
        return note


def _horizon(result: Evaluation) -> float:
    """1/(1 − γ), or at discount 1 the longest mean episode; infinite if that has no bound."""
    formulas = result.certify.formulas.from_start
    with suppress(Undefined):
        if (horizon := formulas.criterion.horizon(formulas.chain)) >= 1:
            return horizon
    return math.inf


def _diagnosis_trials(failed: _MeanTest, tests: list[_MeanTest], runs: int) -> list[Trial]:
    """Samples on a few models under two policies, without the pair that has already failed."""
    trials = []
    for test in list(dict.fromkeys([failed, *tests]))[:_DIAGNOSIS_MODELS]:
        mdp, others = test.mdp, [] if test is failed else [test]
        if not np.array_equal(policy := _policy(mdp, reverse=True), test.arguments["policy"]):
            with suppress(Undefined, NotUnique):
                others.append(_MeanTest(test.estimator, mdp, policy))
        for other in others:
            with suppress(UnusableAnswer):
                other.sample(_DIAGNOSIS_STAGE * runs)
                trials.append(other.for_diagnosis())
    return trials
