"""From whatever one call returns to its rows of the table."""

from collections.abc import Mapping
from fractions import Fraction
from numbers import Integral, Rational
from typing import Any

import numpy as np

from mvexact.arithmetic.containers import is_pandas
from mvexact.arithmetic.systems import Array, show
from mvexact.core.criteria import criterion_of
from mvexact.errors import InvalidArgument
from mvexact.estimators import Estimate, LearnedPolicy
from mvexact.plots.sampling import LEARNED
from mvexact.studies.journal import Block


def as_block(result: Any) -> Block:
    """Columns of equal length, which hold only what a journal gives back unchanged."""
    if isinstance(result, Estimate | LearnedPolicy):
        result = _against_truth(result)
    named = result if isinstance(result, Mapping) else {"result": result}
    indexes = [cells.index for cells in named.values() if is_pandas(cells)]
    if not all(index.equals(indexes[0]) for index in indexes):
        raise InvalidArgument(
            f"the function returned {show(result)}, whose Series have different indexes. "
            "Reindex them alike, since they share the table's rows."
        )
    try:
        columns = np.broadcast_arrays(*map(_column, named.values()))
        if columns and columns[0].ndim == 1 and columns[0].size:
            return {
                str(name): list(map(_plain, column))
                for name, column in zip(named, columns, strict=True)
            }
    except (TypeError, ValueError):
        pass
    raise InvalidArgument(
        f"the function returned {show(result)}; it must return a number, an estimator's result, or "
        "a dict of numbers, text and equally long lists of them."
    )


def _column(cells: Any) -> Array:
    """A masked entry is NaN, which the table shows as a gap."""
    column = np.array(cells, dtype=object, ndmin=1)
    if np.ma.isMaskedArray(cells):
        column[np.atleast_1d(np.ma.getmaskarray(cells))] = np.nan
    return column


def _plain(cell: Any) -> Any:
    if isinstance(cell, np.generic):
        cell = cell.item()
    if isinstance(cell, bool | str):
        return cell
    if isinstance(cell, Integral):
        return int(cell)
    if isinstance(cell, Rational):
        return Fraction(int(cell.numerator), int(cell.denominator))
    return float(cell)


def _against_truth(result: Estimate | LearnedPolicy) -> dict[str, Any]:
    """One row, or with a path one for each of its times."""
    if len(result.samples) != 1:
        raise InvalidArgument("a study repeats the runs itself; pass runs= to it, not in fixed.")
    when = {"samples": result.samples} if result.times is None else {"time": result.times}
    if isinstance(result, LearnedPolicy):
        names = LEARNED if criterion_of(result.mdp).has_mean_reward else ["expected_return"]
        scores = {
            name: getattr(result.evaluation, name) if result.path is None else result.curve(name)[0]
            for name in names
        }
        return when | scores | {"target": result.target}
    found = result.estimates if result.path is None else result.path[0]
    error = np.ma.filled(np.square(found - result.target), 0).reshape(len(found), -1).sum(axis=1)
    shown = {"estimate": found, "target": result.target} if found.ndim == 1 else {}
    return when | shown | {"squared_error": error}
