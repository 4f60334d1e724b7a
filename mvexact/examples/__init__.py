"""Textbook models.

Each is a float model, or an exact one with `exact=True`, or a symbolic one if the discount is a
SymPy expression. `EXAMPLES` holds them by the names that the command line takes.
"""

from collections.abc import Callable

from mvexact.examples.risky import chain_walk, chain_walk_features, inventory
from mvexact.examples.scalable import garnet, slippery_grid
from mvexact.examples.textbook import (
    baird,
    baird_features,
    baird_policies,
    boyan,
    boyan_features,
    forest,
    gridworld,
    puterman,
)
from mvexact.model.mdp import MDP

EXAMPLES: dict[str, Callable[..., MDP]] = {
    "baird": baird,
    "boyan": boyan,
    "chain-walk": chain_walk,
    "forest": forest,
    "garnet": garnet,
    "gridworld": gridworld,
    "inventory": inventory,
    "puterman": puterman,
    "slippery-grid": slippery_grid,
}

__all__ = [
    "EXAMPLES",
    "baird",
    "baird_features",
    "baird_policies",
    "boyan",
    "boyan_features",
    "chain_walk",
    "chain_walk_features",
    "forest",
    "garnet",
    "gridworld",
    "inventory",
    "puterman",
    "slippery_grid",
]
