"""The array layouts of QuantEcon and the MDP toolbox."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from mvexact.arithmetic.containers import is_pandas
from mvexact.arithmetic.systems import as_array, masked_entries, show
from mvexact.errors import InvalidModel
from mvexact.model.docstrings import documented
from mvexact.model.labelled import by_label, holds_pandas, is_dict
from mvexact.model.layouts import array_or_sparse, is_scipy_sparse, repeats_an_entry
from mvexact.model.mdp import MDP
from mvexact.model.table import require_size
from mvexact.model.validation import reported_as


@documented
def from_quantecon(
    ddp: Any, initial: Any = None, *, start: Hashable | None = None, exact: bool | None = None
) -> MDP:
    """The model of a `DiscreteDP`, in either of its forms.

    Parameters
    ----------
    ddp : quantecon.markov.DiscreteDP
        An action is unavailable if its reward is −inf, or its state-action pair is not listed.
    $start
    $exact

    Returns
    -------
    MDP
        With `ddp.beta` as its discount, and a uniform start unless one is given.
    """
    if not all(hasattr(ddp, name) for name in ("R", "Q", "beta", "s_indices", "a_indices")):
        raise InvalidModel(f"ddp is {show(ddp)}; give a quantecon.markov.DiscreteDP.")
    transitions, rewards = (ddp.Q, ddp.R) if ddp.s_indices is None else _from_pairs(ddp)
    available = rewards != -np.inf
    return MDP(
        transitions, rewards, ddp.beta, initial, start=start, available=available, exact=exact
    )


def _from_pairs(ddp: Any) -> tuple[Any, Any]:
    states, actions = shape = ddp.Q.shape[1], int(ddp.a_indices.max()) + 1
    require_size(shape, 0)
    pairs = ddp.s_indices.astype(np.int64) * actions + ddp.a_indices.astype(np.int64)
    listed = np.bincount(pairs)
    if listed.max() > 1:
        state, action = divmod(int(listed.argmax()), actions)
        raise InvalidModel(f"state {state}, action {action} is listed twice; list each pair once.")
    rewards = np.full(states * actions, -np.inf, dtype=np.result_type(ddp.R, float))
    rewards[pairs] = ddp.R
    if is_scipy_sparse(ddp.Q):
        from scipy.sparse import coo_array

        entries = ddp.Q.tocoo()
        where = pairs[entries.row], entries.col
        return coo_array((entries.data, where), (states * actions, states)), rewards.reshape(shape)
    transitions = np.zeros((states * actions, states), dtype=ddp.Q.dtype)
    transitions[pairs] = ddp.Q
    return transitions.reshape(*shape, states), rewards.reshape(shape)


@documented
def from_mdptoolbox(
    transitions: Any,
    rewards: Any,
    discount: Any,
    initial: Any = None,
    *,
    start: Hashable | None = None,
    exact: bool | None = None,
) -> MDP:
    """From the toolbox's layout, which puts the action first.

    Parameters
    ----------
    transitions : array_like, list or dict
        (A, S, S), or A matrices that may be sparse. A dict has the keys 0 to A − 1. DataFrames
        go by label, and the index of the first names the states.
    rewards : array_like, list or dict
        (S,), (S, A), or laid out as the transitions.
    $discount
    $start
    $exact

    Returns
    -------
    MDP
        With a uniform start unless one is given.

    Examples
    --------
    >>> stay, swap = [[1, 0], [0, 1]], [[0, 1], [1, 0]]
    >>> from_mdptoolbox([stay, swap], [0, 1], 0.9).outcomes[0][1][0].next_state
    1
    """
    with reported_as(InvalidModel):
        transitions, rewards = _listed(transitions, "transitions"), _listed(rewards, "rewards")
        states = _named_states(transitions)
        transitions = _state_first(transitions, "transitions", states)
        if _holds_matrices(rewards):
            rewards = _state_first(rewards, "rewards", states)
        elif is_scipy_sparse(rewards):
            if repeats_an_entry(rewards):
                raise InvalidModel("rewards lists a state and action twice; list each pair once.")
            rewards = rewards.toarray()
    return MDP(transitions, rewards, discount, initial, start=start, states=states, exact=exact)


def _named_states(matrices: Any) -> list[Hashable] | None:
    """The index of the first DataFrame among these, unless it only numbers the states."""
    frames = filter(is_pandas, matrices if _holds_matrices(matrices) else [])
    index = next((list(frame.index) for frame in frames), [])
    return None if set(index) == set(range(len(index))) else index


def _listed(value: Any, name: str) -> Any:
    """A dict of matrices as a list, and a `numpy.matrix`, whose rows are matrices, as an array."""
    if is_dict(value):
        if set(value) != set(range(len(value))):
            raise InvalidModel(f"{name} has the keys {show(list(value))}; number actions from 0.")
        return [value[action] for action in range(len(value))]
    return np.asarray(value) if isinstance(value, np.matrix) else value


def _holds_matrices(value: Any) -> bool:
    is_list = isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0
    if not is_list or is_scipy_sparse(value) or is_pandas(value) or not len(value):
        return False
    return (
        is_scipy_sparse(value[0])
        or as_array(value[0], "the first matrix", drops_mask=True).ndim == 2
    )


def _state_first(matrices: Any, name: str, labels: list[Hashable] | None) -> Any:
    """(S, A, S), or sparse (S·A, S), from one square matrix for each action."""
    if not _holds_matrices(matrices):
        raise InvalidModel(f"{name} is {show(matrices)}; give one square matrix for each action.")
    listed = [array_or_sparse(matrix, name) for matrix in matrices]
    states = listed[0].shape[-1]
    for action, matrix in enumerate(listed):
        if matrix.shape != (states, states):
            raise InvalidModel(
                f"{name}[{action}] has shape {matrix.shape}; it must be {(states, states)}. "
                "For (states, actions, states) call MDP itself."
            )
    masked_entries(matrices, name)
    order = labels or range(states)
    listed = [
        by_label(given, name, order, order) if holds_pandas(given, 1) else matrix
        for given, matrix in zip(matrices, listed, strict=True)
    ]
    if not any(map(is_scipy_sparse, listed)):
        return as_array(listed, name).swapaxes(0, 1)
    from scipy.sparse import coo_array, vstack

    stacked = vstack(list(map(coo_array, listed)), format="coo")  # which keeps repeated entries
    action, state = np.divmod(stacked.row, states)
    return coo_array((stacked.data, (state * len(listed) + action, stacked.col)), stacked.shape)
