"""`audit` passes what is right, fails what is wrong, and skips what it cannot see."""

import pickle
from dataclasses import replace
from fractions import Fraction
from functools import partial

import numpy as np
import pytest

import mvexact as mv
from mvexact import estimators
from mvexact.estimators.auditing import averages, identities, laws, learners, setting, steps
from mvexact.estimators.enumeration import all_transitions, enumerate_td_update
from tests.estimators.cases import BEHAVIOUR, BUGS, FEATURES, MODEL, POLICY, RISK_AVERSION, agrees

campaign = partial(pytest.param, marks=pytest.mark.campaign)


@pytest.fixture
def fewer_steps(monkeypatch):
    """The laws are exact at any size, so only the power falls."""
    monkeypatch.setattr(learners, "_STEPS_OF_A_RUN", 256)
    monkeypatch.setattr(learners, "_STEPS_OF_A_ROW", 2**19)
    monkeypatch.setattr(averages, "_STEPS_OF_A_RETURN", 2**21)
    monkeypatch.setattr(averages, "_STEPS_OF_A_GRADIENT", 2**20)


def verdicts(found):
    return {row.name: row.verdict for row in found.rows}


def from_gymnasium(name, discount):
    pytest.importorskip("gymnasium")
    return mv.from_gymnasium(name, discount)


LEANING = np.tile([0.35, 0.65], (15, 1))


def sampled(found):
    return [row for row in found.rows if row.standard_error is not None]


def plant(monkeypatch, fault):
    """Wrap every estimator that the audit runs. A method keeps the true TD inside it."""
    names = {
        steps: ["td"],
        averages: ["monte_carlo_mean_reward", "monte_carlo_gradient", "importance_sampling"],
        learners: [
            *("td", "emphatic_td", "tdc", "lstd", "direct", "factored"),
            *("residual_gradient", "monte_carlo", "gradient_monte_carlo"),
        ],
    }

    def run(estimator, /, *arguments, **options):
        if callable(arguments[0]):
            estimator, arguments = partial(estimator, estimators.td), arguments[1:]
        mdp, *rest = arguments
        return fault(lambda model: estimator(model, *rest, **options), mdp, options)

    for module, listed in names.items():
        for name in listed:
            monkeypatch.setattr(module, name, partial(run, getattr(module, name)))


def test_every_row_has_power_on_the_chain_walk():
    found = pickle.loads(
        pickle.dumps(estimators.audit(mv.examples.chain_walk(exact=True), None, 0.05))
    )
    assert set(verdicts(found).values()) == {"passed"}
    assert all(row.detectable_error < 0.01 * abs(row.target) for row in sampled(found))
    exact = [row for row in found.rows if row.detail == "compared exactly"]
    assert len(exact) == 6
    assert all(type(row.estimate) is Fraction and row.estimate == row.target for row in exact)


def too_large(run, mdp, options):
    found = run(mdp)
    return replace(found, estimates=1.01 * found.estimates)


@pytest.mark.campaign
@pytest.mark.parametrize("risk_aversion", [0, 0.05])
def test_an_error_of_one_percent_fails_every_estimator(risk_aversion, monkeypatch):
    plant(monkeypatch, too_large)
    found = estimators.audit(mv.examples.chain_walk(), None, risk_aversion, behaviour=LEANING)
    rows = [row for row in found.rows[:-7] if "limit" not in row.name]
    assert [row.verdict for row in rows] == ["failed"] * 31


@pytest.mark.campaign
@pytest.mark.parametrize("name", ["chain walk", "FrozenLake"])
def test_correct_estimators_pass_many_seeds(name):
    mdp = (
        mv.examples.chain_walk() if name == "chain walk" else from_gymnasium("FrozenLake-v1", 0.95)
    )
    assert all(estimators.audit(mdp, None, 0.05, seed=seed).passed for seed in range(200))


def test_the_laws_have_the_variance_of_the_runs(monkeypatch, fewer_steps):
    """A variance that was too large would pass every audit, and cost it its power."""
    seen = {}

    def measure(name, law, draw, *_):
        squares = ((draw(2000).reshape(2000, -1) - law.means) / law.spreads)[:, 0] ** 2
        seen[len(seen), name] = agrees(squares, 1.0)
        return laws.Row(name, None, None, None, None, "passed", "")

    for module in averages, learners:
        monkeypatch.setattr(module, "tested", measure)
    assert estimators.audit(MODEL, POLICY, RISK_AVERSION, behaviour=BEHAVIOUR).passed
    assert all(seen.values()), seen
    assert len(seen) == 29 <= laws.MOST_SAMPLED_ROWS


@pytest.mark.parametrize("sign", [1, -1])
def test_a_row_catches_the_error_that_it_says(sign):
    law = laws.Law(np.array([10.0]), np.array([1.0]))
    runs = 10 + sign * (np.random.default_rng(0).exponential(size=500) - 1)

    def row(error):
        return laws.tested("", law, lambda _: runs + error, 500, "")

    least = row(0).detectable_error
    assert [row(side * 1.001 * least).verdict for side in (1, -1)] == ["failed"] * 2
    assert "passed" in [row(side * 0.999 * least).verdict for side in (1, -1)]


def test_a_rare_outcome_raises_no_alarm_whether_or_not_it_comes_up():
    """One run in 10,000 pays 100 more, which is 100 standard deviations."""
    law, runs = laws.Law(np.array([10.01]), np.array([1.0])), np.full(500, 10.0)
    for lucky in range(3):
        runs[:lucky] = 110
        assert laws.tested("", law, lambda _: runs, 500, "").verdict == "passed"


