"""`load_policy` and `save_policy`."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from mvexact.arithmetic.narrow_floats import narrowed
from mvexact.arithmetic.systems import Array, System, frozen, has_symbols, show
from mvexact.docstrings import documented
from mvexact.errors import InvalidFile, InvalidPolicy
from mvexact.io.atomic import PathLike, open_atomically, read_path, write_text
from mvexact.io.model_json import json_numbers, listed, parse_json
from mvexact.io.plain import require_summable, to_plain, to_readable
from mvexact.io.policy_csv import policy_csv, read_policy_csv
from mvexact.io.reading import blamed_on, is_json, read_text, require_readable
from mvexact.model.mdp import MDP, require_model
from mvexact.model.policies import read_policy, read_policy_and_precision
from mvexact.model.time_varying import TimeVaryingActions, TimeVaryingPolicy, read_time_varying
from mvexact.model.validation import list_labels


@documented
def load_policy(path: PathLike, mdp: MDP) -> Any:
    """Read a policy from a CSV, .npy or .json file.

    A CSV file goes by label. It has the columns state, action and maybe probability and time; or a
    column of probabilities under each action's label; or, with no header, S × A probabilities or S
    actions. The others go by position, and hold (S, A) probabilities or (S,) actions, or H of
    either for a time-varying policy; in JSON these may be under the key "policy".

    Parameters
    ----------
    path : str or path
        A name that ends in .npy or .json is read as such, and any other as CSV.
    $mdp

    Returns
    -------
    ndarray or TimeVaryingPolicy
        (S, A) probabilities in the model's number system, or those of each time. A float32 array
        stays float32 for a float model.
    """
    require_model(mdp, "load_policy(path, mdp)")
    file = read_path(path)
    with blamed_on(file):
        if file.suffix.lower() == ".npy":
            policy = _with_time(mdp, _read_array(file))
        else:
            text = read_text(file, "policies from CSV, JSON and .npy files")
            policy = _read_json(mdp, text) if is_json(file, text) else read_policy_csv(mdp, text)
        if isinstance(policy, TimeVaryingPolicy):
            checked, _, narrow = read_time_varying(mdp, policy, mdp.system)
            return policy if narrow else checked
        return frozen(narrowed(*read_policy_and_precision(mdp, policy, mdp.system)))


@documented
def save_policy(mdp: MDP, policy: Any, path: PathLike) -> None:
    """Write a policy so that `load_policy` returns the same numbers.

    Parameters
    ----------
    $mdp
    $policy
        A `TimeVaryingPolicy` gets an axis or a column for the time. If it is deterministic, only
        its actions are written.
    path : str or path
        A .csv file gets the columns state, action and probability, a .npy file (S, A) floats, and
        a .json file the labels and (S, A) numbers.
    """
    require_model(mdp, call := "save_policy(mdp, policy, path)")
    file, has_time = read_path(path, call), isinstance(policy, TimeVaryingPolicy)
    suffix = file.suffix.lower()
    stored = _time_varying_array(mdp, policy, suffix) if has_time else read_policy(mdp, policy)
    if stored.dtype == object:
        if has_symbols(stored):
            raise InvalidPolicy("a policy with symbols cannot be saved. Substitute numbers first.")
        stored = System.EXACT.convert(stored, "policy")
    if suffix == ".npy":
        floats = stored.astype(float) if stored.dtype == object else stored
        if (
            stored.dtype == object
            and (read_policy(mdp, floats, System.EXACT, batch=True) != stored).any()
        ):
            raise InvalidFile(f"{file}: floats would round these fractions. Save them as .csv.")
        with open_atomically(file) as output:
            np.save(output, floats, allow_pickle=False)
    elif suffix == ".csv":
        write_text(file, policy_csv(mdp, stored, has_time))
    elif suffix == ".json":
        numbers = np.array(to_readable(stored.ravel()), dtype=object).reshape(stored.shape)
        labels = to_plain({"states": mdp.states, "actions": mdp.actions})
        write_text(file, json.dumps(labels | {"policy": numbers.tolist()}) + "\n")
    else:
        raise InvalidFile(f"{file}: the name must end in .csv, .json or .npy.")


def _time_varying_array(mdp: MDP, policy: TimeVaryingPolicy, suffix: str) -> Array:
    """(H, S) positions, unless chance is involved or they could be taken for (S, A)."""
    checked = read_time_varying(mdp, policy, mdp.system)[0]
    is_clear = suffix == ".csv" or (len(checked), mdp.n_states) != mdp.table.shape
    if isinstance(checked, TimeVaryingActions) and is_clear:
        return checked.positions
    return checked.probabilities


def _with_time(mdp: MDP, array: Array) -> Array | TimeVaryingPolicy:
    """A time-varying policy if the array has the shape of one, and of no other."""
    is_whole = array.dtype.kind in "iu"
    has_time = array.shape[1:] == mdp.table.shape or (
        is_whole and array.shape[1:] == (mdp.n_states,) and array.shape != mdp.table.shape
    )
    return TimeVaryingPolicy(array) if has_time else array


def _read_json(mdp: MDP, text: str) -> Any:
    data = parse_json(text)
    if isinstance(data, dict) and "policy" in data and "policy" not in mdp.states:
        for key, labels in ("states", mdp.states), ("actions", mdp.actions):
            if key in data and data[key] != parse_json(json.dumps(to_plain(labels))):
                raise InvalidFile(
                    f"its {key} are {show(data[key])}, but the model's are {list_labels(labels)}. "
                    "Use the model that the policy was found for."
                )
        data = data["policy"]
    if isinstance(data, dict):
        return data
    shape, cells = list[int](), [data]
    while isinstance(cells[0], list) and len(shape) < 3:
        name = f"a list {len(shape)} deep in the policy" if shape else "the policy"
        shape.append(len(listed(cells[0], name)))
        cells = [cell for row in cells for cell in listed(row, name, shape[-1])]
    is_chances = tuple(shape[-2:]) == mdp.table.shape
    if not is_chances and all(type(cell) is int and abs(cell) < 2**31 for cell in cells):
        return _with_time(mdp, np.reshape(cells, shape))
    exact = is_chances and mdp.system is not System.FLOAT
    numbers = json_numbers(
        cells, exact, lambda at: f"policy{list(map(int, np.unravel_index(at, shape or 1)))}"
    )
    if exact:
        require_summable(numbers, np.arange(len(cells)) // mdp.n_actions)
    return _with_time(mdp, numbers.reshape(shape))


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
