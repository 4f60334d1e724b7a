"""The transition table that CRAAM and MDPs.jl exchange: one outcome to a row."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from mvexact.arithmetic.systems import Mask, System, show
from mvexact.errors import InvalidFile
from mvexact.io.cells import is_number, label_cells, read_label
from mvexact.io.columns import STANDARD_HEADER, ColumnChoice, name_header
from mvexact.io.csv_table import CsvTable, Header, csv_text
from mvexact.io.plain import require_summable, to_readable
from mvexact.io.steps import label_fault, read_flags, read_ids, read_rows, read_steps
from mvexact.model.mdp import MDP
from mvexact.model.table import OutcomeTable, mask_of
from mvexact.model.validation import list_labels, position_of


class TransitionTable(NamedTuple):
    """What a file says."""

    outcomes: OutcomeTable
    states: list[Any]
    actions: list[Any]
    exact: bool
    ignored_columns: list[str]
    has_rewards: bool = True


def read_model_csv(
    header: Header,
    choice: ColumnChoice,
    outcome: Hashable | None,
    exact: bool | None,
    as_written: bool,
) -> TransitionTable:
    """By default the numbers are exact if one of them is a fraction."""
    columns = choice.positions(header.names, name_header(header))
    numeric = [columns[role] for role in ("probability", "reward") if role in columns]
    table = read_rows(header, columns)
    exact = table.has_fractions(numeric) if exact is None else exact
    probability, *paid = table.numbers(numeric, exact)
    ignored = choice.unread(header.names, table.other_columns(columns.values()), columns)
    rows = _chosen_rows(table, columns.get("outcome"), outcome, as_written)
    flags = read_flags(table, columns.get("terminated"))
    steps = read_steps(table, columns, flags, as_written, rows)
    states, actions, state, action, successor, ended = steps
    if exact:
        require_summable(probability[rows], state * len(actions) + action)
    reward = paid[0][rows] if paid else np.zeros_like(state)
    outcomes = OutcomeTable.from_rows(
        (len(states), len(actions)), state, action, probability[rows], successor, reward, ended
    )
    return TransitionTable(outcomes, states, actions, exact, ignored, bool(paid))


def _chosen_rows(
    table: CsvTable, column: int | None, outcome: Hashable | None, as_written: bool
) -> Mask | slice:
    """The rows of one of the models that an idoutcome column stacks."""
    if column is None:
        if outcome is not None:
            raise InvalidFile(f"outcome is {show(outcome)}, but there is no idoutcome column.")
        return slice(None)
    models, model = read_ids(table, column, as_written)
    if outcome is None and len(models) > 1:
        raise InvalidFile(
            f"the idoutcome column stacks {len(models)} models, {list_labels(models)}. "
            "Choose one with outcome=."
        )
    return np.asarray(model == (0 if outcome is None else position_of(outcome, models, "outcome")))


def model_csv(mdp: MDP) -> str:
    """The text of a model's transition table."""
    # A state that was given no action comes back so, if some row leads to it.
    is_implied = mdp.actionless & mask_of(mdp.given_table.next_state, mdp.n_states)
    table = mdp.table.select(~is_implied[mdp.table.origins])
    if table.terminated.any():
        raise InvalidFile(
            f"{mdp.name_pair(table.pairs[table.terminated.argmax()])} can end the episode, which a "
            "transition table cannot say. Save the model as .json."
        )
    states, actions = (label_cells(labels, ".json") for labels in (mdp.states, mdp.actions))
    for label in mdp.states + mdp.actions:
        if isinstance(label, str) and is_number(label) and str(read_label(label)) != label:
            raise InvalidFile(
                f"the label {show(label)} would come back as {show(read_label(label))}. "
                "Rename it, or save as .json."
            )
    for cells in states, actions:
        if fault := label_fault({cell: read_label(cell) for cell in cells}):
            raise InvalidFile(f"a label is {show(fault[0])}, {fault[1]}, or save as .json.")
    probability = to_readable(table.probability)
    if mdp.system is System.EXACT:
        # Even a deterministic model needs a fraction, or it would come back in floats.
        probability = ["1/1" if text == "1" else text for text in probability]
    state, action = np.divmod(table.pairs, mdp.n_actions)
    ids = states[state], actions[action], states[table.next_state]
    return csv_text(STANDARD_HEADER, zip(*ids, probability, to_readable(table.reward), strict=True))
