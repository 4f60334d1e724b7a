"""Pay for imports and compilation before Hypothesis starts timing a test."""

from contextlib import suppress
from functools import cache

from mvexact.core.evaluation import evaluate
from mvexact.core.quantities import QUANTITIES
from mvexact.errors import MvexactError
from mvexact.model.mdp import MDP


@cache
def warm_up() -> None:
    """Take a small model through every precision level, up to exact arithmetic."""
    # A periodic class has a variance of exactly 0, which only the exact route can show.
    table = [
        [[(1 / 3, 1, 1, False), (1 / 3, 0, 2, False), (1 / 3, 0, 0, True)], []],
        [[(1, 2, 0.1, False)], [(1, 2, 0.1, False)]],
        [[(1, 1, -0.3, False)], []],
    ]
    mdp = MDP.from_outcomes(table, 0.9)
    episodic = MDP.from_outcomes([[[(0.5, 0, 1, False), (0.5, 0, 0, True)]]], 1.0)
    for model in (mdp, mdp.exact(), episodic):
        for name in ("transitions", "termination", "expected_rewards"):
            getattr(model, name)
        single = evaluate(model, risk_aversion=1)
        for result in (single, evaluate(model, [single.policy] * 2, risk_aversion=1)):
            for name in QUANTITIES:
                with suppress(MvexactError):
                    getattr(result, name)
