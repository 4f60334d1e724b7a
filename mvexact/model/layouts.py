"""From the arrays that users hold to an outcome table, numbers untouched."""

import sys
from typing import Any

import numpy as np

from mvexact.arithmetic.containers import as_objects, narrow_type
from mvexact.arithmetic.systems import (
    Array,
    Mask,
    System,
    as_array,
    first_index,
    masked_entries,
    show,
)
from mvexact.errors import InvalidModel
from mvexact.model.table import OutcomeTable, offsets_from, require_size


def is_scipy_sparse(value: Any) -> bool:
    sparse = None if type(value) is np.ndarray else sys.modules.get("scipy.sparse")
    return sparse is not None and bool(sparse.issparse(value))


def array_or_sparse(values: Any, name: str) -> Any:
    return values if is_scipy_sparse(values) else as_array(values, name, drops_mask=True)


def entry_sample(values: Any) -> Array:
    """An array with the same kinds of number as this array or sparse matrix."""
    return np.zeros(1, values.dtype) if is_scipy_sparse(values) else np.asarray(values)


def model_shape(transitions: Any) -> tuple[int, int]:
    """(S, A), from (S, A, S) or sparse (S·A, S) transitions."""
    shape = transitions.shape
    if not is_scipy_sparse(transitions):
        if len(shape) != 3 or 0 in shape or shape[0] != shape[2]:
            raise InvalidModel(
                f"transitions has shape {shape}; it must be (states, actions, states). "
                "For (actions, states, states) use from_mdptoolbox, and for a chain MDP.from_chain."
            )
        return shape[0], shape[1]
    if len(shape) != 2 or 0 in shape or shape[0] % shape[1]:
        raise InvalidModel(
            f"sparse transitions has shape {shape}; it must be (states * actions, states), "
            "with state s and action a in row s * actions + a."
        )
    require_size((shape[1], shape[0] // shape[1]), transitions.nnz)
    return shape[1], shape[0] // shape[1]


def table_from_arrays(
    transitions: Any, rewards: Any, allowed: Mask, system: System
) -> OutcomeTable:
    """The outcomes of the `allowed` states and actions."""
    shape = allowed.shape[0], allowed.shape[1]
    if is_scipy_sparse(rewards) and repeats_an_entry(rewards):
        table = _paired_entries(shape, transitions, rewards)
    else:
        offsets, probability, next_state = _rows(transitions, system)
        reward = _outcome_rewards(rewards, allowed, offsets[1:] - offsets[:-1], next_state, system)
        ended = np.zeros(len(reward), dtype=bool)
        table = OutcomeTable(shape, offsets, probability, next_state, reward, ended)
    return table if allowed.all() else table.select(allowed.ravel().repeat(table.counts))


def repeats_an_entry(matrix: Any) -> bool:
    """Whether a sparse matrix lists some row and column twice. SciPy would add the two."""
    if getattr(matrix, "has_canonical_format", True):
        return False
    return bool(matrix.tocoo().tocsr().nnz < matrix.nnz)


def _paired_entries(shape: tuple[int, int], transitions: Any, rewards: Any) -> OutcomeTable:
    """One outcome for each entry of two sparse matrices that list the same places in order."""
    paid = rewards.tocoo()
    moves = transitions.tocoo() if is_scipy_sparse(transitions) else None
    if moves is None or moves.shape != paid.shape or not np.array_equal(moves.coords, paid.coords):
        raise InvalidModel(
            "sparse rewards lists an entry twice, and transitions does not list the same entries "
            "in the same order. Make them agree, for one outcome each, or use MDP.from_outcomes."
        )
    state, action = np.divmod(moves.row, shape[1])
    ended = np.zeros(moves.nnz, dtype=bool)
    return OutcomeTable.from_rows(shape, state, action, moves.data, moves.col, paid.data, ended)


def _rows(transitions: Any, system: System) -> tuple[Array, Array, Array]:
    """The offsets, probabilities and next states of the outcomes."""
    if is_scipy_sparse(transitions):
        rows = transitions.tocsr()
        next_state = rows.indices[: rows.nnz].astype(np.int32)
        return rows.indptr.astype(np.int64), rows.data[: rows.nnz], next_state
    is_objects = transitions.dtype == object
    possible = (system.convert(transitions, "transitions") if is_objects else transitions) != 0
    next_state = np.broadcast_to(np.arange(len(possible), dtype=np.int32), possible.shape)[possible]
    return offsets_from(possible.sum(axis=2).ravel()), transitions[possible], next_state


def read_available(available: Any, shape: tuple[int, int]) -> Mask:
    if available is None:
        return np.ones(shape, dtype=bool)
    mask = as_array(available, "available")
    if mask.shape != shape or not np.isin(mask, (0, 1)).all():
        raise InvalidModel(
            f"available is {show(available)}, of shape {mask.shape}; "
            f"it must hold True or False in shape {shape}."
        )
    return mask.astype(bool)


def read_termination(termination: Any, allowed: Mask) -> Array | None:
    """One probability for each state and action, flat; 0 for an unavailable action."""
    if termination is None:
        return None
    ends = as_array(termination, "termination", drops_mask=True)
    if ends.shape not in (allowed.shape, (allowed.size,), (allowed.size, 1)):
        raise InvalidModel(
            f"termination has shape {ends.shape}; it must hold a probability for each state and "
            f"action, in shape {allowed.shape} or ({allowed.size},)."
        )
    masked_entries(termination, "termination", allowed.reshape(ends.shape))
    ends = ends.astype(np.int8 if ends.dtype == bool else ends.dtype).ravel()
    ends[~allowed.ravel()] = 0
    return ends


def with_termination(
    table: OutcomeTable, ends: Array, rewards: Any, allowed: Mask, system: System
) -> OutcomeTable:
    """Each row that may end gets a last outcome, which names its own state as the next."""
    may_end = system.convert(ends.reshape(allowed.shape), "termination").ravel() != 0
    pairs, counts = np.flatnonzero(may_end), may_end.astype(np.int64)
    state = pairs // table.shape[1]
    reward = np.zeros(len(pairs), table.reward.dtype)
    if not is_scipy_sparse(rewards) and rewards.ndim < 3:
        reward = _outcome_rewards(rewards, allowed, counts, state, system)
    going, ending = table.probability, ends[pairs]
    kind = np.result_type(going, ending)
    if narrow_type([going, ending]) not in (None, kind.type):
        going, ending, kind = as_objects(going), as_objects(ending), np.dtype(object)
    kept = going.astype(kind, copy=False), *table.columns[1:]
    added: tuple[Any, ...] = ending, state, reward, True
    columns = (
        np.insert(column, table.offsets[pairs + 1], entries)
        for column, entries in zip(kept, added, strict=True)
    )
    return OutcomeTable(table.shape, offsets_from(table.counts + counts), *columns)


def _outcome_rewards(
    rewards: Any, allowed: Mask, counts: Array, next_state: Array, system: System
) -> Array:
    states, actions = allowed.shape
    if is_scipy_sparse(rewards) and rewards.shape == (states * actions, states):
        pairs = np.repeat(np.arange(len(counts)), counts)
        return np.asarray(rewards.tocsr()[pairs, next_state]).ravel()
    shapes = [(states,), (states, actions), (states, actions, states)]
    if is_scipy_sparse(rewards) or rewards.shape not in shapes:
        raise InvalidModel(
            f"rewards has shape {rewards.shape}; it must be {shapes[0]}, {shapes[1]} or "
            f"{shapes[2]}, or sparse and shaped as the sparse transitions."
        )
    may_be_unpaid = rewards.ndim == 1 and (is_idle := ~allowed.any(axis=1)).any()
    if may_be_unpaid and (unpaid := is_idle & (system.convert(rewards, "rewards") != 0)).any():
        raise InvalidModel(
            f"rewards[{unpaid.argmax()}] is {show(rewards[unpaid.argmax()])}, but that state has "
            "no action, so it would never be paid. Pay it on the way in, as (S, A, S) rewards."
        )
    if rewards.ndim > 1 and not allowed.all():
        rewards = rewards.copy()
        rewards[~allowed] = 0
    if rewards.dtype.kind == "f" and np.count_nonzero(ruled_out := rewards == -np.inf):
        raise InvalidModel(
            f"rewards{list(first_index(ruled_out))} is -inf. "
            "To rule an action out, pass available=, or use from_quantecon."
        )
    converted = system.convert(rewards, "rewards")
    if rewards.dtype.kind != "f" and not narrow_type(rewards):  # floats keep their precision
        rewards = converted
    if rewards.ndim == 3:
        return np.asarray(
            rewards.reshape(-1, states)[np.repeat(np.arange(len(counts)), counts), next_state]
        )
    return np.asarray((rewards.repeat(actions) if rewards.ndim == 1 else rewards).repeat(counts))
