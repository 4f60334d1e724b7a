"""The trade of mean reward against volatility."""

from collections.abc import Mapping
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np

from mvexact.arithmetic.systems import Floats, show
from mvexact.core.evaluation import Evaluation
from mvexact.errors import InvalidArgument
from mvexact.plots.canvas import (
    BLUE,
    COLOURS,
    MARKERS,
    axes,
    documented,
    floats,
    legend,
    literal,
    quantity_label,
)
from mvexact.plots.states import FEW_STATES, require_single
from mvexact.solvers.control.frontiers import Frontier
from mvexact.solvers.risk import reward_distribution

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@documented
def frontier(
    front: Frontier, *, learners: Mapping[str, Any] | None = None, ax: "Axes | None" = None
) -> "Axes":
    """J against ν²: the policies that are optimal for some λ, on the boundary that policies attain.

    The boundary bulges towards more volatility between them, since a mixture of two policies also
    varies by the difference of their means. Each label is the λ at which two neighbours tie.

    Parameters
    ----------
    $front
    learners : dict, optional
        What to mark beside them, by name: evaluations of a policy or a batch, or the results of
        policy learners.
    $ax

    Returns
    -------
    $axes
    """
    if not isinstance(front, Frontier):
        raise InvalidArgument(f"front is {show(front)}; give the result of mvexact.frontier.")
    ax = axes(ax)
    points = floats([[each.volatility, each.mean_reward] for each in front.segments])
    size = 6 if len(points) <= 30 else 2
    ax.plot(*points.T, "o", color=BLUE, markersize=size, label="optimal for some λ", zorder=3)
    means, volatilities = front.boundary()
    ax.plot(volatilities, means, color=BLUE, linewidth=1, label="least ν² for each J", zorder=2)
    styles = zip(cycle(COLOURS[1:]), cycle(MARKERS[1:]))
    for (name, learner), (colour, marker) in zip((learners or {}).items(), styles, strict=False):
        result = getattr(learner, "evaluation", learner)
        ends = floats(result.volatility), floats(result.mean_reward)
        alpha = 1 if ends[0].size < 5 else 0.5
        ax.scatter(*ends, 18, colour, marker=marker, alpha=alpha, lw=0, label=literal(name))
    ax.margins(0.06)
    _label_breakpoints(ax, (points[1:] + points[:-1]) / 2, floats(front.breakpoints))
    ax.set(xlabel=quantity_label("volatility"), ylabel=quantity_label("mean_reward"))
    legend(ax)
    return ax


@documented
def rewards(result: Evaluation, *, ax: "Axes | None" = None) -> "Axes":
    """The distribution of the step reward, whose mean is J and whose variance is ν².

    Parameters
    ----------
    $result
    $ax

    Returns
    -------
    $axes
    """
    require_single(result)
    law = reward_distribution(result)
    atoms, masses = floats(law.values), floats(law.probabilities)
    mean, deviation = floats(result.mean_reward), np.sqrt(floats(result.volatility))
    ax = axes(ax)
    if len(atoms) <= FEW_STATES:
        ax.vlines(atoms, 0, masses, BLUE, linewidth=3)
    else:
        ax.hist(atoms, FEW_STATES, weights=masses, color=BLUE)
    ax.axvspan(float(mean - deviation), float(mean + deviation), fc="0.9", zorder=0, label="J ± ν")
    ax.axvline(float(mean), color="black", linestyle="--", linewidth=1, label="J")
    ax.set(xlabel="step reward", ylabel="probability", ylim=0)
    legend(ax)
    return ax


def _label_breakpoints(ax: "Axes", middles: Floats, breakpoints: Floats) -> None:
    """Above and left of the frontier no policy can lie, so the labels go there."""
    if not len(breakpoints):
        return
    (left, right), (bottom, top) = ax.get_xlim(), ax.get_ylim()
    room = middles[:, 0].min() - 0.25 * (right - left)
    ax.set_xlim(min(left, room), right)
    ax.set_xticks([tick for tick in ax.get_xticks() if max(min(left, room), 0) <= tick <= right])
    last, gap = np.inf, (top - bottom) * (0.035 if len(breakpoints) <= 10 else 0.07)
    shown = []
    for at, height in enumerate(middles[:, 1]):
        if last - height >= gap:
            last = height
            shown.append(at)
    for middle, text in zip(middles[shown], _told_apart(breakpoints[shown]), strict=True):
        ax.annotate(
            f"λ = {text}", middle, (-5, 3), textcoords="offset points", ha="right", fontsize="small"
        )


def _told_apart(numbers: Floats) -> list[str]:
    """To three digits, or as many more as it takes for no two to look alike."""
    for digits in range(3, 18):
        texts = [f"{number:.{digits}g}" for number in numbers]
        if len(set(texts)) == len(texts):
            break
    return texts
