"""Our own format, which holds all of a float or exact model; and a dump of Gymnasium's `P`."""

import json
import math
from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction
from itertools import chain, pairwise
from numbers import Integral
from typing import Any

import numpy as np

from mvexact.arithmetic.systems import Array, System, show
from mvexact.docstrings import documented
from mvexact.errors import InvalidFile
from mvexact.io.model_csv import TransitionTable
from mvexact.io.plain import read_numbers, require_summable, to_readable
from mvexact.model.chains import chain_outcomes
from mvexact.model.mdp import MDP, require_model
from mvexact.model.nested import are_numerals, table_from_nested
from mvexact.model.table import OutcomeTable, offsets_from
from mvexact.model.validation import name_pair, read_choice

FORMAT_VERSION = 1
KEYS = "format_version", "number_system", "discount", "states", "actions", "initial", "outcomes"
MAX_LABEL_DEPTH = 20


def require_numeric(mdp: MDP) -> None:
    require_model(mdp)
    if mdp.system is System.SYMBOLIC:
        raise InvalidFile(
            "a symbolic model cannot be saved, since reading it would mean running text as code. "
            "Save it with numbers, and pass the symbol when loading, as in discount=gamma."
        )


@documented
def model_to_plain(mdp: MDP) -> dict[str, Any]:
    """A model as the data of its JSON file.

    Parameters
    ----------
    $mdp

    Returns
    -------
    dict
        Data for `json.dumps`, which `model_from_plain` reads.

    Examples
    --------
    >>> model_to_plain(MDP([[[1]]], ["1/3"], "9/10"))["outcomes"]
    [[[['1', 0, '1/3', False]]]]
    """
    require_numeric(mdp)
    table = mdp.given_table
    columns = (
        to_readable(table.probability),
        table.next_state.tolist(),
        to_readable(table.reward),
        table.terminated.tolist(),
    )
    flat = list(map(list, zip(*columns, strict=True)))
    pairs = [flat[start:stop] for start, stop in pairwise(table.offsets.tolist())]
    return {
        "format_version": FORMAT_VERSION,
        "number_system": mdp.system.value,
        "discount": to_readable(np.array([mdp.unrounded_discount]))[0],
        "states": list(map(_plain_label, mdp.states)),
        "actions": list(map(_plain_label, mdp.actions)),
        "initial": to_readable(mdp.initial_weights),
        **({"grid": list(mdp.grid)} if mdp.grid else {}),
        "outcomes": [pairs[at : at + mdp.n_actions] for at in range(0, len(pairs), mdp.n_actions)],
    }


def model_json(mdp: MDP) -> str:
    """The text of a model's file, with one state's outcomes to a line."""
    data = model_to_plain(mdp)
    outcomes = ",\n    ".join(map(json.dumps, data.pop("outcomes")))
    fields = "".join(f'  "{key}": {json.dumps(value)},\n' for key, value in data.items())
    return f'{{\n{fields}  "outcomes": [\n    {outcomes}\n  ]\n}}\n'


def parse_json(text: str) -> Any:
    """JSON with no repeated key, and its decimals as written."""

    def unrepeated(items: list[tuple[str, Any]]) -> dict[str, Any]:
        data = dict(items)
        if len(data) < len(items):
            key = Counter(key for key, _ in items).most_common(1)[0][0]
            raise InvalidFile(f"the key {show(key)} is repeated. Keep one of them.")
        return data

    try:
        return json.loads(text, object_pairs_hook=unrepeated, parse_float=Decimal)
    except json.JSONDecodeError as error:
        raise InvalidFile(
            f"line {error.lineno}, column {error.colno}, at {show(text[error.pos :][:20])}, is not "
            f"JSON ({error.msg}). JSON has no comments, and no comma before a closing bracket."
        ) from None
    except RecursionError:
        raise InvalidFile("its brackets nest too deeply for a model. Check the file.") from None
    except InvalidFile:
        raise
    except (ValueError, ArithmeticError):
        raise InvalidFile("a number has too many digits or too large an exponent.") from None


