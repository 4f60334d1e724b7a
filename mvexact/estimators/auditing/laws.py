"""The test of independent runs against their exact mean and variance (Catoni 2012).

With ψ(x) = sign(x)·log(1 + |x| + x²/2), both exp ψ(x) and exp(−ψ(−x)) are at most 1 + x + x²/2. So
if Z has mean 0 and variance at most 1, and θ = √(2L/n), then Σ ψ(θZ) over n runs passes ±2L with
probability at most 2·exp(−L). That holds whatever the tails of Z, and for large n it is a test of
the mean at √(2L) standard errors.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mvexact.arithmetic.systems import Floats
from mvexact.estimators.auditing.rows import Row, Skipped, require_finite

FALSE_ALARM_RATE = 1e-6
MOST_SAMPLED_ROWS = 32
FEWEST_RUNS = 500
WANTED_SHARE = 0.0065
"""Runs are added until the threshold is this share of the mean, or their budget is spent."""
VISIBLE_SHARE = 0.3
"""With a threshold past this share of the mean, a check has no power."""

# Half of a row's rate goes to the statistic that it shows, and the rest is shared by the others.
_EXPONENT = math.log(4 * MOST_SAMPLED_ROWS / FALSE_ALARM_RATE)
_BISECTIONS = 22
_ROUNDING = 1e-6
"""Of a standard deviation that comes from raw second moments, as a share of their root."""
_CANCELLATION = 1e-11


class Law(NamedTuple):
    """The means and standard deviations of some statistics of one run. A row shows the first."""

    means: Floats
    spreads: Floats

    def threshold(self, runs: float) -> float:
        """About how far the mean of the runs may miss."""
        return float(self.spreads[0]) * math.sqrt(2 * _EXPONENT / runs)

    @property
    def runs_wanted(self) -> float:
        wanted = WANTED_SHARE * abs(float(self.means[0]))
        ratio = self.threshold(1) / wanted if wanted else math.inf
        return ratio * ratio


def affordable(wanted: float, most: float) -> float:
    """A budget is spent whole only where that comes near the power wanted."""
    return min(wanted, most) if wanted <= 1.5 * most else most / 4


def tested(
    name: str,
    law: Law,
    draw: Callable[[int], Floats],
    most_runs: float,
    detail: str,
    quantity: str = "",
) -> Row:
    """`draw(n)` gives the statistics of n runs, one run to a row."""
    require_finite(*law)
    runs = math.ceil(max(affordable(law.runs_wanted, most_runs), FEWEST_RUNS))
    mean, spread, threshold = float(law.means[0]), float(law.spreads[0]), law.threshold(runs)
    if not threshold < VISIBLE_SHARE * abs(mean):
        raise Skipped(
            f"no power: it would miss an error of {threshold:.2g} in a mean of {mean:.2g}"
            if mean
            else "no power: the mean is 0, which most faults would leave as it is"
        )
    found = draw(runs).reshape(runs, -1)
    scores = (found - law.means) / np.where(law.spreads > 0, law.spreads, spread)
    others = _EXPONENT + math.log(max(len(law.means) - 1, 1))
    is_right = abs(_evidence(scores[:, 0], _EXPONENT)) <= 1
    are_right = np.abs(_evidence(scores[:, 1:], others)) <= 1
    if is_right and not are_right.all():
        detail += f"; the mean shown fits, but {np.sum(~are_right)} other statistics do not"
    if is_right:
        threshold = spread * max(_room(scores[:, 0]), _room(-scores[:, 0]))
    verdict = "passed" if is_right and are_right.all() else "failed"
    estimate, error = float(found[:, 0].mean()), spread / math.sqrt(runs)
    return Row(name, estimate, mean, error, threshold, verdict, f"{runs:,} runs {detail}", quantity)


def _evidence(scores: Floats, exponent: float) -> Floats:
    """Σ ψ(θZ) as a share of 2L."""
    scaled = scores * math.sqrt(2 * exponent / len(scores))
    terms = np.sign(scaled) * np.log1p(np.abs(scaled) + scaled * scaled / 2)
    return np.asarray(terms.sum(axis=0) / (2 * exponent))


def _room(scores: Floats) -> float:
    """The least number that fails the test when it is added to all the scores."""
    low, high = 0.0, 1 + float(np.abs(scores).max())
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        low, high = (low, middle) if _evidence(scores + middle, _EXPONENT) > 1 else (middle, high)
    return high


def law_of(tests: Floats, mean: Floats, squares: Floats, unit: float, gain: float) -> Law:
    """Of `unit` times tests @ x, from E[x] and E[xxᵀ]. A reward of 1 moves x by about `gain`.

    The spreads include what rounding can add, here or in the estimator.
    """
    means, sizes = tests @ mean, np.abs(tests)
    variances = np.maximum(((tests @ squares) * tests).sum(axis=1) - means * means, 0)
    rounding = sizes @ (_ROUNDING * np.sqrt(np.abs(squares.diagonal())) + _CANCELLATION * gain)
    return Law(means * unit, (np.sqrt(variances) + rounding) * unit)
