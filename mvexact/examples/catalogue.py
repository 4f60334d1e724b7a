"""The models by the names that the command line takes."""

from collections.abc import Callable

from mvexact.examples import cards, risky, scalable, textbook
from mvexact.model.mdp import MDP

EXAMPLES: dict[str, Callable[..., MDP]] = {
    "baird": textbook.baird,
    "blackjack": cards.blackjack,
    "boyan": textbook.boyan,
    "chain-walk": risky.chain_walk,
    "forest": textbook.forest,
    "garnet": scalable.garnet,
    "gridworld": textbook.gridworld,
    "inventory": risky.inventory,
    "puterman": textbook.puterman,
    "slippery-grid": scalable.slippery_grid,
}
