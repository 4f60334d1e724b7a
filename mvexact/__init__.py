"""The ground truth for finite MDPs. Names are imported when first used, so start-up is fast."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mvexact.errors import MvexactError as MvexactError
    from mvexact.model.mdp import MDP as MDP
    from mvexact.solvers.evaluation import evaluate as evaluate

_HOMES = {
    "MvexactError": "errors",
    "MDP": "model.mdp",
    "SoftmaxPolicy": "model.softmax",
    "from_gymnasium": "io",
    "from_mdptoolbox": "io",
    "from_quantecon": "io",
    "load": "io",
    "load_policy": "io",
    "save": "io",
    "save_policy": "io",
    "Evaluation": "solvers.evaluation",
    "evaluate": "solvers.evaluation",
    "td_fixed_point": "solvers.approximation",
    "fisher": "solvers.derivatives",
    "gradient": "solvers.derivatives",
    "hessian": "solvers.derivatives",
    "natural_gradient": "solvers.derivatives",
    "frontier": "solvers.control",
    "mvpi": "solvers.control",
    "optimize": "solvers.control",
    "policy_iteration": "solvers.control",
    "value_iteration": "solvers.control",
    "sample": "simulation",
    "to_gymnasium": "simulation",
}
_PACKAGES = (
    "errors",
    "estimators",
    "examples",
    "plots",
    "studies",
    "symbolic",
    "testing",
    "theory",
)


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return import_module(f"mvexact.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'mvexact' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"mvexact.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted([*_HOMES, *_PACKAGES])
