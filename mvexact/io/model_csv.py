"""The transition table that CRAAM and MDPs.jl exchange: one outcome to a row."""

import re
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from mvexact.arithmetic.systems import Array, Mask, System, show
from mvexact.errors import InvalidFile, LimitExceeded
from mvexact.io.cells import (
    flag_in,
    fold,
    is_missing,
    is_number,
    is_zero_padded,
    label_cells,
    read_label,
)
from mvexact.io.columns import STANDARD_HEADER, ColumnChoice, Columns
from mvexact.io.csv_table import CsvTable, Header, csv_text, trimmed
from mvexact.io.plain import require_summable, to_readable
from mvexact.model.mdp import MDP
from mvexact.model.table import OutcomeTable
from mvexact.model.validation import list_labels, position_of

# A model's arrays have an entry for each state and action, whether or not it is available.
MAX_UNUSED_PAIRS, MAX_PAIRS_PER_ROW = 10_000_000, 100


class TransitionTable(NamedTuple):
    """What a CSV file says."""

    outcomes: OutcomeTable
    states: list[Any]
    actions: list[Any]
    exact: bool
    ignored_columns: list[str]


def read_model_csv(
    text: str, outcome: Hashable | None, exact: bool | None, given: Columns | None
) -> TransitionTable:
    """By default the numbers are exact if one of them is a fraction."""
    choice = ColumnChoice(given)
    header, columns = choice.header_in(text)
    numeric = [columns["probability"], columns["reward"]]
    table = _read_rows(header, columns).require_rows()
    _require_no_remark(table, columns)
    if exact is None:
        exact = table.holds("/", numeric) or table.holds("／", numeric)
    probability, reward = table.numbers(numeric, exact)
    ignored = choice.unread(table, columns)
    rows = _chosen_rows(table, columns.get("outcome"), outcome)
    states, (state, successor) = _identify(table, [columns["state"], columns["next_state"]], rows)
    actions, (action,) = _identify(table, [columns["action"]], rows)
    if len(states) * len(actions) > MAX_UNUSED_PAIRS + MAX_PAIRS_PER_ROW * len(state):
        raise LimitExceeded(
            f"{len(state):,} rows name {len(states):,} states and {len(actions):,} actions, so "
            "nearly no pair is available. Number the actions from 0 in every state."
        )
    ended = _terminated(table, columns.get("terminated"))
    listed = state, action, probability[rows], successor, reward[rows], ended[rows]
    if exact:
        require_summable(probability[rows], state * len(actions) + action)

    absorbing = np.flatnonzero(np.bincount(state, minlength=len(states)) == 0)
    zero = np.zeros_like(absorbing)
    loops = absorbing, zero, zero + 1, absorbing, zero, zero.astype(bool)
    joined = map(np.concatenate, zip(listed, loops, strict=True))
    outcomes = OutcomeTable.from_rows((len(states), len(actions)), *joined)
    return TransitionTable(outcomes, states, actions, exact, ignored)


def _read_rows(header: Header, columns: dict[str, int]) -> CsvTable:
    """A complete row that begins with # is data or a comment, as the other rows show."""
    table = CsvTable(header)
    complete = {
        line: row
        for line, row in table.comments.items()
        if max(columns.values()) < len(trimmed(row)) <= len(header.names)
        and is_number(row[columns["probability"]])
        and is_number(row[columns["reward"]])
    }
    if not complete:
        return table
    states, quoted = [columns["state"], columns["next_state"]], _quoted_cells(header)
    alike = states if 0 in states else [0] if 0 in columns.values() else []
    ids = {read_label(cell) for column in alike for cell in set(table.cells(column))}
    if columns["state"] == 0:
        ids |= {read_label(row[columns["next_state"]]) for row in complete.values()}
    are_numbers = bool(ids) and not any(map(_is_name, ids))
    has_hashes = any(str(label).startswith("#") for label in ids)
    data = set()
    for line, row in complete.items():
        bare = read_label(row[0].strip('# "'))
        # Files were once saved with a leading # bare, but never with a bare 1 as a probability.
        is_saved = tuple(header.names) == STANDARD_HEADER and not row[3].isdigit()
        if row[0] in quoted or read_label(row[0]) in ids:
            data.add(row[0])
        elif bare in ids or (are_numbers and not _is_name(bare)):
            continue
        elif has_hashes or is_saved:
            data.add(row[0])
        else:
            raise InvalidFile(
                f"line {line} begins with {show(row[0])}, and may be data or a comment. Put that "
                "cell in double quotes to keep the row, or else delete the line."
            )
    return CsvTable(header, data) if data else table


