"""`load` and `save`."""

from collections.abc import Hashable
from typing import Any

from mvexact.arithmetic.systems import has_symbols, show
from mvexact.errors import InvalidFile
from mvexact.io.atomic import PathLike, read_path, write_text
from mvexact.io.model_csv import Columns, model_csv, read_model_csv
from mvexact.io.model_json import model_from_plain, model_json, parse_json, require_numeric
from mvexact.io.reading import blamed_on, read_text
from mvexact.model.mdp import MDP, require_model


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
    """Read a .json model, or from any other name a transition table.

    A table holds no discount, so it needs `discount`; its start is uniform unless `initial` or
    `start` is given; and `outcome` picks one of the models that an idoutcome column stacks. It is
    exact if it has a fraction such as 1/3. For a .json model the arguments overrule the file.
    """
    return load_with_ignored(
        path, discount, initial, start=start, outcome=outcome, exact=exact, columns=columns
    )[0]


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
    """As `load`, and also the headers of the columns that were not read.

    `columns` maps state, action, next_state, probability, reward, terminated or outcome to the
    file's header, and "ignore" to a header or a list of them.
    """
    file, ignored = read_path(path), list[str]()
    with blamed_on(file):
        text = read_text(file)
        if file.suffix.lower() == ".json":
            if outcome is not None:
                raise InvalidFile(f"outcome is {show(outcome)}, but the file holds one model.")
            saved = model_from_plain(parse_json(text))
            if (discount, start, exact) == (None, None, None) and initial is None:
                return saved, []
            table, states, actions = saved.table, list(saved.states), list(saved.actions)
            discount = saved.discount if discount is None else discount
            initial = saved.initial_weights if initial is None and start is None else initial
        else:
            table, states, actions, ignored = read_model_csv(text, outcome, exact, columns)
            if discount is None:
                raise InvalidFile(
                    "a transition table has no discount. Give discount= (--discount)."
                )
        if exact is None:
            exact = table.probability.dtype == object or has_symbols(discount, initial)
        return MDP.from_outcomes(
            table, discount, initial, start=start, states=states, actions=actions, exact=exact
        ), ignored


def save(mdp: MDP, path: PathLike) -> None:
    """Write a whole model as .json, or its outcomes as a .csv transition table.

    A table leaves out the discount and the start. It is refused if it would change the dynamics.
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
