"""The empirical model of a log of steps."""

import os
from collections.abc import Hashable, Mapping
from fractions import Fraction
from typing import Any

import numpy as np

from mvexact.arithmetic.systems import Array, Mask, System, has_symbols, show
from mvexact.errors import InvalidFile, InvalidModel
from mvexact.io.atomic import read_path
from mvexact.io.columns import LOG, ColumnChoice, Columns, name_header
from mvexact.io.log_columns import distinct_entries, log_from_columns
from mvexact.io.reading import blamed_on, read_text
from mvexact.io.steps import (
    Log,
    Steps,
    logged_endings,
    read_flags,
    read_rows,
    read_steps,
)
from mvexact.model.building import choose_system
from mvexact.model.mdp import MDP
from mvexact.model.table import OutcomeTable, mask_of, require_size, sorted_codes
from mvexact.model.validation import (
    list_labels,
    read_choice,
    read_flag,
    reported_as,
)


def read_log(
    table: Any,
    discount: Any,
    initial: Any,
    start: Hashable | None,
    exact: bool | None,
    columns: Columns | None,
    unexplored: str,
    as_written: bool,
) -> tuple[MDP, list[str]]:
    """What `MDP.from_samples` gives, and the names of the columns that were not read."""
    read_choice(unexplored, "unexplored", ("error", "absorbing", "drop"))
    exact = None if exact is None else read_flag(exact, "exact")
    is_file = isinstance(table, str | os.PathLike)
    with blamed_on(read_path(table)) if is_file else reported_as(InvalidModel):
        if not is_file and isinstance(columns, Mapping):  # a DataFrame may number its columns
            columns = {role: str(x) if isinstance(x, int) else x for role, x in columns.items()}
        choice = ColumnChoice(columns, LOG)
        if is_file:
            text = read_text(read_path(table), "a log from a CSV file, or from a DataFrame")
            log = _from_csv(text, choice, exact, read_flag(as_written, "as_written"))
        else:
            log = log_from_columns(table, choice)
        if has_symbols(discount, initial):
            exact = exact is not False
        is_exact = choose_system([log.reward], [], exact) is not System.FLOAT
        steps, reward = _explored(log, unexplored)
        if initial is None and start is None:
            is_left = mask_of(steps.state, len(steps.states))
            share: Any = Fraction(1, int(is_left.sum())) if is_exact else 1 / is_left.sum()
            initial = is_left * share
        mdp = MDP.from_outcomes(
            _counted(steps, reward, is_exact),
            discount,
            initial,
            start=start,
            states=steps.states,
            actions=steps.actions,
            exact=is_exact,
        )
    return mdp, log.ignored_columns


def _from_csv(text: str, choice: ColumnChoice, exact: bool | None, as_written: bool) -> Log:
    if (header := choice.header_in(text)) is None:
        raise InvalidFile(
            f"no header was found, and the file begins with {show(text.lstrip()[:200])}. Make "
            "state,action,reward,next_state its first line, or name its columns with columns=."
        )
    columns = choice.positions(header.names, name_header(header))
    table = read_rows(header, columns)
    reward = np.zeros(len(table), dtype=int)
    if "reward" in columns:
        paid = [columns["reward"]]
        (reward,) = table.numbers(paid, table.has_fractions(paid) if exact is None else exact)
    ignored = choice.unread(header.names, table.other_columns(columns.values()), columns)
    ended = logged_endings(header.names, columns, lambda role: read_flags(table, columns.get(role)))
    return Log(read_steps(table, columns, ended, as_written), reward, ignored)


def _explored(log: Log, unexplored: str) -> tuple[Steps, Array]:
    """The steps and rewards to count, given what to do about states that are never left."""
    steps = log.steps
    is_open = np.zeros(len(steps.states), dtype=bool)
    is_open[steps.successor[~steps.terminated]] = True
    is_open[steps.state] = False
    if not is_open.any() or unexplored == "absorbing":
        return steps, log.reward
    if unexplored == "error":
        raise InvalidModel(
            f"the log reaches {list_labels(steps.states, is_open)} without terminating, and never "
            "leaves, so what follows there is unknown. If episodes end there, mark those steps as "
            "terminated. Otherwise pass unexplored='drop' to leave them out, or "
            "unexplored='absorbing' to stay there and pay 0, which may make it the best "
            "place to be."
        )
    kept = steps.terminated | _can_go_on(steps)[steps.successor]
    if not kept.any():
        raise InvalidModel("every step leads to a state that is never left. Log more steps.")
    state, action, successor, ended = (column[kept] for column in steps[2:])
    used, codes = sorted_codes(np.concatenate([state, successor, [-1]]) + 1)
    tried, action = sorted_codes(action)
    states = [steps.states[at - 1] for at in used[1:].tolist()]
    actions = [steps.actions[at] for at in tried.tolist()]
    state, successor = codes[:-1].reshape(2, -1) - 1
    return Steps(states, actions, state, action, successor, ended), log.reward[kept]


def _can_go_on(steps: Steps) -> Mask:
    """The states from which the log's steps lead to a cycle or to termination."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components, dijkstra

    size, goes_on = len(steps.states), ~steps.terminated
    edges = steps.successor[goes_on].astype(np.int32), steps.state[goes_on].astype(np.int32)
    backwards = csr_array((np.ones(len(edges[0])), edges), (size, size))
    components = connected_components(backwards, connection="strong")[1]
    is_safe = (np.bincount(components)[components] > 1) | (backwards.diagonal() > 0)
    is_safe[steps.state[steps.terminated]] = True
    if not is_safe.any():
        return np.asarray(is_safe)
    return np.asarray(np.isfinite(dijkstra(backwards, indices=is_safe.nonzero()[0], min_only=True)))


def _counted(steps: Steps, reward: Array, is_exact: bool) -> OutcomeTable:
    """One outcome for each distinct row. Rewards are never averaged."""
    shape = len(steps.states), len(steps.actions)
    require_size(shape, len(reward))
    pair = steps.state * shape[1] + steps.action
    move = sorted_codes((pair * (shape[0] + 1) + steps.successor + 1) * 2 + steps.terminated)[1]
    paid = distinct_entries(reward)[1]
    outcome = sorted_codes(move * (paid.max() + 1) + paid)[1]
    counts = np.bincount(outcome)
    row = np.empty(len(counts), dtype=int)
    row[outcome] = np.arange(len(outcome))
    tries = np.bincount(pair)[pair[row]]
    if is_exact:
        shares = np.fromiter(map(Fraction, counts.tolist(), tries.tolist()), object, len(row))
    else:
        shares = counts / tries
    state, action, successor, ended = (column[row] for column in steps[2:])
    return OutcomeTable.from_rows(shape, state, action, shares, successor, reward[row], ended)
