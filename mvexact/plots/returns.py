"""The law of the return."""

from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np

from mvexact.arithmetic.systems import Floats
from mvexact.core.evaluation import Evaluation
from mvexact.io.atomic import PathLike
from mvexact.plots.canvas import (
    BLUE,
    COLOURS,
    axes,
    documented,
    floats,
    legend_below,
    panels,
    save,
    share_legend,
)
from mvexact.plots.digits import stated_discount
from mvexact.plots.states import FEW_STATES
from mvexact.solvers.arguments import read_single
from mvexact.solvers.risk import Interval
from mvexact.solvers.risk.arguments import Levels
from mvexact.solvers.risk.returns import ReturnLaw, law_to_show

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_BARS, _MOST_STEPS = 80, 4000
_HIDDEN_TAIL = 1e-5
"""A long tail of so little mass would squeeze the rest of the law into one bar."""


@documented
def return_distribution(
    result: Evaluation,
    level: Any = 0.05,
    *,
    width: float | None = None,
    horizon: int | None = None,
    cumulative: bool = False,
    ax: "Axes | None" = None,
) -> "Axes":
    """The law of the return, with its mean, and its quantile and CVaR at each level.

    Parameters
    ----------
    $result
    level : number or list of numbers
        α in (0, 1]: the share of the mass, counted from the worst.
    width : float, optional
        As for `risk.return_distribution`. By default the law is listed if that is quick, and else
        a width is chosen. The axis names it. If no useful width is quick, one must be given.
    horizon : int, optional
        The number of steps that the return sums; by default the result's own horizon, or all.
    cumulative : bool
        Whether to draw Pr(G ≤ y).
    $ax

    Returns
    -------
    $axes
    """
    levels = Levels(level, read_single(result).system)
    legend_below(ax := _draw(law_to_show(result, width, horizon), levels, cumulative, ax))
    return ax


def save_law(law: ReturnLaw, levels: Levels, path: PathLike) -> None:
    """The figure of `mvexact risk --plot`."""
    timeline = law.timeline
    title = f"γ = {stated_discount(timeline.result.mdp)}"
    if timeline.horizon is not None:
        title += f",   horizon {timeline.horizon:,}"
    figure, (row,) = panels(1, 2, title, scale=1.2)
    _draw(law, levels, False, row[0])
    _draw(law, levels, True, row[1])
    share_legend(figure)
    save(figure, path)


def _draw(law: ReturnLaw, levels: Levels, cumulative: bool, ax: "Axes | None") -> "Axes":
    found = law.distribution()
    values, masses = floats(found.values), floats(found.probabilities)
    ax = axes(ax)
    marks = [float(values @ masses)]
    ax.axvline(marks[0], color="black", linestyle="--", linewidth=1, label="mean")
    for level, colour in zip(levels.each, cycle(COLOURS[1:])):
        for name, measure, style in ("quantile", law.quantile, "-"), ("CVaR", law.cvar, ":"):
            marks.append(_middle(measure(level)))
            label = f"{name} at {float(level.value):g}"
            ax.axvline(marks[-1], color=colour, linestyle=style, linewidth=1.3, label=label)
    below, shown = np.cumsum(masses), np.ones(len(values), dtype=bool)
    if len(values) > FEW_STATES:
        shown = (below > _HIDDEN_TAIL) | (values >= min(marks))
        shown &= (below - masses < 1 - _HIDDEN_TAIL) | (values <= max(marks))
    if cumulative:
        _draw_steps(ax, values[shown], below[shown], (below - masses)[shown][0])
    else:
        _draw_masses(ax, values[shown], masses[shown], found.width)
    accuracy = f", to within {found.width / 2:.2g}" if law.width else ""
    ax.set(xlabel=f"return G{accuracy}", ylim=0)
    return ax


def _middle(measure: Any) -> float:
    is_interval = isinstance(measure, Interval)
    return float((measure.lower + measure.upper) / 2 if is_interval else floats(measure))


def _draw_steps(ax: "Axes", values: Floats, below: Floats, before: float) -> None:
    # Of steps too close to tell apart, the last stands for all.
    columns = np.searchsorted(np.linspace(values[0], values[-1], _MOST_STEPS), values)
    kept = np.diff(columns, append=_MOST_STEPS + 1) > 0
    ax.step([values[0], *values[kept]], [before, *below[kept]], where="post", color=BLUE, zorder=3)
    ax.set_ylabel("probability of at most this")


def _draw_masses(ax: "Axes", values: Floats, masses: Floats, width: float) -> None:
    """Atoms that can be told apart get a line each. Bars would hold unequal numbers of them."""
    span, gap = values[-1] - values[0], np.diff(values).min(initial=np.inf)
    if gap >= width and (len(values) <= FEW_STATES or span <= 5 * _MOST_BARS * gap):
        thickness = 3 if len(values) <= FEW_STATES else 1
        ax.vlines(values, 0, masses, BLUE, linewidth=thickness, zorder=3)
        ax.set_ylabel("probability")
        return
    bars = int(np.clip(2 * span / width if width else np.inf, 1, _MOST_BARS))
    heights, edges = np.histogram(values, bars, weights=masses)
    ax.stairs(heights, edges, fill=True, color=BLUE, alpha=0.5, zorder=1)
    ax.set_ylabel("probability in each bar")
