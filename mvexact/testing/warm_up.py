"""Pay for imports and compilation before Hypothesis starts timing a test."""

from contextlib import suppress
from functools import cache

import numpy as np

from mvexact.core.evaluation import evaluate
from mvexact.core.quantities import QUANTITIES
from mvexact.errors import MvexactError
from mvexact.model.mdp import MDP
from mvexact.model.softmax import SoftmaxPolicy
from mvexact.solvers.control import optimize
from mvexact.solvers.derivatives import gradient


@cache
def warm_up() -> None:
    """Take a small model through every precision level, up to exact arithmetic.

    It covers `evaluate`, `optimize` and `gradient`.
    """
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
        optimize(model)
    gradient(mdp, SoftmaxPolicy(np.arange(6).reshape(3, 2, 1), [0.5]))
