"""Other people's models, and our files."""

from mvexact.io.arrays import from_mdptoolbox, from_quantecon
from mvexact.io.environments import from_gymnasium
from mvexact.io.model_files import load, load_with_ignored, save
from mvexact.io.model_json import model_from_plain, model_to_plain
from mvexact.io.plain import to_plain
from mvexact.io.policy_files import load_policy, save_policy

__all__ = [
    "from_gymnasium",
    "from_mdptoolbox",
    "from_quantecon",
    "load",
    "load_policy",
    "load_with_ignored",
    "model_from_plain",
    "model_to_plain",
    "save",
    "save_policy",
    "to_plain",
]
