"""`load` and `save`."""

from collections.abc import Hashable
from typing import Any

from mvexact.arithmetic.systems import System, has_symbols, show
from mvexact.errors import InvalidFile
from mvexact.io.atomic import PathLike, read_path, write_text
from mvexact.io.columns import Columns
from mvexact.io.model_csv import TransitionTable, model_csv, read_model_csv
from mvexact.io.model_json import model_from_plain, model_json, parse_json, require_numeric
from mvexact.io.reading import blamed_on, read_text
from mvexact.model.docstrings import documented
from mvexact.model.mdp import MDP, require_model
from mvexact.model.validation import read_flag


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
) -> MDP:
    """Read a model from a CSV transition table or from our JSON.

    A table holds no discount, so it needs `discount`, and its start is uniform unless one is given.
    For a .json model the arguments overrule the file.

    Parameters
    ----------
    $model_file

    Returns
    -------
    MDP
        With the file's ids as its labels.
    """
    return load_with_ignored(
        path, discount, initial, start=start, outcome=outcome, exact=exact, columns=columns
    )[0]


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
    file, exact = read_path(path), None if exact is None else read_flag(exact, "exact")
    with blamed_on(file):
        text = read_text(file)
        if file.suffix.lower() == ".json":
            for name, value in ("outcome", outcome), ("columns", columns or None):
                if value is not None:
                    raise InvalidFile(f"{name} is {show(value)}, but that is for CSV files.")
            saved = model_from_plain(parse_json(text))
            if all(given is None for given in (discount, initial, start, exact)):
                return saved, []
            labels = list(saved.states), list(saved.actions)
            table = TransitionTable(saved.table, *labels, saved.system is System.EXACT, [])
            discount = saved.unrounded_discount if discount is None else discount
            initial = saved.initial_weights if initial is None and start is None else initial
        else:
            table = read_model_csv(text, outcome, exact, columns)
            if discount is None:
                raise InvalidFile(
                    "a transition table has no discount. Give discount= (--discount)."
                )
        mdp = MDP.from_outcomes(
            table.outcomes,
            discount,
            initial,
            start=start,
            states=table.states,
            actions=table.actions,
            exact=(table.exact or has_symbols(discount, initial)) if exact is None else exact,
        )
    return mdp, table.ignored_columns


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
    require_model(mdp)
    file = read_path(path)
    with blamed_on(file):
        require_numeric(mdp)
        writer = {".json": model_json, ".csv": model_csv}.get(file.suffix.lower())
        if writer is None:
            raise InvalidFile("the name must end in .json or .csv.")
        text = writer(mdp)
    write_text(file, text)
