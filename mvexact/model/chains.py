"""From a Markov chain's square matrix to the arrays or outcomes of a model with one action."""

from collections.abc import Hashable, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from mvexact.arithmetic.containers import is_pandas
from mvexact.arithmetic.systems import Array, masked_entries, show
from mvexact.errors import InvalidModel
from mvexact.model.labelled import by_label, is_dict, positions_among
from mvexact.model.layouts import array_or_sparse, is_scipy_sparse
from mvexact.model.table import OutcomeTable, offsets_from
from mvexact.model.validation import read_labels

CHAIN_DISCOUNT = 0.9

Labels = Sequence[Hashable]


def chain_arrays(matrix: Any, rewards: Any, states: Labels | None) -> tuple[Any, Any, Labels]:
    """The transitions, rewards and states."""
    array = array_or_sparse(matrix, "matrix")
    size = array.shape[0] if array.ndim else 0
    if array.ndim != 2 or not size or (array.shape[1] != size and not is_pandas(matrix)):
        raise InvalidModel(
            f"matrix has shape {array.shape}; it must be square, with a row for each state. "
            "For a model with actions, call MDP itself."
        )
    if states is None and is_pandas(matrix):
        states = _named_states(list(matrix.index), list(matrix.columns))
    states = read_labels(states, size, "states")
    masked_entries(matrix, "matrix")
    if not is_scipy_sparse(array):
        array = array_or_sparse(by_label(matrix, "matrix", states, states, fill=0), "matrix")
        array = array[:, None]
    paid = _read_rewards(rewards, states)
    return array, paid if paid.ndim == 1 or is_scipy_sparse(paid) else paid[:, None], states


def chain_outcomes(
    matrix: Mapping[Any, Any], rewards: Any, states: Labels | None
) -> tuple[OutcomeTable, Labels]:
    """The outcomes and the states of a dict of dicts, which may be large and sparse."""
    states = read_labels(list(matrix) if states is None else states, len(matrix), "states")
    rows, paid = by_label(matrix, "matrix", states), _read_rewards(rewards, states)
    if not all(map(is_dict, rows)):
        raise InvalidModel(f"matrix is {show(matrix)}; give each state a dict of its successors.")
    if rewards is not None:  # an end state would drop its reward, so it must fail the row's sum
        rows = [row or {label: 0} for label, row in zip(states, rows, strict=True)]
    counts = np.fromiter(map(len, rows), int, len(rows))
    state = np.arange(len(rows)).repeat(counts)
    successor = _require_rows(list(chain.from_iterable(rows)), states)
    probability = np.fromiter(chain.from_iterable(row.values() for row in rows), object)
    paid = paid.tocsr() if is_scipy_sparse(paid) else paid
    reward = np.asarray(paid[(state, successor)[: paid.ndim]]).ravel()
    columns = probability, successor, reward, np.zeros(len(state), dtype=bool)
    return OutcomeTable((len(rows), 1), offsets_from(counts), *columns), states


def _read_rewards(rewards: Any, states: Labels) -> Any:
    size = len(states)
    if rewards is None:
        return np.zeros(size, dtype=int)
    masked_entries(rewards, "rewards")
    paid = array_or_sparse(by_label(rewards, "rewards", states, states), "rewards")
    if paid.shape not in ((size,), (size, size)):
        raise InvalidModel(
            f"rewards has shape {paid.shape}; give {(size,)}, for each state that is left, or "
            f"{(size, size)}, for each step."
        )
    return paid


def _named_states(rows: list[Hashable], columns: list[Hashable]) -> list[Hashable]:
    """A DataFrame's index, or its columns if the index only numbers the rows."""
    is_found = positions_among(columns, rows) >= 0
    if not is_found.any() and rows == list(range(len(columns))):
        return columns
    if is_found.any() or columns != list(range(len(rows))):
        _require_rows(columns, rows)
    return rows


def _require_rows(successors: list[Hashable], states: Labels) -> Array:
    positions = positions_among(successors, states)
    if (positions < 0).any():
        raise InvalidModel(
            f"matrix leads to {show(successors[positions.argmin()])}, which has no row. Add one, "
            "with a 1 on the diagonal if it is never left; or make a column of labels the index."
        )
    return positions
