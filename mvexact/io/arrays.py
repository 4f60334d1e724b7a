"""The array layouts of QuantEcon and the MDP toolbox."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from mvexact.arithmetic.systems import as_array, show
from mvexact.errors import InvalidModel
from mvexact.model.layouts import is_scipy_sparse
from mvexact.model.mdp import MDP
from mvexact.model.table import require_size
from mvexact.model.validation import reported_as


def from_quantecon(
    ddp: Any, initial: Any = None, *, start: Hashable | None = None, exact: bool | None = None
) -> MDP:
    """The model of a `DiscreteDP`, in either of its forms.

    An action is unavailable if its reward is −inf, or its state-action pair is not listed.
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
    pairs = ddp.s_indices.astype(np.int64) * actions + ddp.a_indices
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

    `transitions` is (A, S, S), or a list of A matrices that may be sparse. `rewards` is (S,),
    (S, A), or laid out as the transitions.

    >>> stay, swap = [[1, 0], [0, 1]], [[0, 1], [1, 0]]
    >>> from_mdptoolbox([stay, swap], [0, 1], 0.9).outcomes[0][1][0].next_state
    1
    """
    with reported_as(InvalidModel):
        transitions = _state_first(transitions, "transitions")
        if is_scipy_sparse(rewards):
            rewards = rewards.toarray()
        elif _holds_matrices(rewards):
            rewards = _state_first(rewards, "rewards")
    return MDP(transitions, rewards, discount, initial, start=start, exact=exact)


def _holds_matrices(value: Any) -> bool:
    is_list = isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0
    if not is_list or is_scipy_sparse(value) or not len(value):
        return False
    return is_scipy_sparse(value[0]) or as_array(value[0], "the first matrix").ndim == 2


def _state_first(matrices: Any, name: str) -> Any:
    """(S, A, S), or sparse (S·A, S), from one square matrix for each action."""
    if not _holds_matrices(matrices) or isinstance(matrices, np.matrix):
        raise InvalidModel(f"{name} is {show(matrices)}; give one square matrix for each action.")
    listed = [m if is_scipy_sparse(m) else as_array(m, name) for m in matrices]
    states = listed[0].shape[-1]
    for action, matrix in enumerate(listed):
        if matrix.shape != (states, states):
            raise InvalidModel(
                f"{name}[{action}] has shape {matrix.shape}; it must be {(states, states)}. "
                "For (states, actions, states) call MDP itself."
            )
    if not any(map(is_scipy_sparse, listed)):
        return np.stack(listed, axis=1)
    from scipy.sparse import csr_array, vstack

    order = np.arange(len(listed) * states).reshape(-1, states).T.ravel()
    return vstack(list(map(csr_array, listed)), format="csr")[order]
