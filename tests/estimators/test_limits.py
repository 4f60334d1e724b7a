"""A target is where the runs arrive, or reading it raises."""

from functools import partial

import numpy as np
import pytest

import mvexact as mv
from mvexact import estimators
from mvexact.errors import NotUnique, Undefined

LINE = mv.MDP([np.eye(4)[[min(s + 1, 3)]] for s in range(4)], [1, 0, 2, 1], 0.5, start=0)
FORK = mv.MDP([[[0, 0.5, 0.5]], [[0, 1, 0]], [[0, 0, 1]]], [0, 1, 5], 0.9, start=0)
TABLES = {
    "td": partial(estimators.td, step_size=0.1),
    "traces": partial(estimators.td, step_size=0.1, trace_decay=0.5),
    "lstd": estimators.lstd,
    "residual gradient": partial(estimators.residual_gradient, step_size=0.1),
    "Monte Carlo": partial(estimators.monte_carlo, step_size=0.1),
    "q_learning": partial(estimators.q_learning, step_size=0.1),
    "sarsa": partial(estimators.sarsa, step_size=0.1),
}


@pytest.mark.parametrize("name", TABLES)
def test_a_table_arrives_at_its_target_or_has_none(name):
    run = partial(TABLES[name], episodes=3000)
    for start in range(4):
        found = run(LINE.replace(start=start), horizon=4 - start)
        assert np.asarray(found.mean) == pytest.approx(np.asarray(found.target))
    with pytest.raises(Undefined, match="never step from state 3"):
        _ = run(LINE, horizon=3).target


def test_a_state_that_is_never_entered_keeps_its_initial_value():
    run = partial(TABLES["td"], initial_coefficients=[7] * 4, steps=1000)
    assert run(LINE.replace(start=3)).target.tolist() == [7, 7, 7, 2]
    with pytest.raises(NotUnique, match="leave state 0 for good"):
        _ = run(LINE).target


def test_lstd_does_not_claim_the_limit_of_td_where_they_differ():
    arguments, sizes = (LINE, None, np.eye(4)), {"steps": 3000, "horizon": 3}
    stepped, solved = TABLES["td"](*arguments, **sizes), estimators.lstd(*arguments, **sizes)
    assert stepped.mean == pytest.approx(stepped.target)
    assert solved.mean != pytest.approx(stepped.target, abs=0.1)
    with pytest.raises(NotUnique, match="never steps from"):
        _ = solved.target


@pytest.mark.parametrize("features", [None, [1, 1, 1]])
def test_recorded_runs_in_different_closed_classes_have_no_target(features):
    run = partial(estimators.lstd, FORK, None, features)
    with pytest.raises(NotUnique, match="only some runs visit"):
        _ = run(trajectories=mv.sample(FORK, steps=100, runs=20)).target
    assert np.isfinite(run(trajectories=mv.sample(FORK, steps=300, runs=3, horizon=3)).target).all()
