"""In pymdptoolbox, transitions are (A, S, S), every action is available, and nothing terminates."""

import pytest
from mdptoolbox.mdp import PolicyIteration, ValueIteration

from mvexact import examples
from mvexact.testing import Mismatch, check_optimal


def solved(solver, mdp):
    run = solver(mdp.transitions.transpose(1, 0, 2), mdp.expected_rewards, mdp.discount)
    run.run()
    return run


plain = {"termination": False, "unavailable_actions": False}
check_optimal(lambda mdp: solved(PolicyIteration, mdp).V, "value", **plain)

with pytest.raises(Mismatch, match="The function raised"):
    check_optimal(lambda mdp: solved(ValueIteration, mdp).V, "value", **plain)

with pytest.raises(Mismatch, match="stopped before the values converged"):
    check_optimal(lambda mdp: solved(ValueIteration, mdp).V, "value", models=[examples.forest()])
