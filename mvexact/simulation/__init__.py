"""The one compiled sampler, and what users see of it: trajectories and a Gymnasium environment.

`expectation` lists the episodes that the sampler draws from.
"""

from typing import Any

from mvexact.docstrings import documenter
from mvexact.errors import import_extra
from mvexact.model.mdp import MDP
from mvexact.simulation.listing import expectation
from mvexact.simulation.parameters import RUN_LENGTHS
from mvexact.simulation.trajectories import Trajectories, sample

__all__ = ["Trajectories", "expectation", "sample", "to_gymnasium"]


@documenter(**RUN_LENGTHS)
def to_gymnasium(mdp: MDP, *, horizon: int | None = None) -> Any:
    """The model as a Gymnasium environment, truncated after `horizon` steps if that is given.

    Observations and actions are positions in `mdp.states` and `mdp.actions`, and
    `info["action_mask"]` marks the available actions. Most agents ignore masks, so an unavailable
    action stands for the state's first available one; `info["action"]` is the one that was taken.

    Parameters
    ----------
    $mdp
    $horizon

    Returns
    -------
    gymnasium.Env
        The environment, whose `mdp` is the model in floats.
    """
    import_extra("gymnasium", "gym")
    from mvexact.simulation.environment import Environment

    return Environment(mdp, horizon)
