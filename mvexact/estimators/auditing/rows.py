"""The findings of an audit."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, fields
from typing import Any

import numpy as np

from mvexact.arithmetic.systems import Array, Scalar
from mvexact.core.criteria import criterion_of
from mvexact.errors import Diverged, Inaccurate, LimitExceeded, NotUnique, Undefined
from mvexact.model.frames import frame
from mvexact.model.mdp import MDP


@dataclass(frozen=True)
class Row:
    """One check. Its verdict is "passed", "failed" or "skipped"; numbers it lacks are None."""

    name: str
    estimate: Scalar | None
    target: Scalar | None
    standard_error: float | None
    detectable_error: float | None
    """Any error past this size, added to the estimate, would have failed the row."""
    verdict: str
    detail: str
    quantity: str = ""
    """What the numbers are, where the name does not say."""


@dataclass(frozen=True)
class Audit:
    """What `audit` found.

    Attributes
    ----------
    rows : tuple of Row
        One for each check.
    false_alarm_rate : float
        A bound on how often correct estimators fail any row.
    notes : tuple of str
        How the runs were made, and how to read their numbers.
    """

    rows: tuple[Row, ...]
    false_alarm_rate: float
    notes: tuple[str, ...]

    @property
    def passed(self) -> bool:
        """Whether no row failed."""
        return all(row.verdict != "failed" for row in self.rows)

    @property
    def columns(self) -> dict[str, Array]:
        """Each field of the rows."""
        rows = list(map(asdict, self.rows))
        return {f.name: np.array([row[f.name] for row in rows], object) for f in fields(Row)}

    def to_frame(self) -> Any:
        """The rows as a table.

        Returns
        -------
        pandas.DataFrame
            Indexed by the rows' names.
        """
        columns = self.columns
        return frame(columns, name=columns.pop("name").tolist()).infer_objects()

    def __repr__(self) -> str:
        verdicts = [row.verdict for row in self.rows]
        counts = (f"{verdicts.count(each)} {each}" for each in ("passed", "failed", "skipped"))
        return f"<Audit: {', '.join(counts)}>"


class Skipped(Exception):
    """A check does not apply, or would have no power."""


def attempt(name: str, check: Callable[[str], Row]) -> Row:
    try:
        with np.errstate(over="ignore", invalid="ignore"):  # see `require_finite`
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


def require_finite(*terms: Any) -> None:
    if not all(np.isfinite(each).all() for each in terms):
        raise Skipped("its terms leave the range of floats")


def compared(
    name: str, found: Any, exact: Any, tolerance: float, detail: str, quantity: str = ""
) -> Row:
    """The row of a check with no sampling error. It shows the largest entry, or the worst."""
    found, exact = np.ravel(found), np.ravel(exact)
    require_finite(tolerance)
    gaps = np.abs(found - exact)
    if gaps.max() <= tolerance:
        shown, verdict, tolerance = np.abs(exact).argmax(), "passed", tolerance + gaps.max()
    else:
        shown, verdict = gaps.argmax(), "failed"
    estimate, target = found.tolist()[shown], exact.tolist()[shown]
    return Row(name, estimate, target, None, float(tolerance), verdict, detail, quantity)
