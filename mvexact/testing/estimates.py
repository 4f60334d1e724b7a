"""`check_estimator`: is a random estimate centred on the truth?

Each model is sampled in up to three stages, each on fresh seeds. The first two only clear models
cheaply. An alarm needs the last, so its threshold alone bounds the false-alarm rate.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from itertools import count, islice
from random import Random
from typing import Any

import numpy as np

from mvexact.arithmetic.systems import Array, Floats, System, show
from mvexact.core.evaluation import evaluate
from mvexact.core.quantities import PER_ACTION, QUANTITIES
from mvexact.errors import InvalidArgument, NotUnique, Undefined
from mvexact.model.mdp import MDP
from mvexact.model.table import Outcome
from mvexact.model.validation import read_choice, read_count, read_positive, read_risk_aversion
from mvexact.testing.blueprints import REWARD_KINDS, Kind, normalised
from mvexact.testing.calls import Misbehaved, call, read_answer, require_function
from mvexact.testing.search import draw_round
from mvexact.testing.slips import evaluation_slips
from mvexact.testing.sources import Scope, scale_of, truth_of
from mvexact.testing.strategies import policy_from
from mvexact.testing.trials import (
    DEFAULT_TOLERANCE,
    Trial,
    diagnose,
    no_answer,
    read_tolerance,
    wrong_answer,
)

_SCREENS = ((1, 1.5), (3, 2.0))
"""An early stage's size in `runs`, and the standard errors within which it clears a model."""
_LAST_STAGE = 20
_POWER = 2.6
"""Standard errors past every threshold at which all three stages notice, 98 times in 100."""
_WITNESS = 4.5

