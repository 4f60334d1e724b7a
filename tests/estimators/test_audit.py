"""`audit` passes what is right, fails what is wrong, and skips what it cannot see."""

import pickle
from fractions import Fraction
from functools import partial

import numpy as np
import pytest

import mvexact as mv
from mvexact import estimators
from mvexact.estimators.auditing import averages, identities, learners, setting
from mvexact.estimators.auditing.rows import FALSE_ALARM_RATE, RATE_OF_A_ROW
from mvexact.estimators.enumeration import all_transitions, enumerate_td_update
from tests.estimators.cases import BUGS, FEATURES, MODEL, POLICY, RISK_AVERSION

campaign = partial(pytest.param, marks=pytest.mark.campaign)


def verdicts(found):
    return {row.name: row.verdict for row in found.rows}


def from_gymnasium(name, discount):
    pytest.importorskip("gymnasium")
    return mv.from_gymnasium(name, discount)


def test_every_row_has_power_on_the_chain_walk():
    found = pickle.loads(
        pickle.dumps(estimators.audit(mv.examples.chain_walk(exact=True), None, 0.05))
    )
    assert set(verdicts(found).values()) == {"passed"}
    sampled = [row for row in found.rows if row.standard_error is not None]
    assert len(sampled) * RATE_OF_A_ROW <= found.false_alarm_rate == FALSE_ALARM_RATE
    exact = [row for row in found.rows if row.detail == "compared exactly"]
    assert len(exact) == 6
    assert all(type(row.estimate) is Fraction and row.estimate == row.target for row in exact)


HARD = {
    "rare reward": lambda: (from_gymnasium("FrozenLake-v1", 0.9), None, 1),
    "discount 1": lambda: (mv.examples.boyan(), None, 0, mv.examples.boyan_features()),
    "biased by its step size": lambda: (
        mv.MDP(
            [[[0.6, 0.4, 0]], [[0, 0.7, 0.3]], [[0, 1, 0]]],
            [[[-1, -2, 0]], [[0, -0.3, 1]], [[0, 1.2, 0]]],
            0.999,
        ),
        None,
        0.1,
    ),
    "reducible and periodic": lambda: (
        mv.MDP(
            np.array([[0, 0.25, 0.75, 0], *np.eye(4)[[1, 3, 2]]])[:, None],
            [1, 2, 0, 5],
            0.9,
            start=0,
        ),
        None,
        0.1,
    ),
}
LONGER = {
    "discount 0": lambda: (mv.examples.chain_walk(discount=0), None, 0.05),
    "features": lambda: (mv.examples.chain_walk(), None, 0.05, mv.examples.chain_walk_features()),
    "cliff": lambda: (from_gymnasium("CliffWalking-v1", 0.9), None, 0.01),
    "cliff at discount 1": lambda: (from_gymnasium("CliffWalking-v1", 1), None, 0),
    "taxi": lambda: (from_gymnasium("Taxi-v4", 0.99), None, 0.01),
    "large and sparse": lambda: (mv.examples.garnet(20_000, 4, 5), None, 0.1),
}


@pytest.mark.parametrize("seed", [0, *map(campaign, range(1, 4))])
@pytest.mark.parametrize("name", [*HARD, *map(campaign, LONGER)])
def test_correct_estimators_pass(name, seed):
    mdp, policy, risk_aversion, *features = (HARD | LONGER)[name]()
    found = estimators.audit(
        mdp, policy, risk_aversion, features=next(iter(features), None), seed=seed
    )
    assert found.passed, [row for row in found.rows if row.verdict == "failed"]
    assert verdicts(found)["LSTD"] == "passed" or name == "cliff at discount 1"


@pytest.mark.campaign
@pytest.mark.parametrize("name", ["inventory", "machine", "ruin", "riverswim"])
def test_public_models_pass(name, public_data):
    found = estimators.audit(mv.load(public_data / f"{name}.csv", 0.9), None, 0.01)
    assert found.passed
    # The river's one large reward is too rare for the slower learners.
    assert "skipped" not in verdicts(found).values() or name == "riverswim"
    assert verdicts(found)["TD(0)"] == verdicts(found)["LSTD"] == "passed"


def test_what_cannot_be_seen_is_skipped_with_its_reason():
    lottery = mv.MDP.from_outcomes([[[(1 - 1e-12, 0, 0, False), (1e-12, 0, 1e12, False)]]], 0.9)
    found = estimators.audit(lottery)
    rows = {row.name: row for row in found.rows}
    assert found.passed
    for name in ("Monte-Carlo J", "TD(0)", "LSTD", "first-visit Monte Carlo"):
        assert (rows[name].verdict, rows[name].detail[:8]) == ("skipped", "no power")
    assert rows["TD(0) update, enumerated"].verdict == "passed"
    assert "gradient is 0" in rows["Monte-Carlo gradient"].detail


