"""What a user's type checker sees. `.ci/run` has mypy read this; an unused ignore is an error."""

from typing import assert_type

import mvexact as mv
from mvexact.arithmetic.systems import Array


def use(mdp: mv.MDP) -> None:
    assert_type(mv.evaluate(mdp).value, Array)
    assert_type(mv.optimize(mdp), mv.Evaluation)
    mv.evalaute(mdp)  # type: ignore[attr-defined]
    mv.testing.check_evalaution(print)  # type: ignore[attr-defined]
    mv.estimators.td(mdp, stpes=10)  # type: ignore[call-arg]
