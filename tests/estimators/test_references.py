"""Given the same random numbers, each learner equals its plain NumPy loop."""

from functools import partial

import numpy as np
import pytest

import mvexact as mv
from benchmarks import plain_learners as plain
from mvexact import estimators
from mvexact.simulation.streams import run_keys
from mvexact.simulation.tables import action_table
from tests.estimators.cases import FEATURES, MODEL, POLICY, RISK_AVERSION, SOFTMAX

DISCOUNT, HORIZON = MODEL.discount, 6
SIZES = {"episodes": 60, "horizon": HORIZON}
STRIDE = 0x9E3779B97F4A7C15


def splitmix(counter):
    counter %= 2**64
    counter = (counter ^ counter >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    counter = (counter ^ counter >> 27) * 0x94D049BB133111EB % 2**64
    return counter ^ counter >> 31


class Twin(plain.World):
    """Draws what run 0 of seed 0 draws."""

    def __init__(self, key=None):
        self.mdp, self.discount, self.begun = MODEL, DISCOUNT, 0
        self.key = int(run_keys(0, range(1))[0]) if key is None else key
        self.table = action_table(MODEL, np.zeros(3, dtype=bool))

    def uniform(self):
        self.stream += STRIDE
        return (splitmix(self.stream) >> 11) / 2**53

    def draw(self, row):
        first, last = self.table.offsets[row : row + 2]
        column, rest = divmod(self.uniform() * (last - first), 1)
        entry = self.table.entries[first + int(column)]
        return entry if rest < entry["threshold"] else self.table.entries[entry["alias"]]

    def begin(self):
        self.stream = splitmix(self.key + self.begun * STRIDE) - STRIDE
        self.begun += 1
        return int(self.draw(self.table.start)["onward"])

    def step(self, state, action):
        return self.draw(2 * state + action)[["next_state", "reward", "ended"]].item()

    def aside(self):
        return Twin(splitmix(self.key ^ 0xD1B54A32D192ED03))


def sampled_episodes():
    data = mv.sample(MODEL, POLICY, **SIZES)
    columns = data.states, data.actions, data.rewards, data.next_states, data.terminated
    steps = list(zip(*(column.tolist() for column in columns), strict=True))
    ends = np.flatnonzero(data.terminated | data.truncated) + 1
    return [steps[first:last] for first, last in zip([0, *ends], ends, strict=False)]


LINEAR, STEPPED = (FEATURES, DISCOUNT, 0.1), {"features": FEATURES, "step_size": 0.1}
RISKY = {"risk_aversion": 0.3, "mean_reward": 0.7}
PREDICTION = {
    "Ĵ": (plain.mean_reward, [DISCOUNT], estimators.monte_carlo_mean_reward, {}),
    "tabular TD": (plain.tabular_td, [3, DISCOUNT, 0.1], estimators.td, {"step_size": 0.1}),
    "TD": (plain.td, LINEAR, estimators.td, STEPPED),
    "TD(ℓ)": (plain.td, [*LINEAR, 0.7], estimators.td, STEPPED | {"trace_decay": 0.7}),
    "tabular TD(ℓ)": (
        plain.td,
        [np.eye(3), DISCOUNT, 0.1, 1e-4],
        estimators.td,
        {"step_size": 0.1, "trace_decay": 1e-4},
    ),
    "MVTD": (
        plain.td,
        [*LINEAR, 0, 7, 0.3, 0.7],
        estimators.td,
        STEPPED | RISKY | {"batch_size": 7},
    ),
    "batches of TD(ℓ)": (
        plain.td,
        [*LINEAR, 0.5, 4],
        estimators.td,
        STEPPED | {"trace_decay": 0.5, "batch_size": 4},
    ),
    "residual gradient": (
        plain.residual_gradient,
        LINEAR,
        estimators.residual_gradient,
        STEPPED | {"successors": 1},
    ),
    "LSTD": (plain.lstd, LINEAR[:2], estimators.lstd, {"features": FEATURES}),
    "pathwise": (plain.lstd, [np.eye(3), DISCOUNT, True], estimators.lstd, {"pathwise": True}),
    "first visit": (plain.monte_carlo, [3, DISCOUNT, True], estimators.monte_carlo, {}),
    "every visit": (
        plain.monte_carlo,
        [3, DISCOUNT, False],
        estimators.monte_carlo,
        {"visits": "every"},
    ),
    "gradient Monte Carlo": (
        plain.gradient_monte_carlo,
        LINEAR,
        estimators.gradient_monte_carlo,
        STEPPED,
    ),
}


@pytest.mark.parametrize("name", PREDICTION)
def test_prediction_from_the_model_and_from_trajectories(name):
    loop, arguments, estimator, options = PREDICTION[name]
    expected, data = loop(sampled_episodes(), *arguments), mv.sample(MODEL, POLICY, **SIZES)
    for source in (SIZES, {"trajectories": data}):
        found = estimator(MODEL, POLICY, **source, **options)
        assert found.estimates[0] == pytest.approx(expected, rel=1e-12)
        assert found.samples.tolist() == [len(data.states)]


@pytest.mark.parametrize("method", [estimators.direct, estimators.factored])
def test_a_users_estimator_gets_the_same_data_as_ours(method):
    def theirs(data):
        now, later = FEATURES[data.states], FEATURES[data.next_states] * ~data.terminated[:, None]
        return FEATURES @ np.linalg.solve(now.T @ (now - DISCOUNT * later), now.T @ data.rewards)

    recorded = {"trajectories": mv.sample(MODEL, POLICY, steps=300, horizon=HORIZON, runs=3)}
    separate = {"mean_reward_episodes": 5, "mean_reward_horizon": 9}
    for data, centring in zip(
        [SIZES | {"runs": 3}, recorded] * 2, [{"shared": True}] * 2 + [separate] * 2, strict=True
    ):
        ours = method(estimators.lstd, MODEL, POLICY, FEATURES, 0.3, **data, **centring)
        found = method(theirs, MODEL, POLICY, None, 0.3, **data, **centring)
        assert found.values == pytest.approx(ours.values, rel=1e-10)
        assert (found.samples == ours.samples).all()


def test_a_shared_mean_reward_comes_from_the_estimators_episodes():
    found = estimators.factored(estimators.lstd, MODEL, POLICY, FEATURES, 0.3, shared=True, **SIZES)
    J = plain.mean_reward(sampled_episodes(), DISCOUNT)
    both = plain.lstd(
        sampled_episodes(), FEATURES, DISCOUNT, pay=lambda reward: (reward, reward**2)
    )
    V, M = (FEATURES @ both).T
    assert found.values[0] == pytest.approx(
        (1 + 0.6 * J) * V - 0.3 * M - 0.3 * J**2 / (1 - DISCOUNT)
    )


@pytest.mark.parametrize("learner", [estimators.sarsa, estimators.q_learning])
def test_tabular_control(learner):
    expected = plain.tabular_control(Twin(), 400, 0.3, 0.25, learner is estimators.q_learning)
    found = learner(MODEL, steps=400, step_size=0.3, exploration=0.25)
    assert found.estimates[0].filled() == pytest.approx(expected, rel=1e-12)


def test_linear_sarsa():
    features = mv.features.per_action(MODEL, FEATURES)
    expected = plain.linear_sarsa(Twin(), features, 400, lambda t: 2 / (t + 1), 0.5, 3)
    found = estimators.linear_sarsa(
        MODEL, features, steps=400, step_size=estimators.Decay(2), temperature=0.5, radius=3
    )
    assert found.estimates[0] == pytest.approx(expected, rel=1e-10)


POLICIES = {
    "per action": SOFTMAX,
    "tabular": mv.SoftmaxPolicy.tabular([[0.1, 0], [0, 5], [0.2, -0.2]]),
    "dense": mv.SoftmaxPolicy(np.random.default_rng(0).normal(size=(3, 2, 2)), [0.1, -0.2]),
}


@pytest.mark.parametrize("kind", POLICIES)
def test_reinforce(kind):
    policy = POLICIES[kind]
    for rate, baseline in [(0, {}), (0.2, {"features": FEATURES, "baseline_step_size": 0.2})]:
        expected = plain.reinforce(Twin(), policy, FEATURES, 60, HORIZON, 0.05, rate)
        found = estimators.reinforce(MODEL, policy, step_size=0.05, **SIZES, **baseline)
        assert found.parameters[0] == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize("shared", [False, True])
def test_mean_volatility_policy_gradient(shared):
    expected = plain.policy_gradient(Twin(), SOFTMAX, 0.5, 20, 0.05, HORIZON, 18, shared)
    sizes = {"episodes": 18, "shared": True} if shared else {"mean_reward_episodes": 18}
    found = estimators.mean_volatility_policy_gradient(
        MODEL, SOFTMAX, 0.5, iterations=20, step_size=0.05, horizon=HORIZON, **sizes
    )
    assert found.parameters[0] == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize("kind", ["one-step", "compatible", "natural"])
def test_actor_critics(kind):
    expected = plain.actor_critic(Twin(), SOFTMAX, FEATURES, 60, HORIZON, (0.05, 0.1, 0.2), kind)
    learner = partial(
        estimators.natural_actor_critic, compatible_step_size=0.2, natural=kind == "natural"
    )
    learner = estimators.actor_critic if kind == "one-step" else learner
    found = learner(MODEL, SOFTMAX, FEATURES, step_size=0.05, critic_step_size=0.1, **SIZES)
    assert found.parameters[0] == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize("variant", [{}, {"carry_critic": False}, {"restart_in_td_error": True}])
def test_mvac(variant):
    options = {"iterations": 12, "step_size": 0.3, "batch_size": 9, "critic_step_size": 0.2}
    options |= {"critic_batch_size": 3, "critic_updates": 5, **variant}
    options |= {"mean_reward_episodes": 4, "mean_reward_horizon": 5}
    expected = plain.mvac(Twin(), SOFTMAX, FEATURES, RISK_AVERSION, **options)
    found = estimators.mvac(MODEL, SOFTMAX, FEATURES, RISK_AVERSION, **options)
    assert found.parameters[0] == pytest.approx(expected, rel=1e-10)
