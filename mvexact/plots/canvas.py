"""Axes, colours, text and files."""

from collections.abc import Hashable, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from mvexact.arithmetic.systems import Array, Floats, System, as_array, has_symbols
from mvexact.core.quantities import ALL_QUANTITIES
from mvexact.docstrings import documenter
from mvexact.errors import InvalidFile, Undefined, import_extra
from mvexact.io.atomic import PathLike, open_atomically, read_path

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.figure import Figure

# Okabe and Ito's colours, which stay apart under every common colour blindness.
COLOURS = "#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9"
BLUE, VERMILION = COLOURS[:2]
MARKERS = "os^Dv<"
FORMATS = ".png", ".pdf", ".svg"
PANEL_INCHES = 4.2, 3.1
_LONGEST_TEXT, _LONGEST_TICK, _LETTERS_ACROSS = 40, 14, 40
_TICKS, _NAMED_TICKS = 10, 30

documented = documenter(
    ax="""
        ax : matplotlib.axes.Axes, optional
            Where to draw; by default a new pyplot figure.""",
    axes="""
        matplotlib.axes.Axes
            Those drawn on.""",
    path="""
        path : str or Path
            The figure's file, ending in .png, .pdf or .svg.""",
    front="""
        front : Frontier
            The result of `mvexact.frontier`.""",
    report="""
        report : Audit
            The result of `estimators.audit`.""",
    label="""
        label : str
            The curve's name in the legend.""",
)


def axes(ax: "Axes | None") -> "Axes":
    """The given axes, or those of a new pyplot figure."""
    if ax is None:
        ax = import_extra("matplotlib.pyplot", "plot").subplots(layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def panels(rows: int, columns: int, title: str = "", scale: float = 1) -> tuple["Figure", Array]:
    """A figure that needs no display, and its grid of axes.

    Parameters
    ----------
    rows, columns : int
        The shape of the grid.
    title : str
        Shown above all the panels.
    scale : float
        Multiplies each panel's size of 4.2 by 3.1 inches.

    Returns
    -------
    figure : matplotlib.figure.Figure
    axes : ndarray
        (rows, columns).
    """
    size = scale * PANEL_INCHES[0] * columns, scale * PANEL_INCHES[1] * rows + 0.3 * bool(title)
    figure = import_extra("matplotlib.figure", "plot").Figure(size, layout="constrained")
    if title:
        figure.suptitle(title, parse_math=False)
    return figure, figure.subplots(rows, columns, squeeze=False)


@documented
def check_path(path: PathLike) -> None:
    """Raise now what `save` would raise about this name, before any long work.

    Parameters
    ----------
    $path
    """
    import_extra("matplotlib", "plot")
    file = read_path(path)
    if file.suffix.lower() not in FORMATS:
        raise InvalidFile(f"{file}: a figure's name must end in {', '.join(FORMATS)}.")
    if not file.parent.is_dir():
        raise InvalidFile(f"cannot write {file}: its folder does not exist. Make it first.")


@documented
def save(figure: "Figure", path: PathLike) -> None:
    """Write a figure, which appears whole or not at all.

    Parameters
    ----------
    figure : matplotlib.figure.Figure
        What to write.
    $path
    """
    check_path(read_path(path, "save(figure, path)"))
    with open_atomically(path) as file:
        figure.savefig(file, format=read_path(path).suffix[1:].lower(), dpi=150)


def floats(values: Any, name: str = "the values") -> Floats:
    """Numbers of any system as floats. NaN and masked entries leave a gap."""
    array = as_array(values, name, drops_mask=True)
    if np.ma.is_masked(values):
        return np.where(values.mask, np.nan, floats(values.filled(0), name))
    if array.dtype != object:
        return array.astype(float)
    if has_symbols(array):
        raise Undefined("a figure needs numbers. Substitute them for the symbols.")
    try:
        return array.astype(float)
    except (OverflowError, TypeError, ValueError):
        return System.FLOAT.convert(array, name)


def literal(text: Any, longest: int = _LONGEST_TEXT) -> str:
    """A user's text, cut short, which Matplotlib will not read as a formula."""
    shown = "".join(letter if letter.isprintable() else " " for letter in str(text))
    return (shown if len(shown) <= longest else shown[: longest - 1] + "…").replace("$", r"\$")


def quantity_label(quantity: str) -> str:
    """Such as "mean reward J"."""
    symbol = ALL_QUANTITIES[quantity].symbol.replace("^λ", r"$^\lambda$")
    return f"{quantity.replace('_', ' ')} {symbol}"


def label_ticks(axis: "Axis", labels: Sequence[Hashable]) -> None:
    """Show labels at whole positions, as many as fit."""
    from matplotlib.ticker import MaxNLocator

    longest = max(len(literal(label, _LONGEST_TICK)) for label in (*labels[:100], labels[-1]))
    is_across = axis.axis_name == "x"  # type: ignore[attr-defined]
    if len(labels) <= _NAMED_TICKS and not all(isinstance(label, Real) for label in labels):
        ticks = list(range(len(labels)))  # a name cannot be guessed from its neighbours
    else:
        fitting = _TICKS if longest <= 2 else 2 * _TICKS if longest > 5 else 30 // longest - 1
        locator = MaxNLocator(fitting, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1)
        spread = locator.tick_values(0, max(len(labels) - 1, 1))
        ticks = [int(tick) for tick in spread if 0 <= tick < len(labels)]
    style: dict[str, Any] = {"fontsize": "x-small"} if len(ticks) > 1.5 * _TICKS else {}
    if is_across and len(ticks) * (longest + 1) > _LETTERS_ACROSS:
        style |= {"rotation": 90} if style else {"rotation": 45, "ha": "right"}
    axis.set_ticks(ticks, [literal(labels[tick], _LONGEST_TICK) for tick in ticks], **style)


def legend(ax: "Axes", crowded: bool = False) -> None:
    """Finding the emptiest corner takes too long among very many points."""
    if ax.get_legend_handles_labels()[0]:
        ax.legend(fontsize="small", loc="upper right" if crowded else "best", framealpha=0.85)


def legend_below(ax: "Axes") -> None:
    """Under the axis's label, for a picture that has no empty corner."""
    from matplotlib.transforms import offset_copy

    if ax.get_legend_handles_labels()[0]:
        figure: Any = ax.figure
        under = offset_copy(ax.transAxes, figure, y=-30, units="points")
        options: dict[str, Any] = {"ncols": 3, "frameon": False, "fontsize": "small"}
        ax.legend(loc="upper center", bbox_to_anchor=(0.5, 0), bbox_transform=under, **options)


def share_legend(figure: "Figure") -> None:
    """One legend under all the panels, where it hides nothing."""
    entries: dict[str, Any] = {}
    for ax in figure.axes:
        handles, labels = ax.get_legend_handles_labels()
        entries.update(zip(labels, handles, strict=True))
        if (own := ax.get_legend()) is not None:
            own.remove()
    options: dict[str, Any] = {"loc": "outside lower center", "ncols": 4, "frameon": False}
    if entries:
        figure.legend(entries.values(), entries.keys(), **options)


def next_colour(ax: "Axes") -> str:
    """The first colour that no line on these axes has."""
    used = [line.get_color() for line in ax.lines]
    return COLOURS[int(np.argmin([used.count(colour) for colour in COLOURS]))]
