"""The oracle for other people's code: Hypothesis strategies, and checks that name the bug."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mvexact.testing.advantages import check_advantages as check_advantages
    from mvexact.testing.estimates import EstimatorReport as EstimatorReport
    from mvexact.testing.estimates import check_estimator as check_estimator
    from mvexact.testing.evaluations import check_evaluation as check_evaluation
    from mvexact.testing.gradients import check_gradient as check_gradient
    from mvexact.testing.optimality import check_optimal as check_optimal
    from mvexact.testing.rollout import Rollout as Rollout
    from mvexact.testing.rollout import rollouts as rollouts
    from mvexact.testing.strategies import features as features
    from mvexact.testing.strategies import mdps as mdps
    from mvexact.testing.strategies import policies as policies
    from mvexact.testing.strategies import softmax_policies as softmax_policies
    from mvexact.testing.td_updates import check_td_update as check_td_update
    from mvexact.testing.trials import Mismatch as Mismatch
    from mvexact.testing.vectors import write_vectors as write_vectors

_HOMES = {
    "mdps": "strategies",
    "policies": "strategies",
    "softmax_policies": "strategies",
    "features": "strategies",
    "rollouts": "rollout",
    "Rollout": "rollout",
    "Mismatch": "trials",
    "check_evaluation": "evaluations",
    "check_gradient": "gradients",
    "check_optimal": "optimality",
    "check_td_update": "td_updates",
    "check_advantages": "advantages",
    "check_estimator": "estimates",
    "EstimatorReport": "estimates",
    "write_vectors": "vectors",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'mvexact.testing' has no attribute {name!r}")
    if _HOMES[name] == "strategies":
        # Importing the name is the last moment that is surely off Hypothesis's clock:
        # `mdps()` itself is often called inside a composite strategy or a test.
        import_module("mvexact.testing.warm_up").warm_up()
    globals()[name] = getattr(import_module(f"mvexact.testing.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted(_HOMES)
