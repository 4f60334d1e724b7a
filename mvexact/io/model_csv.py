"""The transition table that CRAAM and MDPs.jl exchange: one outcome to a row."""

from collections.abc import Hashable, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np

from mvexact.arithmetic.systems import Array, Mask, System, show
from mvexact.errors import InvalidFile, LimitExceeded
from mvexact.io.plain import require_summable, to_readable
from mvexact.io.sheet import Sheet, csv_text, find_columns, require_single
from mvexact.io.spelling import fold, label_cell, read_label
from mvexact.model.mdp import MDP
from mvexact.model.table import OutcomeTable
from mvexact.model.validation import list_labels, position_of

REQUIRED = {
    "idstatefrom": ("idstatefrom", "statefrom", "fromstate", "state", "from"),
    "idaction": ("idaction", "action"),
    "idstateto": ("idstateto", "stateto", "tostate", "nextstate", "to"),
    "probability": ("probability", "prob"),
    "reward": ("reward",),
}
OPTIONAL = {"idoutcome": ("idoutcome",), "terminated": ("terminated", "done", "terminal")}
Columns = Mapping[str, str | Sequence[str]]
MAX_LABEL_LENGTH = 1000
# A model's arrays have an entry for each state and action, whether or not it is available.
MAX_UNUSED_PAIRS, MAX_PAIRS_PER_ROW = 10_000_000, 100

_MISSING = {"", "nan", "na", "n/a", "null", "inf", "-inf", "infinity"}
_SPREADSHEET_ERRORS = {"#n/a", "#ref!", "#value!", "#div/0!", "#name?", "#num!", "#null!"}
_FLAGS = {0: False, 1: True, "false": False, "true": True, "no": False, "yes": True}


def read_model_csv(
    text: str, outcome: Hashable | None, exact: bool | None, given: Columns | None
) -> tuple[OutcomeTable, list[Any], list[Any], list[str]]:
    """The outcomes, and the labels of the states and actions."""
    names, dismissed = _read_columns(given)
    sheet, columns = _find_table(text, names)
    ignored = [at for at in range(len(sheet.header)) if at not in columns.values()]
    for at in ignored:
        name = sheet.header[at]
        if name and name not in dismissed and set(map(fold, sheet.labels(at)[0])) <= set(_FLAGS):
            raise InvalidFile(
                f"the column {show(name)} holds only true and false. Say what it is, with "
                f"columns={{'terminated': {show(name)}}} or columns={{'ignore': {show(name)}}}."
            )
    probability, reward = sheet.numbers([columns["probability"], columns["reward"]], exact)
    rows = _chosen_rows(sheet, columns.get("idoutcome"), outcome)
    sides = [columns["idstatefrom"], columns["idstateto"]]
    states, (state, successor) = _identify(sheet, sides, rows)
    actions, (action,) = _identify(sheet, [columns["idaction"]], rows)
    if len(states) * len(actions) > MAX_UNUSED_PAIRS + MAX_PAIRS_PER_ROW * len(state):
        raise LimitExceeded(
            f"{len(state):,} rows name {len(states):,} states and {len(actions):,} actions, so "
            "nearly no pair is available. Number the actions from 0 in every state."
        )
    ended = _terminated(sheet, columns.get("terminated"))
    listed = state, action, probability[rows], successor, reward[rows], ended[rows]
    require_summable(listed[2], state * len(actions) + action)

    absorbing = np.flatnonzero(np.bincount(state, minlength=len(states)) == 0)
    zero = np.zeros_like(absorbing)
    loops = absorbing, zero, zero + 1, absorbing, zero, zero.astype(bool)
    joined = map(np.concatenate, zip(listed, loops, strict=True))
    table = OutcomeTable.from_rows((len(states), len(actions)), *joined)
    return table, states, actions, [sheet.header[at] for at in ignored if sheet.header[at]]


def _read_columns(given: Columns | None) -> tuple[dict[str, Sequence[str]], Sequence[str]]:
    names: dict[str, Sequence[str]] = {**REQUIRED, **OPTIONAL}
    renamed = dict(given or {})
    dismissed = renamed.pop("ignore", ())
    for ours, theirs in renamed.items():
        for column in find_columns([ours], names):
            names[column] = ["".join(filter(str.isalnum, str(fold(theirs))))]
    return names, [dismissed] if isinstance(dismissed, str) else dismissed


def _find_table(text: str, names: Mapping[str, Sequence[str]]) -> tuple[Sheet, dict[str, int]]:
    for least in len(REQUIRED), 2:
        sheet = Sheet.under_header(
            text,
            lambda cells: len(find_columns(cells, names)) >= least,  # noqa: B023
        )
        if sheet is not None:
            break
    else:
        first = text.lstrip()[:200].partition("\n")[0]
        raise InvalidFile(
            f"no header was found, and the file begins with {show(first)}. "
            f"Make {','.join(REQUIRED)} its first line."
        )
    columns = find_columns(sheet.header, names)
    if missing := [name for name in REQUIRED if name not in columns]:
        raise InvalidFile(
            f"the header on line {sheet.first_line - 1}, {show(sheet.header)}, has no column "
            f"{' or '.join(missing)}. Add or rename one."
        )
    require_single(sheet.header, columns.values())
    return sheet, columns


