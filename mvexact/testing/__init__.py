"""The oracle for other people's code: Hypothesis strategies, and checks that name the bug."""

from typing import TYPE_CHECKING, Any

from mvexact.exports import lazy_exports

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

_STRATEGIES = ("mdps", "policies", "softmax_policies", "features")
_find = lazy_exports(
    globals(),
    {
        "strategies": _STRATEGIES,
        "rollout": ["rollouts", "Rollout"],
        "trials": ["Mismatch"],
        "evaluations": ["check_evaluation"],
        "gradients": ["check_gradient"],
        "optimality": ["check_optimal"],
        "td_updates": ["check_td_update"],
        "advantages": ["check_advantages"],
        "estimates": ["check_estimator", "EstimatorReport"],
        "vectors": ["write_vectors"],
    },
)


def __getattr__(name: str) -> Any:
    if name in _STRATEGIES:
        # Importing the name is the last moment that is surely off Hypothesis's clock:
        # `mdps()` itself is often called inside a composite strategy or a test.
        from mvexact.testing.warm_up import warm_up

        warm_up()
    return _find(name)
