"""Figures over the states: as a grid if the model has one, and otherwise along the bottom."""

from typing import TYPE_CHECKING, Any

import numpy as np

from mvexact.arithmetic.systems import Floats, as_array, show
from mvexact.core.evaluation import Evaluation
from mvexact.core.quantities import PER_STATE
from mvexact.core.tables import first_rule, usual_columns
from mvexact.errors import InvalidArgument
from mvexact.model.labelled import by_label
from mvexact.model.time_varying import TimeVaryingPolicy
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
from mvexact.plots.digits import decimal, entry_bound
from mvexact.plots.grids import HeatMap, fit_figure
from mvexact.plots.layouts import Grid, directions, grid_of, is_ordered
from mvexact.solvers.approximation import project

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FEW_STATES = 60
MOST_COLUMNS = 200


@documented
def values(
    result: Evaluation,
    quantity: str | None = None,
    *,
    features: Any = None,
    estimates: Any = None,
    samples: Any = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """A value function, with its projection on some features and estimates of it.

    A model with a `grid`, or with states labelled (row, column), is drawn as a heat map with the
    policy's arrows, unless there are features or estimates. Otherwise a line joins the states only
    if they have an order; a few others are bars, and many are dots.

    Parameters
    ----------
    $result
    quantity : str, optional
        An attribute with one entry for each state. By default that is "value", or at λ > 0
        "transformed_value", or under the average criterion "gain".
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
    quantity = main_quantity(result) if quantity is None else quantity
    truth = _per_state(result, quantity)
    is_alone, is_few = features is None and estimates is None, len(truth) <= FEW_STATES
    if is_alone and (grid := grid_of(result.mdp)):
        return _heat_map(ax, result, grid, quantity)
    ax, is_line = axes(ax), is_ordered(result.mdp)
    dots = {"linestyle": "", "marker": ".", "markersize": 6 if is_few else 2}

    def draw(heights: Floats, style: dict[str, Any], **options: Any) -> None:
        ax.plot(heights, **(style if is_line else dots), rasterized=not is_few, **options)

    if is_few and not is_line:
        ax.bar(
            np.arange(len(truth)), truth, color=BLUE, alpha=1 if is_alone else 0.4, label="exact"
        )
    else:
        draw(truth, {"marker": "o" * is_few, "markersize": 4}, color=BLUE, label="exact", zorder=3)
    exact = [truth]
    if features is not None:
        projected = floats(project(result, features, getattr(result, quantity), least_norm=True))
        draw(projected, {"linestyle": "--"}, color="black", label="projection", zorder=4)
        exact.append(projected)
    if estimates is not None:
        leading = [None] * (as_array(estimates, "estimates", drops_mask=True).ndim - 1)
        estimates = by_label(estimates, "estimates", *leading, result.mdp.states)
        rows = np.atleast_2d(floats(estimates, "estimates"))
        if rows.shape[1:] != truth.shape:
            raise InvalidArgument(
                f"estimates has shape {rows.shape}; give rows of {len(truth)} values."
            )
        for row, options in zip(rows, _estimate_styles(len(rows), samples), strict=True):
            draw(row, {"linewidth": 1}, **options)
        _keep_in_view(ax, exact, rows)
    if not is_alone:
        legend(ax, crowded=not is_few)
    return _over_states(ax, result, _label(result, quantity))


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
    result: Evaluation, quantity: str | None = None, *, ax: "Axes | None" = None
) -> "Axes":
    """Where a policy spends its time: the discounted, stationary or long-run distribution.

    Parameters
    ----------
    $result
    quantity : str, optional
        "discounted_distribution", "stationary_distribution" or "long_run_distribution"; by default
        the first, but the last under the average criterion or if nothing is ever paid.
    $ax

    Returns
    -------
    $axes
    """
    require_single(result)
    names = [name for name in result.quantities if name.endswith("_distribution")]
    if quantity is None:
        quantity = usual_columns(result)[-1]
    mass = _per_state(result, read_choice(quantity, "quantity", names))
    if grid := grid_of(result.mdp):
        return _heat_map(ax, result, grid, quantity)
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
    """The probability of each action in each state, or on a grid its arrows.

    Unavailable actions are grey. Of a time-varying policy, time 0 is shown.

    Parameters
    ----------
    $result
    $ax

    Returns
    -------
    $axes
    """
    require_single(result)
    mdp = result.mdp
    if (grid := grid_of(mdp)) and directions(mdp, grid) is not None:
        return _heat_map(ax, result, grid, None)
    ax, width = axes(ax), -(-mdp.n_states // MOST_COLUMNS)
    starts = np.arange(0, mdp.n_states, width)
    mean = np.add.reduceat(floats(first_rule(result)), starts)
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
    label = _label(result, None) + f",\nmean of {width:,} states" * (width > 1)
    ax.figure.colorbar(image, ax=ax, label=label)
    label_ticks(ax.yaxis, mdp.actions)
    return _over_states(ax, result, "action")


def require_single(result: Any) -> None:
    if (
        not isinstance(result, Evaluation)
        or getattr(result.policy, "ndim", 2) > 2
        or np.ndim(result.risk_aversion)
    ):
        raise InvalidArgument(
            f"result is {show(result)}; give the evaluation of one policy at one risk aversion."
        )


def main_quantity(result: Evaluation) -> str:
    require_single(result)
    if result.criterion == "average":
        return "gain"
    return "value" if result.risk_aversion == 0 else "transformed_value"


def _label(result: Evaluation, quantity: str | None) -> str:
    if quantity is None:
        return "probability" + " at time 0" * isinstance(result.policy, TimeVaryingPolicy)
    is_at_start = result.horizon is not None and not quantity.endswith("_distribution")
    return quantity_label(quantity) + " at time 0" * is_at_start


def _heat_map(given: "Axes | None", result: Evaluation, grid: Grid, quantity: str | None) -> "Axes":
    """With no quantity, the policy alone."""
    heights = None if quantity is None else _per_state(result, quantity)
    ax = axes(given)
    if given is None:
        fit_figure(ax.figure, grid)
    picture = HeatMap(ax, result.mdp, grid, heights, quantity and _label(result, quantity))
    picture.mark_states()
    picture.draw_policy(floats(first_rule(result)))
    if isinstance(result.policy, TimeVaryingPolicy):
        ax.set_title("the policy at time 0", fontsize="medium")
    if quantity is not None and heights is not None:

        def text_of(state: int) -> str:
            if result.mdp.end_states[state] and not quantity.endswith("_distribution"):
                return ""  # nothing is earned from there, whatever Gymnasium's table goes on to say
            entry = getattr(result, quantity)[state]
            bound = entry_bound(result, quantity, entry)
            return decimal(float(heights[state]), 3, bound) if heights[state] else "0"

        picture.write_numbers(text_of)
    return ax


def _per_state(result: Evaluation, quantity: str) -> Floats:
    require_single(result)
    names = [name for name, each in result.quantities.items() if each.axes == PER_STATE]
    names = [name for name in names if not name.endswith("_by_time")]
    heights = floats(getattr(result, read_choice(quantity, "quantity", names)), quantity)
    # The axis would magnify mere rounding into a shape.
    return np.where(abs(heights) <= result.noise_level(quantity), 0, heights)


def _over_states(ax: "Axes", result: Evaluation, label: str) -> "Axes":
    label_ticks(ax.xaxis, result.mdp.states)
    ax.set(xlabel="state", ylabel=label)
    return ax