def test_a_wrong_target_fails_in_the_limit(monkeypatch):
    def misled(run, mdp, options):
        found = run(mdp)
        return replace(found, _find_target=lambda: found.target * (1 + 1e-6))

    plant(monkeypatch, misled)
    monkeypatch.setattr(learners._Learner, "check_runs", learners._Learner.check_limit)
    rows = learners.check_learners(setting.Setting(MODEL, POLICY, RISK_AVERSION, None, 0))
    assert [row.verdict for row in rows[14:]] == ["failed"] * 14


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
    "nearly undiscounted": lambda: (mv.MDP([[[0.5, 0.5]]] * 2, [1, 0], 1 - 1e-12), None, 0),
    "a rare loss in a slow corner": lambda: (
        mv.MDP.from_outcomes(
            [
                [[(0.99, 0, 0, True), (0.01, 1, 0, False)]],
                [[(0.999 - 5e-7, 1, 1, False), (0.001, 0, 0, False), (5e-7, 1, -4e6, True)]],
            ],
            discount=1.0,
            start=0,
        ),
        None,
        0,
    ),
    "discount 0": lambda: (mv.examples.chain_walk(discount=0), None, 0.05),
    "features": lambda: (mv.examples.chain_walk(), None, 0.05, mv.examples.chain_walk_features()),
    "cliff": lambda: (from_gymnasium("CliffWalking-v1", 0.9), None, 0.01),
    "cliff at discount 1": lambda: (from_gymnasium("CliffWalking-v1", 1), None, 0),
    "taxi": lambda: (from_gymnasium("Taxi-v4", 0.99), None, 0.01),
    "large and sparse": lambda: (mv.examples.garnet(20_000, 4, 5), None, 0.1),
}


@pytest.mark.parametrize("is_off_policy", [False, campaign(True)])
@pytest.mark.parametrize("name", [*HARD, *map(campaign, LONGER)])
def test_correct_estimators_pass(name, is_off_policy, request):
    if not is_off_policy:
        request.getfixturevalue("fewer_steps")
    mdp, policy, risk_aversion, *features = (HARD | LONGER)[name]()
    tilted = mdp.available * np.linspace(1, 2, mdp.n_actions)
    behaviour = tilted / tilted.sum(axis=1, keepdims=True) if is_off_policy else None
    found = estimators.audit(
        mdp, policy, risk_aversion, features=next(iter(features), None), behaviour=behaviour
    )
    assert found.passed, [row for row in found.rows if row.verdict == "failed"]
    assert verdicts(found)["LSTD"] == "passed" or name == "a rare loss in a slow corner"


@pytest.mark.campaign
@pytest.mark.parametrize("name", ["inventory", "machine", "ruin", "riverswim"])
def test_public_models_pass(name, public_data):
    found = estimators.audit(mv.load(public_data / f"{name}.csv", 0.9), None, 0.01)
    assert found.passed
    assert len(sampled(found)) == 16


def test_what_cannot_be_seen_is_skipped_with_its_reason(fewer_steps):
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
    ],
    ids=["over at once", "no rewards"],
)
def test_no_learner_passes_where_it_has_nothing_to_show(mdp):
    rows = learners.check_learners(setting.Setting(mdp, None, 0, None, 0))
    assert {row.verdict for row in rows} == {"skipped"}


@pytest.mark.parametrize(
    ("rewards", "risk_aversion"),
    [([0, 1e6], 1e-6), ([0, 1e200], 0), ([0, 1e-200], 1)],
    ids=["cancels", "overflows", "underflows"],
)
def test_the_limits_of_floats_fail_nothing(rewards, risk_aversion, fewer_steps):
    mdp = mv.MDP([[[0.5, 0.5]]] * 2, rewards, discount=0.0, start=0)
    assert estimators.audit(mdp, None, risk_aversion).passed


@pytest.mark.parametrize("bug", BUGS)
def test_every_estimator_fails_with_a_planted_bug(bug, monkeypatch, fewer_steps):
    def planted(run, mdp, options):
        if "trajectories" in options and bug is BUGS[1]:
            data = options["trajectories"]
            data.truncated[:], data.terminated[:] = True, False
        return run(bug(mdp))

    plant(monkeypatch, planted)
    found = estimators.audit(MODEL, POLICY, RISK_AVERSION, behaviour=BEHAVIOUR)
    assert [row.verdict for row in found.rows] == ["failed"] * 54 + ["passed"] * 7


def test_enumeration_sees_a_bug_that_sampling_cannot(monkeypatch):
    def slightly_wrong(mdp, *arguments, **options):
        return estimators.td(mdp.replace(discount=mdp.discount - 1e-8), *arguments, **options)

    monkeypatch.setattr(steps, "td", slightly_wrong)
    assert steps.check_td_update(setting.Setting(MODEL, POLICY, 0, None, 0), "").verdict == "failed"


def test_many_listed_steps_are_not_taken_for_another_policys_log():
    mdp, policy = mv.examples.garnet(1000, 4, 5), np.tile([0.7, 0.2, 0.1, 0], (1000, 1))
    assert steps.check_td_update(setting.Setting(mdp, policy, 0.1, None, 0), "").verdict == "passed"


@pytest.mark.parametrize("fault", [{"power": 0.76}, {"delay": 21}, {"per_visit": False}])
def test_a_wrong_decay_fails(fault, monkeypatch):
    def wrong(*arguments, step_size, **options):
        return estimators.td(*arguments, step_size=replace(step_size, **fault), **options)

    monkeypatch.setattr(steps, "td", wrong)
    assert steps.check_decay(setting.Setting(MODEL, POLICY, 0.1, None, 0), "").verdict == "failed"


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
    assert work[0] <= 2 * averages._STEPS_OF_A_GRADIENT + 1000 * laws.FEWEST_RUNS * 256 * 4
