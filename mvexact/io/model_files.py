"""`load` and `save`."""

import re
from collections.abc import Hashable
from pathlib import Path
from typing import Any, NamedTuple

from mvexact.arithmetic.systems import System, has_symbols, show
from mvexact.errors import InvalidFile
from mvexact.io.atomic import PathLike, read_path, write_text
from mvexact.io.chain_csv import NoMatrix, read_chain_csv
from mvexact.io.columns import STANDARD_HEADER, TRANSITIONS, ColumnChoice, Columns
from mvexact.io.model_csv import TransitionTable, model_csv, read_model_csv
from mvexact.io.model_json import (
    is_nested_table,
    model_from_plain,
    model_json,
    parse_json,
    read_nested_table,
    require_numeric,
)
from mvexact.io.reading import blamed_on, is_json, may_be_table, other_format, read_text
from mvexact.model.chains import CHAIN_DISCOUNT
from mvexact.model.docstrings import documented
from mvexact.model.mdp import MDP, require_model
from mvexact.model.validation import read_flag

FORMATS = "CSV (a transition table or a square matrix) and JSON (ours, a matrix or a Gymnasium P)"
_OTHER_LANGUAGE = re.compile(r"(?m)^(?:(?:discount|states|T) ?:|(?:dtmc|mdp|ctmc)\s*$|@type:)")


class Loaded(NamedTuple):
    mdp: MDP
    ignored_columns: list[str]
    has_discount: bool
    """Whether the file or the caller gave one."""


@documented
def load(
    path: PathLike,
    discount: Any = None,
    initial: Any = None,
    *,
    start: Hashable | None = None,
    outcome: Hashable | None = None,
    exact: bool | None = None,
    columns: Columns | None = None,
    as_written: bool = False,
) -> MDP:
    """Read a model or a Markov chain from a CSV or JSON file.

    Our JSON holds a discount and a start, which the arguments overrule. Any other file starts
    uniformly, and needs `discount` if it has rewards; without them it gets that of `from_chain`.

    Parameters
    ----------
    $model_file

    Returns
    -------
    MDP
        With the file's ids as its labels.
    """
    return read_model(path, discount, initial, start, outcome, exact, columns, as_written).mdp


@documented
def load_with_ignored(
    path: PathLike,
    discount: Any = None,
    initial: Any = None,
    *,
    start: Hashable | None = None,
    outcome: Hashable | None = None,
    exact: bool | None = None,
    columns: Columns | None = None,
    as_written: bool = False,
) -> tuple[MDP, list[str]]:
    """As `load`, and also say which of a table's columns were not read.

    Parameters
    ----------
    $model_file

    Returns
    -------
    mdp : MDP
        The model.
    ignored : list of str
        The headers of those columns. One with no header is "column 3", say.
    """
    return read_model(path, discount, initial, start, outcome, exact, columns, as_written)[:2]


def read_model(
    path: PathLike,
    discount: Any,
    initial: Any,
    start: Hashable | None,
    outcome: Hashable | None,
    exact: bool | None,
    columns: Columns | None,
    as_written: bool,
    default_discount: Any = None,
) -> Loaded:
    file = read_path(path, "load(path, discount)")
    exact = None if exact is None else read_flag(exact, "exact")
    as_written, grid = read_flag(as_written, "as_written"), None
    with blamed_on(file):
        text = read_text(file, FORMATS)
        if not is_json(file, text):
            table = _read_csv(file, text, outcome, exact, columns, as_written)
        elif outcome is not None or columns:
            name, value = ("columns", columns) if columns else ("outcome", outcome)
            raise InvalidFile(f"{name} is {show(value)}, but that is for CSV files.")
        elif is_nested_table(data := parse_json(text)):
            table = read_nested_table(data, exact)
        else:
            saved = model_from_plain(data)
            if all(given is None for given in (discount, initial, start, exact)):
                return Loaded(saved, [], True)
            labels, grid = (list(saved.states), list(saved.actions)), saved.grid
            table = TransitionTable(saved.given_table, *labels, saved.system is System.EXACT, [])
            discount = saved.unrounded_discount if discount is None else discount
            initial = saved.initial_weights if initial is None and start is None else initial
        has_discount = discount is not None
        if not has_discount:
            if table.has_rewards and default_discount is None:
                raise InvalidFile("it has rewards but no discount. Give discount=.")
            discount = CHAIN_DISCOUNT if default_discount is None else default_discount
        mdp = MDP.from_outcomes(
            table.outcomes,
            discount,
            initial,
            start=start,
            states=table.states,
            actions=table.actions,
            exact=(table.exact or has_symbols(discount, initial)) if exact is None else exact,
            grid=grid,
        )
    return Loaded(mdp, table.ignored_columns, has_discount)


def _read_csv(
    file: Path,
    text: str,
    outcome: Hashable | None,
    exact: bool | None,
    columns: Columns | None,
    as_written: bool,
) -> TransitionTable:
    choice = ColumnChoice(columns, TRANSITIONS)
    if header := choice.header_in(text):
        return read_model_csv(header, choice, outcome, exact, as_written)
    try:
        if outcome is not None or choice.renamed.keys() - {"reward"}:
            raise NoMatrix("the options given are for a table")
        return read_chain_csv(text, exact, columns, as_written)
    except InvalidFile as error:
        is_unknown = isinstance(error, NoMatrix) and not may_be_table(file)
        if is_unknown or file.suffix.lower() == ".tra" or _OTHER_LANGUAGE.search(text[:100_000]):
            raise other_format(file, FORMATS) from None
        if not isinstance(error, NoMatrix):
            raise
        first = text.lstrip()[:200].partition("\n")[0]
        raise InvalidFile(
            f"it has no header of a transition table, and begins with {show(first)}. Nor is it a "
            f"chain's square matrix: {error}. For a table, make {','.join(STANDARD_HEADER)} its "
            "first line, or name its columns with columns=."
        ) from None


@documented
def save(mdp: MDP, path: PathLike) -> None:
    """Write a whole model as .json, or its outcomes as a .csv transition table.

    A table leaves out the discount and the start. It is refused if it would change the dynamics.

    Parameters
    ----------
    $mdp
    path : str or path
        A name that ends in .json or .csv. A file there is replaced, unless it is read-only.
    """
    require_model(mdp, "save(mdp, path)")
    file = read_path(path)
    with blamed_on(file):
        require_numeric(mdp)
        writer = {".json": model_json, ".csv": model_csv}.get(file.suffix.lower())
        if writer is None:
            raise InvalidFile("the name must end in .json or .csv.")
        text = writer(mdp)
    write_text(file, text)