@pytest.mark.parametrize(
    "mdp",
    [
        mv.MDP([[[1.0]]], [0], 1.0),
        mv.MDP([[[1.0], [1.0]]], [[0, 0]], 0.9),
        mv.MDP([[[0.5, 0.5]]] * 2, [1, 0], 1 - 1e-12),
        mv.MDP.from_outcomes(
            [
                [[(0.99, 0, 0, True), (0.01, 1, 0, False)]],
                [[(0.999 - 5e-7, 1, 1, False), (0.001, 0, 0, False), (5e-7, 1, -4e6, True)]],
            ],
            discount=1.0,
            start=0,
        ),
    ],
    ids=["over at once", "no rewards", "nearly undiscounted", "a rare loss in a slow corner"],
)
def test_no_learner_passes_where_it_has_nothing_to_show(mdp):
    rows = learners.check_learners(setting.Setting(mdp, None, 0, None, 0))
    assert {row.verdict for row in rows} == {"skipped"}


@pytest.mark.parametrize(
    ("rewards", "risk_aversion"), [([0, 1e6], 1e-6), ([0, 1e200], 0)], ids=["cancels", "overflows"]
)
def test_the_limits_of_floats_fail_nothing(rewards, risk_aversion):
    mdp = mv.MDP([[[0.5, 0.5]]] * 2, rewards, discount=0.0, start=0)
    assert estimators.audit(mdp, None, risk_aversion).passed


@pytest.mark.parametrize("bug", BUGS)
def test_every_estimator_fails_with_a_planted_bug(bug, monkeypatch):
    def planted(estimator):
        def run(mdp, *arguments, **options):
            if "trajectories" in options and bug is BUGS[1]:
                steps = options["trajectories"]
                steps.truncated[:], steps.terminated[:] = True, False
            return estimator(bug(mdp), *arguments, **options)

        return run

    for module, names in {
        averages: ["td", "monte_carlo_mean_reward", "monte_carlo_gradient"],
        learners: ["td", "residual_gradient", "monte_carlo", "gradient_monte_carlo"],
    }.items():
        for name in names:
            monkeypatch.setattr(module, name, planted(getattr(module, name)))
    monkeypatch.setattr(learners, "lstd", planted(learners.lstd))
    for name in ("direct", "factored"):
        method = planted(partial(getattr(learners, name), estimators.lstd))
        monkeypatch.setattr(learners, name, partial(lambda run, _, *a, **k: run(*a, **k), method))
    found = estimators.audit(MODEL, POLICY, RISK_AVERSION)
    assert not found.passed
    assert [row.verdict for row in found.rows] == ["failed"] * 15 + ["passed"] * 7


def test_enumeration_sees_a_bug_that_sampling_cannot(monkeypatch):
    def slightly_wrong(mdp, *arguments, **options):
        return estimators.td(mdp.replace(discount=mdp.discount - 1e-8), *arguments, **options)

    monkeypatch.setattr(averages, "td", slightly_wrong)
    assert (
        averages.check_td_update(setting.Setting(MODEL, POLICY, 0, None, 0), "").verdict == "failed"
    )


@pytest.mark.parametrize("mdp", [MODEL, MODEL.exact()], ids=["float", "exact"])
@pytest.mark.parametrize(
    "quantity",
    [
        "value",
        "second_moment_value",
        "volatility_value",
        "transformed_value",
        "mean_reward",
        "volatility",
    ],
)
def test_identities_fail_on_a_wrong_digit(mdp, quantity):
    result = mv.evaluate(mdp, None, 0.5)
    assert {row.verdict for row in identities.check_identities(result)} == {"passed"}
    setattr(result, quantity, getattr(result, quantity) * mdp.system.scalar("1.000000001", ""))
    assert "failed" in {row.verdict for row in identities.check_identities(result)}


def test_enumeration_of_a_plain_update():
    def update(steps):
        later = 0.8 * FEATURES[steps.next_states] @ [1, 2] * ~steps.terminated
        errors = steps.rewards + later - FEATURES[steps.states] @ [1, 2]
        return [1, 2] + 0.1 * errors[:, None] * FEATURES[steps.states]

    found, exact = enumerate_td_update(MODEL, POLICY, FEATURES, [1, 2], 0.1, update)
    assert found == pytest.approx(exact, rel=1e-14)
    assert all_transitions(MODEL.exact())[1].sum() == 1


def test_many_actions_take_no_more_work_than_a_few(monkeypatch):
    work = []

    def counted(mdp, *arguments, **options):
        found = estimators.monte_carlo_gradient(mdp, *arguments, **options)
        work.append(found.samples.sum() * mdp.n_actions)
        return found

    monkeypatch.setattr(averages, "monte_carlo_gradient", counted)
    bandit = mv.MDP(np.ones((1, 1000, 1)), [np.linspace(-1, 1, 1000)], 0.9)
    assert (
        averages.check_gradient(setting.Setting(bandit, None, 0, None, 0), "").verdict == "passed"
    )
    assert work[0] <= 16 * setting.RUNS * 400_000