def model_from_plain(data: Any) -> MDP:
    """The model that `model_to_plain` described.

    Parameters
    ----------
    data : dict
        The content of a model's JSON file.

    Returns
    -------
    MDP
        A float or exact model.
    """
    _require_keys(data)
    system = str(data["number_system"]).strip().lower()
    exact = read_choice(system, "number_system", ("float", "exact")) == "exact"
    states, actions = (
        [_read_label(label, key) for label in listed(data[key], key)]
        for key in ("states", "actions")
    )
    initial = json_numbers(
        listed(data["initial"], "initial", len(states)), exact, lambda state: f"initial[{state}]"
    )
    discount = json_numbers([data["discount"]], exact, lambda _: "discount").item()
    if isinstance(data["discount"], str) and not exact:
        discount = data["discount"]  # text keeps its digits
    table = _read_outcomes(data["outcomes"], (len(states), len(actions)), exact)
    if exact:
        require_summable(initial, np.zeros(len(initial), dtype=int))
        require_summable(table.probability, table.pairs)
    return MDP.from_outcomes(
        table, discount, initial, states=states, actions=actions, exact=exact, grid=data.get("grid")
    )


def is_nested_table(data: Any) -> bool:
    """Whether this is a dump of `P[state][action]` or of a chain's matrix, and not our format."""
    rows = list(data.values()) if isinstance(data, dict) else data
    if not isinstance(rows, list) or not all(isinstance(row, dict | list | None) for row in rows):
        return False
    return any(rows) and not (isinstance(data, dict) and data.keys() >= {"states", "outcomes"})


def read_nested_table(data: Any, exact: bool | None) -> TransitionTable:
    """By default the numbers are exact if one of them is a fraction."""
    matrix = _chain_in(data)
    table, states, actions = (
        (*chain_outcomes(matrix, None, None), [0])
        if matrix
        else table_from_nested(data, None, None)
    )
    labels = [
        [_read_label(label, name) for label in given or range(size)]
        for given, size, name in zip(
            (states, actions), table.shape, ("states", "actions"), strict=True
        )
    ]
    if exact is None:
        entries = table.probability.tolist() + table.reward.tolist()
        exact = any("/" in x for x in entries if isinstance(x, str))

    def numbers(column: Array, name: str) -> Array:
        def place(at: int) -> str:
            return f"a {name} of {name_pair(labels[0], labels[1], table.pairs[at])}"

        return json_numbers(column.tolist(), exact, place)

    probability = numbers(table.probability, "probability")
    reward = table.reward if matrix else numbers(table.reward, "reward")
    if exact:
        require_summable(probability, table.pairs)
    table = replace(table, probability=probability, reward=reward)
    return TransitionTable(table, labels[0], labels[1], exact, [], not matrix)


def _chain_in(data: Any) -> dict[Any, Any] | None:
    """`P[state][next state]` in dicts, if the entries are numbers and not lists of them."""
    rows = {
        state: dict(enumerate(row)) if isinstance(row, list) else row or {}
        for state, row in (data.items() if isinstance(data, dict) else enumerate(data))
    }
    if any(list in map(type, row.values()) for row in rows.values()):
        return None
    if isinstance(data, list) and any(len(row) != len(rows) for row in rows.values()):
        raise InvalidFile(f"its {len(rows):,} rows of numbers make no square matrix. Correct it.")
    return {int(state): row for state, row in rows.items()} if are_numerals(rows) else rows


def _require_keys(data: Any) -> None:
    if not isinstance(data, Mapping):
        raise InvalidFile(f"it holds {show(data)}; a model is an object with {', '.join(KEYS)}.")
    version = data.get("format_version", FORMAT_VERSION)
    if isinstance(version, bool) or version not in (FORMAT_VERSION, str(FORMAT_VERSION)):
        raise InvalidFile(
            f"format_version is {show(version)}, and this mvexact reads {FORMAT_VERSION}. "
            "If the file is newer, upgrade mvexact."
        )
    if missing := [key for key in KEYS if key not in data]:
        raise InvalidFile(f"it lacks {', '.join(missing)}; mvexact.save writes a file to imitate.")