def _require_no_remark(table: CsvTable, columns: dict[str, int]) -> None:
    """Refuse an id such as `a # loop` at the end of a row, unless it is quoted or known."""
    last, ids = len(table.header.names) - 1, [columns[x] for x in ("state", "action", "next_state")]
    if last in ids and table.holds("#", [last]):
        known = _quoted_cells(table.header).union(*(table.cells(at) for at in ids if at != last))
        for row, cell in enumerate(table.cells(last)):
            if "#" in cell.lstrip("'#") and cell not in known:
                raise InvalidFile(
                    f"{table.quote(row, last)}, which may end in a comment. Put the cell in "
                    "double quotes if it is all one id, or else give the comment its own line."
                )


def _quoted_cells(header: Header) -> set[str]:
    return {cell.replace('""', '"') for cell in re.findall(r'"((?:[^"\n]|"")*)"', header.body)}


def _chosen_rows(table: CsvTable, column: int | None, outcome: Hashable | None) -> Mask | slice:
    """The rows of one of the models that an idoutcome column stacks."""
    if column is None:
        if outcome is not None:
            raise InvalidFile(f"outcome is {show(outcome)}, but there is no idoutcome column.")
        return slice(None)
    models, (model,) = _identify(table, [column], slice(None))
    if outcome is None and len(models) > 1:
        raise InvalidFile(
            f"the idoutcome column stacks {len(models)} models, {list_labels(models)}. "
            "Choose one with outcome= (--outcome)."
        )
    return np.asarray(model == (0 if outcome is None else position_of(outcome, models, "outcome")))


def _identify(
    table: CsvTable, columns: list[int], rows: Mask | slice
) -> tuple[list[Any], list[Array]]:
    """The labels that these columns share, and each row's position among them."""
    cells, codes = table.distinct(columns)
    used = np.flatnonzero(np.bincount(codes[:, rows].ravel())).tolist()
    label_of: dict[str, Any] = {cells[code]: read_label(cells[code]) for code in used}
    if fault := _label_fault(label_of):
        column, row = np.argwhere(codes == cells.index(fault[0]))[0]
        raise InvalidFile(f"{table.quote(row, columns[column])}, {fault[1]}")
    labels = list(dict.fromkeys(label_of.values()))
    if not any(map(_is_name, labels)):
        labels.sort(key=lambda label: int(label) if isinstance(label, str) else label)
    position = {label: index for index, label in enumerate(labels)}
    positions = np.array([position.get(label_of.get(cell), -1) for cell in cells])
    if str in map(type, labels):  # beside 01, the id 10 is text too
        labels = list(map(str, labels))
    return labels, list(positions[codes[:, rows]])


def _is_name(label: Hashable) -> bool:
    return isinstance(label, str) and not is_zero_padded(label)


def _label_fault(label_of: dict[str, Any]) -> tuple[str, str] | None:
    """A cell that is more likely a slip than a state or action of its own, and why."""
    names: dict[str, str] = {}
    numbers: dict[Hashable, str] = {}
    for cell, label in label_of.items():
        if not _is_name(label):
            twin = numbers.setdefault(label, cell)
            if twin is not cell and _digits(twin) != _digits(cell):
                return cell, f"the same number as {show(twin)}. Spell them alike, or name them."
        elif is_missing(label):
            return cell, "which marks a missing value. Fill it in, or delete the row."
        elif (near := label_of[names.setdefault(str(fold(label)).strip("."), cell)]) != label:
            return cell, f"which is nearly {show(near)}. Spell them alike, or clearly apart."
    if names and numbers:
        kinds = list(names.values()), list(numbers.values())
        (odd, *_), (usual, *_) = kinds if len(names) <= len(numbers) else kinds[::-1]
        return odd, f"among ids such as {show(label_of[usual])}. Use only numbers or only names."
    return None


def _digits(number: str) -> str:
    """What tells two ids apart. 1.0 is 1, but 1.1 and 1.10, or 1e1 and 10, may well be two."""
    return re.sub(r"\.0*(e\+00)?$", "", str(fold(number)).replace("−", "-"))


def _terminated(table: CsvTable, column: int | None) -> Mask:
    if column is None:
        return np.zeros(len(table), dtype=bool)
    cells, (codes,) = table.distinct([column])
    flags = list(map(flag_in, cells))
    if None in flags:
        row = int(np.argmax(codes == flags.index(None)))
        raise InvalidFile(f"{table.quote(row, column)}; write true or false.")
    return np.asarray(np.array(flags)[codes])


def model_csv(mdp: MDP) -> str:
    """The text of a model's transition table."""
    table = mdp.table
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
        if fault := _label_fault({cell: read_label(cell) for cell in cells}):
            raise InvalidFile(f"a label is {show(fault[0])}, {fault[1]} Or save as .json.")
    probability = to_readable(table.probability)
    if mdp.system is System.EXACT:
        # Even a deterministic model needs a fraction, or it would come back in floats.
        probability = ["1/1" if text == "1" else text for text in probability]
    state, action = np.divmod(table.pairs, mdp.n_actions)
    ids = states[state], actions[action], states[table.next_state]
    return csv_text(STANDARD_HEADER, zip(*ids, probability, to_readable(table.reward), strict=True))
