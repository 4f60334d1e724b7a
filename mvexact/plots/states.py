"""Figures with the states along the bottom."""

from typing import TYPE_CHECKING, Any

import numpy as np

from mvexact.arithmetic.systems import Floats, as_array, show
from mvexact.core.evaluation import Evaluation
from mvexact.core.quantities import PER_STATE, QUANTITIES
from mvexact.errors import InvalidArgument
from mvexact.model.labelled import by_label
from mvexact.model.validation import read_choice
from mvexact.plots.canvas import (
    BLUE,
    VERMILION,
    axes,
    documented,
    floats,
    label_ticks,
    legend,
    quantity_label,
)
from mvexact.solvers.approximation import project

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FEW_STATES = 60
MOST_COLUMNS = 200


@documented
def values(
    result: Evaluation,
    quantity: str = "transformed_value",
    *,
    features: Any = None,
    estimates: Any = None,
    samples: Any = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """A value function, with its projection on some features and estimates of it.

    Parameters
    ----------
    $result
    quantity : str
        An attribute with one entry for each state, such as "value".
    $features
    estimates : array_like, optional
        (S,) or (n, S): estimates of the quantity.
    samples : array_like, optional
        (n,): the sample size behind each estimate. They are then shaded from light to dark.
    $ax

    Returns
    -------
    $axes
    """
    truth = _per_state(result, quantity)
    ax = axes(ax)
    is_few = len(truth) <= FEW_STATES
    # Among many states neighbours need not be alike, and lines would fill the page.
    dots = {"linestyle": "", "marker": ".", "markersize": 2, "rasterized": True}

    def draw(heights: Floats, style: dict[str, Any], **options: Any) -> None:
        ax.plot(heights, **(style if is_few else dots), **options)

    draw(truth, {"marker": "o", "markersize": 4}, color=BLUE, label="exact", zorder=3)
    if features is not None:
        projected = floats(project(result, features, getattr(result, quantity), least_norm=True))
        draw(projected, {"linestyle": "--"}, color="black", label="projection", zorder=4)
    if estimates is not None:
        leading = [None] * (as_array(estimates, "estimates").ndim - 1)
        estimates = by_label(estimates, "estimates", *leading, result.mdp.states)
        rows = np.atleast_2d(floats(estimates, "estimates"))
        if rows.shape[1:] != truth.shape:
            raise InvalidArgument(
                f"estimates has shape {rows.shape}; give rows of {len(truth)} values."
            )
        for row, options in zip(rows, _estimate_styles(len(rows), samples), strict=True):
            draw(row, {"linewidth": 1}, **options)
        _keep_in_view(ax, [line.get_ydata() for line in ax.lines[: -len(rows)]], rows)
    if len(ax.lines) > 1:
        legend(ax, crowded=not is_few)
    return _over_states(ax, result, quantity_label(quantity))


def _estimate_styles(count: int, samples: Any) -> list[dict[str, Any]]:
    if samples is None:
        faint = {"color": VERMILION, "alpha": max(count**-0.5, 0.1)}
        return [faint | {"label": "estimate" + "s" * (count > 1)}] + [faint] * (count - 1)
    from matplotlib import colormaps

    sizes = floats(samples, "samples")
    if sizes.shape != (count,):
        raise InvalidArgument(f"samples is {show(samples)}; give one for each of {count} rows.")
    shades = colormaps["Oranges"](np.linspace(0.3, 0.9, count))
    return [
        {"color": shade, "label": f"{size:,.0f} samples" if index in (0, count - 1) else None}
        for index, (size, shade) in enumerate(zip(sizes, shades, strict=True))
    ]


def _keep_in_view(ax: "Axes", exact: Any, estimates: Floats) -> None:
    """A wild estimate leaves the frame, so that it cannot flatten the exact curves."""
    low, high = np.min(exact), np.max(exact)
    if high > low and np.nanmax(abs(estimates - (low + high) / 2), initial=0) > 1.5 * (high - low):
        ax.set_ylim(low - (high - low) / 2, high + (high - low) / 2)


@documented
def distribution(
    result: Evaluation, quantity: str = "discounted_distribution", *, ax: "Axes | None" = None
) -> "Axes":
    """Where a policy spends its time: the discounted, stationary or long-run distribution.

    Parameters
    ----------
    $result
    quantity : str
        "discounted_distribution", "stationary_distribution" or "long_run_distribution".
    $ax

    Returns
    -------
    $axes
    """
    names = [name for name in QUANTITIES if name.endswith("_distribution")]
    mass = _per_state(result, read_choice(quantity, "quantity", names))
    ax, label = axes(ax), quantity_label(quantity)
    if len(mass) <= FEW_STATES:
        ax.bar(np.arange(len(mass)), mass, color=BLUE)
    else:
        width = -(-len(mass) // MOST_COLUMNS)
        starts = np.arange(0, len(mass), width)
        edges = np.append(starts, len(mass)) - 0.5
        ax.stairs(np.add.reduceat(mass, starts), edges, fill=True, color=BLUE, lw=0.8, ec=BLUE)
        label += f"\nsummed over {width:,} states" * (width > 1)
    return _over_states(ax, result, label)


@documented
def policy(result: Evaluation, *, ax: "Axes | None" = None) -> "Axes":
    """The probability of each action in each state. Unavailable actions are grey.

    Parameters
    ----------
    $result
    $ax

    Returns
    -------
    $axes
    """
    require_single(result)
    mdp, ax = result.mdp, axes(ax)
    width = -(-mdp.n_states // MOST_COLUMNS)
    starts = np.arange(0, mdp.n_states, width)
    mean = np.add.reduceat(floats(result.policy), starts)
    mean /= mean.sum(axis=1, keepdims=True)
    image = ax.imshow(
        np.where(np.logical_or.reduceat(mdp.available, starts), mean, np.nan).T,
        cmap="Blues",
        vmin=0,
        vmax=1,
        aspect="auto",
        interpolation="nearest",
        origin="lower",
        extent=(-0.5, len(starts) * width - 0.5, -0.5, mdp.n_actions - 0.5),
    )
    ax.set_facecolor("0.75")
    label = "probability" + f",\nmean of {width:,} states" * (width > 1)
    ax.figure.colorbar(image, ax=ax, label=label)
    label_ticks(ax.yaxis, mdp.actions)
    return _over_states(ax, result, "action")


def require_single(result: Any) -> None:
    if (
        not isinstance(result, Evaluation)
        or result.policy.ndim > 2
        or np.ndim(result.risk_aversion)
    ):
        raise InvalidArgument(
            f"result is {show(result)}; give the evaluation of one policy at one risk aversion."
        )


def _per_state(result: Evaluation, quantity: str) -> Floats:
    require_single(result)
    names = [name for name, each in QUANTITIES.items() if each.axes == PER_STATE]
    heights = floats(getattr(result, read_choice(quantity, "quantity", names)), quantity)
    # The axis would magnify mere rounding into a shape.
    return np.where(abs(heights) <= result.noise_level(quantity), 0, heights)


def _over_states(ax: "Axes", result: Evaluation, label: str) -> "Axes":
    label_ticks(ax.xaxis, result.mdp.states)
    ax.set(xlabel="state", ylabel=label)
    return ax