def listed(value: Any, name: str, length: int | None = None) -> list[Any]:
    if not isinstance(value, list) or not value:
        raise InvalidFile(f"{name} is {show(value)}; it must be a list with entries.")
    if length not in (None, len(value)):
        raise InvalidFile(f"{name} has {len(value)} entries; it must have {length}.")
    return value


def json_numbers(values: Any, exact: bool, place: Callable[[int], str]) -> Array:
    kinds = Decimal, str, float, int
    texts = [str(value) if isinstance(value, kinds) else show(value) for value in values]
    return read_numbers(texts, exact, place)


def _read_outcomes(nested: Any, shape: tuple[int, int], exact: bool) -> OutcomeTable:
    by_state = enumerate(listed(nested, "outcomes", shape[0]))
    pairs = [pair for s, row in by_state for pair in listed(row, f"outcomes[{s}]", shape[1])]

    def name_list(pair: int) -> str:
        return "outcomes[{}][{}]".format(*divmod(pair, shape[1]))

    for pair, outcomes in enumerate(pairs):
        if not isinstance(outcomes, list):
            raise InvalidFile(f"{name_list(pair)} is {show(outcomes)}; write [] if unavailable.")
    offsets = offsets_from(np.fromiter(map(len, pairs), int, len(pairs)))

    def name(index: int) -> str:
        pair = int(np.searchsorted(offsets, index, side="right")) - 1
        return f"{name_list(pair)}[{index - offsets[pair]}]"

    flat = listed(list(chain.from_iterable(pairs)), "the list of all outcomes")

    def require(valid: Any) -> None:
        if not np.all(valid):
            index = int(np.argmin(valid))
            raise InvalidFile(
                f"{name(index)} is {show(flat[index])}; it must be [probability, next state's "
                f"position from 0 to {shape[0] - 1}, reward, true or false]."
            )

    require([type(item) is list and len(item) == 4 and item[3] in (False, True) for item in flat])
    probability, successor, reward, ended = ([outcome[i] for outcome in flat] for i in range(4))
    position = json_numbers(successor, False, lambda index: f"the next state of {name(index)}")
    require((position >= 0) & (position < shape[0]) & (position % 1 == 0))
    return OutcomeTable(
        shape,
        offsets,
        json_numbers(probability, exact, lambda index: f"the probability of {name(index)}"),
        position.astype(np.int32),
        json_numbers(reward, exact, lambda index: f"the reward of {name(index)}"),
        np.array(ended, dtype=bool),
    )


def _plain_label(label: Any, depth: int = 0) -> Any:
    if label is None or isinstance(label, str | int):
        return label
    if isinstance(label, np.generic | Integral):
        return _plain_label(label.item() if isinstance(label, np.generic) else int(label))
    if isinstance(label, float) and math.isfinite(label):
        return label
    if isinstance(label, Fraction):
        return {"fraction": to_readable(np.array([label]))[0]}
    if isinstance(label, tuple) and depth < MAX_LABEL_DEPTH:
        return [_plain_label(part, depth + 1) for part in label]
    raise InvalidFile(
        f"the label {show(label)} cannot be saved. Use text, finite numbers, or tuples of them."
    )


def _read_label(label: Any, name: str, depth: int = 0) -> Hashable:
    if label is None or isinstance(label, str | int):
        return label
    if isinstance(label, list) and depth < MAX_LABEL_DEPTH:
        return tuple(_read_label(part, name, depth + 1) for part in label)
    is_fraction = isinstance(label, dict) and list(label) == ["fraction"]
    if is_fraction or isinstance(label, Decimal | float):
        number = label["fraction"] if is_fraction else label
        read = json_numbers([number], is_fraction, lambda _: f"a label in {name}").item()
        return Fraction(read) if is_fraction else float(read)
    raise InvalidFile(
        f"{name} holds {show(label)}; a label is text, a number, or a list of those "
        f"nested up to {MAX_LABEL_DEPTH} deep."
    )