# Discount, initial weights, and for each state and action (weight, next state, reward, terminated).
# Each model makes some slips large beside the noise, and none needs a horizon past 50 steps.
_MODELS: list[tuple[str, list[int], Any]] = [
    ("4/5", [1], [[[(1, 0, 2, 0), (1, 0, 5, 0)]]]),
    ("3/4", [1], [[[(2, 0, 4, 0), (1, 0, 3, 1)]]]),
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
    """What a passed `check_estimator` could have seen.

    On each of the `models`, an error of the mean above its entry of `detectable_errors` would have
    been caught about 98 times in 100. `guaranteed` says whether the false-alarm rate is a theorem,
    as it is with `bounds`, or rests on a normal approximation.
    """

    models: tuple[MDP, ...]
    detectable_errors: Floats
    false_alarm_rate: float
    guaranteed: bool
    calls: int

    @property
    def detectable_error(self) -> float:
        """The smallest error that would have been seen on any one of the models."""
        return float(self.detectable_errors.min())

    def __repr__(self) -> str:
        return (
            f"<passed on {len(self.models)} models in {self.calls:,} calls; could have seen errors "
            f"from {self.detectable_error:.2g} to {self.detectable_errors.max():.2g}, by model; "
            f"{_rate(self.false_alarm_rate, self.guaranteed)}>"
        )


def check_estimator(
    fn: Callable[..., Any],
    quantity: str = "mean_reward",
    *,
    risk_aversion: Any = 0,
    models: Any = None,
    rewards: str = "random",
    termination: bool = True,
    unavailable_actions: bool = True,
    bias: Any = 0,
    bounds: Any = None,
    false_alarm_rate: float = 1e-6,
    tolerance: float = DEFAULT_TOLERANCE,
    runs: int = 100,
    seed: int = 0,
) -> EstimatorReport:
    """Raise `Mismatch` if the mean of `fn(mdp, policy, seed)` over seeds is not the quantity.

    `bias` is the largest absolute bias that is meant, as from truncation. `bounds` is (lowest,
    highest) of a single estimate, and makes the false-alarm rate guaranteed. Either may be a
    function of the model. A model gets `runs` calls, and up to 23 times more if it looks wrong.
    The other options are `check_evaluation`'s.
    """
    __tracebackhide__ = True
    require_function(fn)
    quantity = read_choice(quantity, "quantity", list(QUANTITIES))
    penalty, tolerance = read_risk_aversion(risk_aversion, System.FLOAT), read_tolerance(tolerance)
    runs, rate = read_count(runs, "runs", 20), read_positive(false_alarm_rate, "false_alarm_rate")
    if rate >= 1:
        raise InvalidArgument(f"false_alarm_rate is {show(rate)}; it must be below 1.")
    random = Random(read_count(seed, "seed", 0))
    scope = Scope(rewards, termination, unavailable_actions)
    given = _usual_models(scope, quantity) if models is None else scope.read(models)
    listed = given if isinstance(given, list) else list(dict.fromkeys(draw_round(given, random)))
    seeds, subjects = count(random.randrange(2**30)), []
    obstacle = "the strategy gave no example."
    for mdp in sorted(listed, key=lambda mdp: len(mdp.table.reward)):
        try:
            subjects.append(_Subject(fn, mdp, quantity, risk_aversion, tolerance, bias, bounds))
        except (Undefined, NotUnique) as error:
            if given is listed:
                raise
            obstacle = str(error)
    if not subjects:
        raise InvalidArgument(f"nothing could be compared, as the truth does not exist: {obstacle}")

    detectable = []
    for subject in subjects:
        try:
            trial, smallest = subject.test(seeds, runs, rate / len(subjects))
        except Misbehaved as fault:
            raise no_answer(subject.arguments | {"seed": subject.seed}, fault) from fault.__cause__
        if not trial.passed:
            witnesses = [subject.witness(subject.estimates)]
            for other in islice((each for each in subjects if each is not subject), 4):
                with suppress(Misbehaved):
                    witnesses.append(other.witness(other.sample(seeds, 3 * runs)))
            cause = diagnose(witnesses[0], witnesses[1:], evaluation_slips(quantity, penalty))
            note = (
                f"That is the mean of {len(subject.estimates):,} estimates; "
                f"{_rate(rate, bounds is not None)}. If a bias is meant, declare it with bias=."
            )
            if not np.ptp(subject.estimates, axis=0).any():
                note += " All the estimates are equal: does the function use its seed?"
            raise wrong_answer(trial, cause, note)
        detectable.append(smallest)
    tested = tuple(subject.arguments["mdp"] for subject in subjects)
    calls = sum(subject.calls for subject in subjects)
    return EstimatorReport(tested, np.array(detectable), rate, bounds is not None, calls)


def _rate(rate: float, guaranteed: bool) -> str:
    return f"false-alarm rate {rate:g} ({'guaranteed' if guaranteed else 'approximate'})"


def _usual_models(scope: Scope, quantity: str) -> list[MDP]:
    kind = Kind(read_choice(scope.rewards, "rewards", REWARD_KINDS))
    terminates = scope.termination and quantity != "stationary_distribution"

    def outcomes(row: Any, other: Any) -> list[Outcome]:
        listed = row if row or scope.unavailable_actions else other
        return [Outcome(p, s, reward, bool(ends) and terminates) for p, s, reward, ends in listed]

    return [
        kind.model(
            normalised([[outcomes(row, choices[0]) for row in choices] for choices in rows]),
            Fraction(discount),
            starts,
        )
        for discount, starts, rows in _MODELS
    ]


class _Subject:
    """The estimator on one model, under a fixed policy that favours the later actions."""

    def __init__(
        self,
        fn: Callable[..., Any],
        mdp: MDP,
        quantity: str,
        risk_aversion: Any,
        tolerance: float,
        bias: Any,
        bounds: Any,
    ) -> None:
        weights = np.broadcast_to(1 + 2 * np.arange(mdp.n_actions), mdp.table.shape)
        result = evaluate(mdp, policy_from(mdp, weights), risk_aversion)
        self._fn, self._quantity, self._expected = fn, quantity, truth_of(result, quantity)
        self._compared = mdp.available if QUANTITIES[quantity].axes == PER_ACTION else None
        self._slack = tolerance * scale_of(result, quantity)
        self._slack += abs(System.FLOAT.scalar(bias(mdp) if callable(bias) else bias, "bias"))
        self._bounds = _read_bounds(bounds(mdp) if callable(bounds) else bounds, bounds is not None)
        self.arguments: dict[str, Any] = {"mdp": mdp, "policy": result.policy}
        self.calls = self.seed = 0

    def sample(self, seeds: Iterator[int], runs: int) -> Floats:
        estimates = np.empty((runs, *self._expected.shape))
        for run, self.seed in enumerate(islice(seeds, runs)):
            answer = call(self._fn, self.arguments | {"seed": self.seed})
            estimates[run] = read_answer(answer, self._expected.shape, compared=self._compared)
            self._require_within_bounds(estimates[run])
        self.calls += runs
        return estimates

    def _require_within_bounds(self, estimate: Array) -> None:
        if self._bounds is None:
            return
        low, high = self._bounds
        rounding = 1e-6 * max(abs(low), abs(high))
        entries = np.ravel(estimate if self._compared is None else estimate[self._compared])
        outside = entries[(entries < low - rounding) | (entries > high + rounding)]
        if len(outside):
            raise Misbehaved(
                "bounds",
                f"The function returned {outside[0]:g}, outside bounds=({low:g}, {high:g}).",
            )

    def test(self, seeds: Iterator[int], runs: int, rate: float) -> tuple[Trial, float]:
        """The last stage that was needed, and the smallest error that would have been seen."""
        screens = {runs * multiple: errors for multiple, errors in _SCREENS}
        sizes = [*screens, runs * _LAST_STAGE]

        def threshold(size: int, spread: Floats) -> Floats:
            if size in screens:
                return screens[size] * spread / math.sqrt(size)
            return self._alarm_threshold(spread, size, rate / self._expected.size)

        for size in sizes:
            self.estimates = self.sample(seeds, size)
            spread = self.estimates.std(axis=0, ddof=1)
            trial = self._trial(self.estimates, threshold(size, spread))
            if trial.passed:
                break
        seen = max(np.max(threshold(n, spread) + _POWER * spread / math.sqrt(n)) for n in sizes)
        return trial, float(self._slack + seen)

    def _alarm_threshold(self, spread: Floats, size: int, rate: float) -> Floats:
        if self._bounds is None:
            from scipy.special import stdtrit

            return np.asarray(-stdtrit(size - 1, rate / 2) * spread / math.sqrt(size))
        # Hoeffding's and Maurer and Pontil's empirical Bernstein bound, at half the rate each.
        width = self._bounds[1] - self._bounds[0]
        hoeffding = width * math.sqrt(math.log(4 / rate) / (2 * size))
        level = math.log(8 / rate)
        bernstein = spread * math.sqrt(2 * level / size) + 7 * width * level / (3 * (size - 1))
        return np.asarray(np.minimum(hoeffding, bernstein))

    def _trial(self, estimates: Floats, noise: Floats) -> Trial:
        mean = np.asarray(estimates.mean(axis=0))
        return Trial(self._quantity, self.arguments, self._expected, mean, self._slack + noise)

    def witness(self, estimates: Floats) -> Trial:
        """The estimates, with room enough for the slip that made them to match."""
        return self._trial(estimates, _WITNESS * estimates.std(axis=0) / math.sqrt(len(estimates)))


def _read_bounds(bounds: Any, is_given: bool) -> tuple[float, float] | None:
    if not is_given:
        return None
    pair = System.FLOAT.convert(bounds, "bounds")
    if pair.shape != (2,) or pair[0] > pair[1]:
        raise InvalidArgument(f"bounds is {show(bounds)}; give (lowest, highest) of one estimate.")
    return float(pair[0]), float(pair[1])
