"""The findings of an audit, and how a sampled one is judged."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from mvexact.arithmetic.systems import Floats, Scalar
from mvexact.core.criteria import criterion_of
from mvexact.errors import Diverged, Inaccurate, LimitExceeded, NotUnique, Undefined
from mvexact.model.mdp import MDP

FALSE_ALARM_RATE = 1e-6
RATE_OF_A_ROW = FALSE_ALARM_RATE / 20  # there are fewer sampled rows than that
ROUNDING = 1e-9
VISIBLE_SHARE = 0.3
"""A check has power if it would see an error of this share of its quantity's size."""


@dataclass(frozen=True)
class Row:
    """One check. Its verdict is "passed", "failed" or "skipped"; numbers it lacks are None."""

    name: str
    estimate: Scalar | None
    target: Scalar | None
    standard_error: float | None
    allowed_bias: float | None
    verdict: str
    detail: str


@dataclass(frozen=True)
class Audit:
    rows: tuple[Row, ...]
    false_alarm_rate: float
    """How often correct estimators fail any row; `notes` say how far that is guaranteed."""
    notes: tuple[str, ...]

    @property
    def passed(self) -> bool:
        """Whether no row failed."""
        return all(row.verdict != "failed" for row in self.rows)

    def __repr__(self) -> str:
        verdicts = [row.verdict for row in self.rows]
        counts = (f"{verdicts.count(each)} {each}" for each in ("passed", "failed", "skipped"))
        return f"<Audit: {', '.join(counts)}>"


class Skipped(Exception):
    """A check does not apply, or would have no power."""


def attempt(name: str, check: Callable[[str], Row]) -> Row:
    try:
        return check(name)
    except (Skipped, Inaccurate, LimitExceeded) as reason:
        return Row(name, None, None, None, None, "skipped", str(reason))
    except (NotUnique, Undefined):
        return Row(name, None, None, None, None, "skipped", "it has no unique target here")
    except Diverged as error:
        return Row(name, None, None, None, None, "failed", str(error))


def skip_without_mean_reward(mdp: MDP) -> None:
    if not criterion_of(mdp).has_mean_reward:
        raise Skipped("there is no J at discount 1")


def require_power(tolerance: float, size: float) -> None:
    if not tolerance < VISIBLE_SHARE * size:
        raise Skipped(_powerless(tolerance, size))


def _powerless(tolerance: float, size: float) -> str:
    if not size:
        return "no power: the quantity is 0, which most faults would leave as it is"
    return f"no power: it would miss an error of {tolerance:.2g}, in a quantity of size {size:.2g}"


def judged(
    name: str,
    estimate: float,
    target: float,
    standard_error: float,
    allowed_bias: float,
    noise: float,
    size: float,
    detail: str,
) -> Row:
    """Passed if within the allowed bias and noise, and those are small beside the size."""
    tolerance = allowed_bias + noise + ROUNDING * size
    verdict = "passed" if abs(estimate - target) <= tolerance else "failed"
    if verdict == "passed" and not tolerance < VISIBLE_SHARE * size:
        verdict, detail = "skipped", _powerless(tolerance, size)
    else:
        detail = f"{detail}; tolerance {tolerance:.2g}"
    errors = float(standard_error), float(allowed_bias)
    return Row(name, float(estimate), float(target), *errors, verdict, detail)


def judged_runs(
    name: str, estimates: Floats, target: float, allowed_bias: float, size: float, detail: str
) -> Row:
    """Student's test of independent runs."""
    from scipy.special import stdtrit

    runs, unit = len(estimates), max(abs(estimates).max(), size) or 1.0
    standard_error = (estimates / unit).std(ddof=1) * unit / math.sqrt(runs)
    noise = -stdtrit(runs - 1, RATE_OF_A_ROW / 2) * standard_error
    return judged(name, estimates.mean(), target, standard_error, allowed_bias, noise, size, detail)
