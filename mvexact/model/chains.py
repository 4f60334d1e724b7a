"""From a Markov chain's square matrix to the arrays of a model with one action."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from mvexact.arithmetic.systems import is_pandas
from mvexact.errors import InvalidModel
from mvexact.model.labelled import by_label, is_dict
from mvexact.model.layouts import array_or_sparse, is_scipy_sparse
from mvexact.model.validation import masked_entries, read_labels

CHAIN_DISCOUNT = 0.9


def chain_arrays(
    matrix: Any, rewards: Any, states: Sequence[Hashable] | None
) -> tuple[Any, Any, Sequence[Hashable]]:
    """The transitions, rewards and states."""
    if states is None:
        states = _named_states(matrix)
    if is_dict(matrix) and states is not None:
        states = read_labels(states, len(matrix), "states")
        matrix = by_label(matrix, "matrix", states, states, fill=0)
    array = array_or_sparse(matrix, "matrix")
    size = array.shape[0] if array.ndim else 0
    if array.ndim != 2 or not size or (array.shape[1] != size and not is_pandas(matrix)):
        raise InvalidModel(
            f"matrix has shape {array.shape}; it must be square, with a row for each state. "
            "For a model with actions, call MDP itself."
        )
    states = read_labels(states, size, "states")
    masked_entries(matrix, "matrix")
    masked_entries(rewards, "rewards")
    if not is_scipy_sparse(array):
        array = array_or_sparse(by_label(matrix, "matrix", states, states, fill=0), "matrix")
        array = array[:, None]
    if rewards is None:
        return array, np.zeros(size, dtype=int), states
    paid = array_or_sparse(by_label(rewards, "rewards", states, states), "rewards")
    if paid.shape not in ((size,), (size, size)):
        raise InvalidModel(
            f"rewards has shape {paid.shape}; give {(size,)}, for each state that is left, or "
            f"{(size, size)}, for each step."
        )
    return array, paid if paid.ndim == 1 or is_scipy_sparse(paid) else paid[:, None], states


def _named_states(matrix: Any) -> list[Hashable] | None:
    """A dict's keys; a DataFrame's index, or its columns if the index only numbers the rows."""
    if is_dict(matrix):
        return list(matrix)
    if not is_pandas(matrix):
        return None
    rows, columns = list(matrix.axes[0]), list(matrix.axes[-1])
    is_numbered = rows == list(range(len(columns))) and set(rows).isdisjoint(columns)
    return columns if is_numbered else rows
