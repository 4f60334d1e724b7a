"""`load_policy` and `save_policy`."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from mvexact.arithmetic.systems import Array, System, has_symbols, show
from mvexact.docstrings import documented
from mvexact.errors import InvalidFile, InvalidPolicy
from mvexact.io.atomic import PathLike, open_atomically, read_path, write_text
from mvexact.io.model_json import json_numbers, listed, parse_json
from mvexact.io.plain import require_summable, to_plain
from mvexact.io.policy_csv import policy_csv, read_policy_csv
from mvexact.io.reading import blamed_on, read_text, require_readable
from mvexact.model.mdp import MDP, require_model
from mvexact.model.policies import read_policy
from mvexact.model.validation import list_labels


@documented
def load_policy(path: PathLike, mdp: MDP) -> Array:
    """Read a policy from a CSV, .npy or .json file.

    A CSV file goes by label. It has the columns state, action and maybe probability; or a column of
    probabilities under each action's label; or, with no header, S × A probabilities or S actions.
    The others go by position, and hold (S, A) probabilities or (S,) actions; in JSON these may be
    under the key "policy".

    Parameters
    ----------
    path : str or path
        A name that ends in .npy or .json is read as such, and any other as CSV.
    $mdp

    Returns
    -------
    ndarray
        (S, A) probabilities in the model's number system.
    """
    require_model(mdp)
    file = read_path(path)
    with blamed_on(file):
        if file.suffix.lower() == ".npy":
            return read_policy(mdp, _read_array(file))
        read = _read_json if file.suffix.lower() == ".json" else read_policy_csv
        return read_policy(mdp, read(mdp, read_text(file)))


@documented
def save_policy(mdp: MDP, policy: Any, path: PathLike) -> None:
    """Write a policy so that `load_policy` returns the same numbers.

    Parameters
    ----------
    $mdp
    $policy
    path : str or path
        A .csv file gets the columns state, action and probability, and a .npy file (S, A) floats.
    """
    require_model(mdp)
    file = read_path(path)
    stored = read_policy(mdp, policy)
    if stored.dtype == object:
        if has_symbols(stored):
            raise InvalidPolicy("a policy with symbols cannot be saved. Substitute numbers first.")
        stored = System.EXACT.convert(stored, "policy")
    if file.suffix.lower() == ".npy":
        floats = stored.astype(float)
        if stored.dtype == object and (read_policy(mdp, floats, System.EXACT) != stored).any():
            raise InvalidFile(f"{file}: floats would round these fractions. Save them as .csv.")
        with open_atomically(file) as output:
            np.save(output, floats, allow_pickle=False)
    elif file.suffix.lower() == ".csv":
        write_text(file, policy_csv(mdp, stored))
    else:
        raise InvalidFile(f"{file}: the name must end in .csv or .npy.")


def _read_json(mdp: MDP, text: str) -> Array:
    data = parse_json(text)
    if isinstance(data, dict) and "policy" in data:
        for key, labels in ("states", mdp.states), ("actions", mdp.actions):
            if key in data and data[key] != parse_json(json.dumps(to_plain(labels))):
                raise InvalidFile(
                    f"its {key} are {show(data[key])}, but the model's are {list_labels(labels)}. "
                    "Use the model that the policy was found for."
                )
        data = data["policy"]
    states, actions = mdp.table.shape
    rows = listed(data, "the policy", states)
    if not isinstance(rows[0], list):
        return json_numbers(rows, False, lambda state: f"policy[{state}]")
    cells = [cell for s, row in enumerate(rows) for cell in listed(row, f"policy[{s}]", actions)]
    exact = mdp.system is not System.FLOAT
    numbers = json_numbers(cells, exact, lambda at: f"policy{list(divmod(at, actions))}")
    if exact:
        require_summable(numbers, np.arange(len(cells)) // actions)
    return numbers.reshape(states, actions)


def _read_array(file: Path) -> Array:
    require_readable(file)
    try:
        # A memory map is checked against the file's size, whatever shape the header claims.
        with np.errstate(over="ignore"):
            array = np.lib.format.open_memmap(file, mode="r")
    except OSError:
        raise
    except Exception as error:  # A damaged header can raise nearly anything.
        raise InvalidFile(
            f"it is not an array of numbers ({show(str(error))}). Write it with numpy.save."
        ) from None
    if array.dtype.kind not in "biuf":
        raise InvalidFile(f"its entries are {show(str(array.dtype))}; save floats or integers.")
    if array.offset + array.nbytes != file.stat().st_size:
        raise InvalidFile(f"it is longer than an array of shape {array.shape}. Save just one.")
    return np.array(array)
