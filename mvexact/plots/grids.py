"""A heat map of a grid's states, with a policy's arrows and the start and end states marked."""

from collections.abc import Callable
from textwrap import fill
from typing import TYPE_CHECKING, Any

import numpy as np

from mvexact.arithmetic.systems import Array, Floats, Mask
from mvexact.model.mdp import MDP
from mvexact.plots.canvas import legend_below, literal
from mvexact.plots.layouts import Grid, directions, never_entered, rewarded_on_entry

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The least side of a cell, in points, at which each thing is still legible.
_ROOM_FOR_NUMBERS, _ROOM_FOR_NAMES, _ROOM_FOR_ARROWS = 28, 7, 4


def fit_figure(figure: Any, grid: Grid, rows: int = 1, columns: int = 1) -> None:
    """Size a figure of heat maps to their grid, so that little of it is blank."""
    tall, wide = grid.shape * min(3.4 / grid.shape[0], 5.6 / grid.shape[1], 0.85)
    figure.set_size_inches(columns * (max(wide, 2.5) + 1.8), rows * (max(tall, 1.2) + 0.7) + 0.7)
    figure.set_layout_engine("compressed", h_pad=0.08, w_pad=0.08)


class HeatMap:
    """Draws the cells at once; the methods add to them.

    A cell is grey if it is no state, or is never entered and so should not set the colours' scale.
    """

    def __init__(
        self, ax: "Axes", mdp: MDP, grid: Grid, heights: Floats | None, label: str | None
    ) -> None:
        from matplotlib.ticker import MaxNLocator

        self.ax, self.mdp, self.grid = ax, mdp, grid
        (top, left), (bottom, right) = grid.cells.min(axis=0), grid.cells.max(axis=0)
        picture = np.full(grid.shape, np.nan)
        shades = np.zeros(len(grid.states)) if heights is None else heights[grid.states]
        is_unused = never_entered(mdp)[grid.states]
        shades[is_unused] = np.nan
        picture[tuple((grid.cells - (top, left)).T)] = shades
        extent = left - 0.5, right + 0.5, bottom + 0.5, top - 0.5
        image = ax.imshow(picture, "viridis", extent=extent, interpolation="nearest")
        if heights is None:
            image.set(cmap="Greys", clim=(0, 1))
        else:
            is_flat = 2 * grid.shape[0] < grid.shape[1] and "$" not in str(label)
            bar = ax.inset_axes((1.03, 0, 0.04, 1))
            ax.figure.colorbar(image, cax=bar, label=fill(str(label), 16) if is_flat else label)
        ax.set(xlabel="column", ylabel="row", facecolor="0.75")
        ax.spines[:].set_visible(True)
        for axis in ax.xaxis, ax.yaxis:
            axis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
        inches = (
            np.multiply(ax.get_position(original=True).size, ax.figure.bbox.size) / ax.figure.dpi
        )
        self.side = float(min(72 * inches / grid.shape[::-1]))
        is_light = image.to_rgba(shades)[:, :3] @ [0.3, 0.6, 0.1] > 0.5
        self.ink = np.where(is_light | is_unused, "black", "white")
        self.is_end = mdp.end_states[grid.states]
        self.is_idle = self.is_end | is_unused

    def mark_states(self) -> None:
        starts = self.mdp.initial_weights[self.grid.states] != 0
        if starts.sum() == 1:
            self._mark(starts, "start", "o", 0.8)
        is_goal = self.is_end & rewarded_on_entry(self.mdp)[self.grid.states]
        self._mark(self.is_end & ~is_goal, "end state", "s", 0.45)
        self._mark(is_goal, "end state, with a reward", "*", 0.7)
        self._mark(self.is_idle & ~self.is_end, "never entered", "x", 0.3)
        legend_below(self.ax)

    def _mark(self, chosen: Mask, name: str, marker: str, size: float) -> None:
        if chosen.any():
            style: dict[str, Any] = {"linestyle": "", "marker": marker, "fillstyle": "none"}
            self.ax.plot([], [], color="black", label=name, **style)
            for ink in "black", "white":
                row, column = self.grid.cells[chosen & (self.ink == ink)].T
                side = max(size * self.side * (0.7 if self.side >= _ROOM_FOR_NUMBERS else 1), 2)
                self.ax.plot(column, row, color=ink, markersize=side, gid=name, **style)

    def write_numbers(self, text_of: Callable[[int], str]) -> None:
        if self.side >= _ROOM_FOR_NUMBERS:
            for at, state in enumerate(self.grid.states.tolist()):
                self._write(at, text_of(state), min(self.side / 5, 9), drop=0.39)

    def draw_policy(self, policy: Floats) -> None:
        """An arrow for each action with a chance, the likeliest longest; or else its name."""
        chances = np.where(self.is_idle[:, None], 0, policy[self.grid.states])
        if self.mdp.n_actions == 1 or self.side < _ROOM_FOR_ARROWS:
            return
        if (aims := directions(self.mdp, self.grid)) is not None:
            self._draw_arrows(chances, aims)
        elif self.side >= _ROOM_FOR_NAMES:
            is_sure = np.count_nonzero(chances, axis=1) == 1
            names = [literal(action, 8) for action in self.mdp.actions]
            size = min(1.5 * self.side / max(*map(len, names), 2), 10)
            for at in np.flatnonzero(is_sure).tolist():
                self._write(at, names[chances[at].argmax()], size)

    def _draw_arrows(self, chances: Floats, aims: Array) -> None:
        at, action = np.nonzero(chances)
        is_sure = (np.count_nonzero(chances, axis=1) == 1)[at, None]
        lengths = (chances[at, action] / chances.max(axis=1)[at])[:, None]
        units = aims / np.maximum(np.hypot(*aims.T), 1)[:, None]
        reach = 0.5 if self.side >= _ROOM_FOR_NUMBERS else 0.7
        steps = units[action] * lengths * np.where(is_sure, reach, 0.58 * reach)
        tails = self.grid.cells[at] - is_sure * steps / 2
        # An action that stays has no length, and is drawn as a dot.
        style: dict[str, Any] = {"units": "xy", "angles": "xy", "scale_units": "xy", "scale": 1}
        style |= {"headwidth": 4, "headlength": 3.5, "headaxislength": 3.2, "width": 0.08 * reach}
        if len(at):
            self.ax.quiver(*tails.T[::-1], *steps.T[::-1], color=self.ink[at], **style)

    def _write(self, at: int, text: str, size: float, drop: float = 0) -> None:
        row, column = self.grid.cells[at]
        style: dict[str, Any] = {"ha": "center", "va": "center", "in_layout": False}
        self.ax.text(column, row + drop, text, color=self.ink[at], fontsize=size, **style)
