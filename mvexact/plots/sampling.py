"""Figures of repeated runs against the truth."""

from typing import TYPE_CHECKING, Any

import numpy as np

from mvexact.arithmetic.systems import Floats
from mvexact.errors import InvalidArgument
from mvexact.model.validation import read_choice
from mvexact.plots.canvas import (
    BLUE,
    VERMILION,
    axes,
    documented,
    floats,
    legend,
    literal,
    next_colour,
    quantity_label,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

BAND = 10, 90
LEARNED = "mean_reward", "volatility", "objective"


@documented
def curves(
    times: Any,
    runs: Any,
    *,
    reference: Any = None,
    label: str = "mean of the runs",
    reference_label: str = "exact",
    ax: "Axes | None" = None,
) -> "Axes":
    """The mean of (runs, n) curves, in a band from their 10th to their 90th percentile.

    Parameters
    ----------
    times : array_like
        (n,): the positions along the bottom.
    runs : array_like
        (runs, n) or (n,): the heights.
    reference : number, optional
        The height of a dashed line.
    $label
    reference_label : str
        The dashed line's name in the legend.
    $ax

    Returns
    -------
    $axes
    """
    across, heights = _series(times, runs)
    ax = axes(ax)
    colour = next_colour(ax)
    ax.plot(across, heights.mean(axis=0), color=colour, label=literal(label))
    if len(heights) > 1:
        ax.fill_between(
            across, *np.percentile(heights, BAND, axis=0), color=colour, alpha=0.2, lw=0
        )
    if reference is not None:
        level = float(floats(reference, "reference"))
        ax.axhline(level, color="black", linestyle="--", lw=1, label=literal(reference_label))
    ax.set(xlabel=ax.get_xlabel() or "samples", ylabel=ax.get_ylabel() or "estimate")
    legend(ax)
    return ax


@documented
def learning_curve(
    learned: Any,
    quantity: str = "objective",
    *,
    label: str = "mean of the runs",
    ax: "Axes | None" = None,
) -> "Axes":
    """The exact J, ν² or η of a learner's policies over time, and that of the optimal policy.

    Parameters
    ----------
    learned : LearnedPolicy
        The result of a policy learner that was given `path=`.
    quantity : str
        "mean_reward", "volatility" or "objective".
    $label
    $ax

    Returns
    -------
    $axes
    """
    heights = learned.curve(read_choice(quantity, "quantity", LEARNED))
    is_drawn = ax is not None and "optimal policy" in ax.get_legend_handles_labels()[1]
    ax = curves(
        learned.times,
        heights,
        reference=getattr(learned.optimum, quantity),
        label=label,
        reference_label="_" * is_drawn + "optimal policy",
        ax=ax,
    )
    ax.set(xlabel="iterations", ylabel=quantity_label(quantity))
    return ax


@documented
def errors(
    samples: Any,
    measured: Any,
    *,
    predicted: Any = None,
    bound: Any = None,
    label: str = "measured",
    ax: "Axes | None" = None,
) -> "Axes":
    """Squared errors against sample sizes on log axes, with the exact prediction and a bound.

    Parameters
    ----------
    samples : array_like
        (n,): the sample sizes.
    measured : array_like
        (n,); or (runs, n), whose mean is drawn with two standard errors either way.
    predicted, bound : array_like, optional
        (n,): the exact mean square errors, and a bound on them.
    $label
    $ax

    Returns
    -------
    $axes
    """
    across, heights = _series(samples, measured)
    ax = axes(ax)
    colour, runs = next_colour(ax), len(heights)
    spread = 2 * heights.std(axis=0, ddof=1) / np.sqrt(runs) if runs > 1 else None
    mean, style = heights.mean(axis=0), "o" if predicted is not None else "o-"
    ax.errorbar(across, mean, spread, fmt=style, color=colour, ms=4, label=literal(label), zorder=3)
    named = "" if label == "measured" else f"{literal(label)}: "
    for name, line, dashes in ("exact", predicted, "-"), ("bound", bound, "--"):
        if line is not None:
            shade = colour if named else "black" if name == "exact" else VERMILION
            ax.plot(across, _series(across, line)[1][0], dashes, c=shade, lw=1, label=named + name)
    if (mean > 0).any():
        ax.set_yscale("log")
    ax.set(xscale="log", xlabel="samples", ylabel="mean square error")
    if across.max() < 20 * across.min() and len(across) <= 8:
        ax.set_xticks([], minor=True)
        ax.set_xticks(across, [f"{size:g}" for size in across])
    legend(ax)
    return ax


@documented
def audit(report: Any, *, ax: "Axes | None" = None) -> "Axes":
    """Each row of `estimators.audit`: how far the estimate is from its target, and the verdict.

    Parameters
    ----------
    $report
    $ax

    Returns
    -------
    $axes
    """
    ax, rows = axes(ax), report.rows
    for height, row in enumerate(rows):
        is_failed = row.verdict == "failed"
        colour = VERMILION if is_failed else BLUE
        if row.standard_error and row.estimate is not None and row.target is not None:
            distance = float(row.estimate - row.target) / float(row.standard_error)
            caught = float(row.detectable_error) / float(row.standard_error)
            ax.barh(height, 2 * caught, 0.5, -caught, color="0.85")
            ax.plot(distance, height, "X" if is_failed else "o", color=colour)
        elif row.verdict == "passed":
            ax.text(0, height, "  no sampling error", color="0.4", size="small", va="center")
        ax.annotate(
            row.verdict,
            (1.02, height),
            xycoords=ax.get_yaxis_transform(),
            va="center",
            color=colour if row.verdict in ("passed", "failed") else "0.4",
        )
    ax.axvline(0, color="black", lw=0.8, zorder=0)
    reach = max([11, *(1.2 * abs(np.max(line.get_xdata())) for line in ax.lines)])
    ax.set_yticks(range(len(rows)), [literal(row.name, 50) for row in rows])
    ax.set(xlim=(-reach, reach), ylim=(len(rows) - 0.5, -0.5))
    ax.set_xlabel(
        "estimate − target, in standard errors\n(grey: errors that might have gone unseen)"
    )
    return ax


def _series(across: Any, heights: Any) -> tuple[Floats, Floats]:
    x, y = floats(across, "the sample sizes"), np.atleast_2d(floats(heights))
    if x.ndim != 1 or y.shape[1:] != x.shape or not y.size:
        raise InvalidArgument(
            f"the curves have shape {y.shape} and their sample sizes {x.shape}; "
            "give (runs, n) or (n,) beside (n,)."
        )
    return x, y