def _chosen_rows(sheet: Sheet, column: int | None, outcome: Hashable | None) -> Array:
    """The rows of one of the models that an idoutcome column stacks."""
    everything = np.arange(len(sheet))
    if column is None:
        if outcome is not None:
            raise InvalidFile(f"outcome is {show(outcome)}, but there is no idoutcome column.")
        return everything
    models, (model,) = _identify(sheet, [column], everything)
    if outcome is None and len(models) > 1:
        raise InvalidFile(
            f"the idoutcome column stacks {len(models)} models, {list_labels(models)}. "
            "Choose one with outcome= (--outcome)."
        )
    return np.flatnonzero(
        model == (0 if outcome is None else position_of(outcome, models, "outcome"))
    )


def _identify(sheet: Sheet, columns: list[int], rows: Array) -> tuple[list[Any], list[Array]]:
    """The labels that these columns share, and each row's position among them."""
    read = []
    for column in columns:
        labels, codes = sheet.labels(column)
        codes = codes[rows]
        used = np.flatnonzero(np.bincount(codes)).tolist()
        read.append((labels, codes, [labels[code] for code in used]))
    distinct = list(dict.fromkeys(label for _, _, used in read for label in used))
    if fault := _label_fault(distinct):
        label, reason = fault
        for column, (labels, codes, used) in zip(columns, read, strict=True):
            if label in used:
                row = rows[np.argmax(codes == labels.index(label))]
                cell = sheet.cell(row, column)
                raise InvalidFile(f"{sheet.place(row, column)} is {show(cell)}, {reason}")
    if float in set(map(type, distinct)):
        _require_one_spelling(sheet, columns, rows)
    if not isinstance(distinct[0], str):
        distinct.sort()
    position = {label: index for index, label in enumerate(distinct)}
    return distinct, [
        np.array([position.get(label, -1) for label in labels])[codes] for labels, codes, _ in read
    ]


def _require_one_spelling(sheet: Sheet, columns: list[int], rows: Array) -> None:
    """1.1 and 1.10 are one number, but as ids they may well be two."""
    spellings: dict[float, str] = {}
    for column, row in product(columns, rows.tolist()):
        cell = sheet.cell(row, column)
        label = read_label(cell)
        if isinstance(label, float) and spellings.setdefault(label, cell) != cell:
            raise InvalidFile(
                f"{sheet.place(row, column)} is {show(cell)}, the same number as "
                f"{show(spellings[label])}. Spell them alike, or give them names."
            )


def _label_fault(labels: list[Any]) -> tuple[Any, str] | None:
    """A label that is more likely a slip than a state or action of its own, and why."""
    names = [label for label in labels if isinstance(label, str)]
    seen: dict[Hashable, str] = {}
    for name in names:
        key = str(fold(name))
        if key in _MISSING or key in _SPREADSHEET_ERRORS:
            return name, "which marks a missing value. Fill it in, or delete the row."
        if seen.setdefault(key.rstrip("."), name) != name:
            twin = show(seen[key.rstrip(".")])
            return name, f"which is nearly {twin}. Spell them alike, or clearly apart."
    numbers = [label for label in labels if not isinstance(label, str)]
    if names and numbers:
        odd, usual = sorted([names, numbers], key=len)
        return odd[0], f"among ids such as {show(usual[0])}. Use only numbers or only names."
    return None


def _terminated(sheet: Sheet, column: int | None) -> Mask:
    if column is None:
        return np.zeros(len(sheet), dtype=bool)
    labels, codes = sheet.labels(column)
    flags = np.array([_FLAGS.get(fold(label), -1) for label in labels])[codes]
    if flags.min() < 0:
        row = int(flags.argmin())
        raise InvalidFile(
            f"{sheet.place(row, column)} is {show(sheet.cell(row, column))}; write true or false."
        )
    return np.asarray(flags, dtype=bool)


def model_csv(mdp: MDP) -> str:
    """The text of a model's transition table."""
    table = mdp.table
    if table.terminated.any():
        raise InvalidFile(
            f"{mdp.name_pair(table.pairs[table.terminated.argmax()])} can end the episode, which a "
            "transition table cannot say. Save the model as .json."
        )
    states, actions = (label_cells(labels, ".json") for labels in (mdp.states, mdp.actions))
    for cells in states, actions:
        if fault := _label_fault(list(map(read_label, cells))):
            raise InvalidFile(f"a label is {show(fault[0])}, {fault[1]} Or save as .json.")
    probability = to_readable(table.probability)
    if mdp.system is System.EXACT:
        # Even a deterministic model needs a fraction, or it would come back in floats.
        probability = ["1/1" if text == "1" else text for text in probability]
    state, action = np.divmod(table.pairs, mdp.n_actions)
    ids = states[state], actions[action], states[table.next_state]
    return csv_text(list(REQUIRED), zip(*ids, probability, to_readable(table.reward), strict=True))


def label_cells(labels: Sequence[Hashable], other_format: str) -> Array:
    """The labels as cells, provided that a reader can tell them apart."""
    cells = list(map(label_cell, labels))
    seen: dict[Hashable, Hashable] = {}
    for label, cell in zip(labels, cells, strict=True):
        twin = seen.setdefault(read_label(cell), label)
        if twin is not label:
            reason = f"the labels {show(twin)} and {show(label)} would be the same"
        elif not cell.isprintable() or len(cell) > MAX_LABEL_LENGTH:
            reason = f"the label {show(label)} is too long or not printable"
        else:
            continue
        raise InvalidFile(f"{reason} in a CSV file. Rename it, or save as {other_format}.")
    return np.array(cells, dtype=object)
