"""Models and policies with a symbol for every entry."""

import numpy as np
import sympy

from mvexact.arithmetic.systems import Array, Mask, show
from mvexact.docstrings import documented
from mvexact.errors import InvalidArgument, LimitExceeded
from mvexact.model.mdp import MDP, require_model
from mvexact.model.validation import read_choice, read_count

MAX_GENERIC_ENTRIES = 500
_REWARD_AXES = {"state": 1, "action": 2, "transition": 3}


def generic_mdp(states: int, actions: int, *, rewards: str = "action") -> MDP:
    """The most general MDP of one size. What holds for it holds at that size, and only there.

    Parameters
    ----------
    states, actions : int
        How many there are.
    rewards : {"action", "state", "transition"}
        Whether the rewards are the symbols `r_s_a`, `r_s` or `r_s_a_t`.

    Returns
    -------
    MDP
        Its other symbols are `gamma`, `p_s_a_t` for going from s to t, and `mu_s` for the start.
        The last entry of each distribution is 1 minus the others.

    Examples
    --------
    >>> mdp = generic_mdp(2, 1)
    >>> mdp.transitions[0, 0], mdp.initial
    (array([p_0_0_0, 1 - p_0_0_0], dtype=object), array([mu_0, 1 - mu_0], dtype=object))
    """
    shape = read_count(states, "states"), read_count(actions, "actions"), int(states)
    axes = _REWARD_AXES[read_choice(rewards, "rewards", list(_REWARD_AXES))]
    if shape[0] * shape[1] * shape[2] > MAX_GENERIC_ENTRIES:
        raise LimitExceeded(
            f"a generic model of {states:,} states and {actions:,} actions has more than "
            f"{MAX_GENERIC_ENTRIES} transitions, the limit. Take fewer, or give MDP numbers with "
            "symbols only where you need them."
        )
    return MDP(
        _distributions("p", shape),
        sympy.symarray("r", shape[:axes]),
        sympy.Symbol("gamma"),
        _distributions("mu", shape[:1]),
    )


@documented
def generic_policy(mdp: MDP, name: str = "pi") -> Array:
    """The most general policy of a model.

    Parameters
    ----------
    $mdp
    name : str
        What its symbols start with. Policies with different names are independent.

    Returns
    -------
    ndarray
        (S, A) symbols `name_s_a`, but a state's last available action gets 1 minus the others.

    Examples
    --------
    >>> generic_policy(generic_mdp(1, 2))
    array([[pi_0_0, 1 - pi_0_0]], dtype=object)
    >>> generic_policy(generic_mdp(1, 2), "b")
    array([[b_0_0, 1 - b_0_0]], dtype=object)
    """
    require_model(mdp)
    if not isinstance(name, str) or not name.isidentifier():
        raise InvalidArgument(f'name is {show(name)}; give a word such as "b".')
    policy = _distributions(name, mdp.table.shape, mdp.available)
    if shared := _symbols(policy) & _symbols(mdp.table.reward, mdp.table.probability):
        raise InvalidArgument(
            f"name is {name!r}, but the model has the symbol {min(map(str, shared))} already. "
            "Choose another name."
        )
    return policy


def _symbols(*arrays: Array) -> set[sympy.Symbol]:
    entries = (entry for array in arrays for entry in array.flat)
    return {
        each for entry in entries if isinstance(entry, sympy.Expr) for each in entry.free_symbols
    }


def _distributions(name: str, shape: tuple[int, ...], allowed: Mask | bool = True) -> Array:
    entries: Array = np.where(allowed, sympy.symarray(name, shape), sympy.S.Zero)
    for row in entries.reshape(-1, shape[-1]):
        *free, last = np.flatnonzero(row != 0)
        row[last] = 1 - sympy.Add(*row[free])
    return entries
