"""Models from Gymnasium, QuantEcon and the MDP toolbox."""

from fractions import Fraction

import numpy as np
import pytest
from scipy import sparse

import mvexact as mv
from mvexact.errors import InvalidModel

gym = pytest.importorskip("gymnasium")


def newest(name):
    return max(key for key in gym.registry if key.startswith(f"{name}-v"))


def test_frozen_lake_is_exact_despite_its_two_floats_for_a_third():
    lake = mv.from_gymnasium("FrozenLake-v1", 0.9)
    assert lake.exact() == mv.from_gymnasium(gym.make("FrozenLake-v1"), 0.9, exact=True)
    assert mv.evaluate(lake.exact()).value[0] == Fraction(7659612720486, 1710781045478177)
    assert f"{mv.evaluate(lake).volatility:.7e}" == "4.4752561e-04"


@pytest.mark.parametrize(("name", "best"), [("CliffWalking", -7.458134), ("Taxi", -1.263323)])
def test_termination_belongs_to_the_outcome(name, best):
    mdp = mv.from_gymnasium(newest(name), 0.9)
    moves, value = sparse.csr_array(mdp.transitions.reshape(-1, mdp.n_states)), 0 * mdp.initial
    for _ in range(300):
        value = (mdp.expected_rewards + 0.9 * (moves @ value).reshape(mdp.n_states, -1)).max(axis=1)
    assert round(mdp.initial @ value, 6) == best


def test_one_successor_keeps_its_two_rewards():
    cliff = mv.from_gymnasium(gym.make(newest("CliffWalking"), is_slippery=True), 0.9)
    assert {o.reward for o in cliff.outcomes[36][0] if o.next_state == 36} == {-1, -100}


class Bonus(gym.Wrapper):
    def step(self, action):
        state, reward, *rest = self.env.step(action)
        return state, reward + 1, *rest


@pytest.mark.parametrize(
    "wrap",
    [
        Bonus,
        lambda env: gym.wrappers.ClipReward(env, 0, 0.5),
        gym.wrappers.FlattenObservation,
        lambda env: gym.wrappers.StickyAction(env, 0.25),
        lambda env: gym.wrappers.TimeLimit(gym.wrappers.NormalizeReward(env), 5),
    ],
)
def test_wrappers_that_change_the_steps_are_refused(wrap):
    with pytest.raises(InvalidModel, match=r"wrapper (?!TimeLimit).*env\.unwrapped"):
        mv.from_gymnasium(wrap(gym.make("FrozenLake-v1")), 0.9)


def test_wrappers_that_only_watch_are_taken():
    env = gym.Wrapper(gym.wrappers.RecordEpisodeStatistics(gym.make("FrozenLake-v1")))
    expected = mv.from_gymnasium("FrozenLake-v1", 0.9).replace(start=4)
    assert mv.from_gymnasium(env, 0.9, start=4) == expected


def test_environments_that_p_does_not_describe_are_refused():
    class Shaped(type(gym.make("FrozenLake-v1").unwrapped)):
        def step(self, action):
            return 0, 1, False, False, {}

    for env, message in [
        (gym.make(newest("Taxi"), fickle_passenger=True), "fickle_passenger"),
        ("Blackjack-v1", "no transition table"),
        (Shaped(), "overrides the step"),
        ("FrozenLak-v1", "cannot make 'FrozenLak-v1'"),
        (gym.make_vec("FrozenLake-v1", 2), "one Gymnasium environment"),
    ]:
        with pytest.raises(InvalidModel, match=message):
            mv.from_gymnasium(env, 0.9)


def test_an_environment_with_its_own_reset_needs_a_start():
    class NearTheGoal(type(gym.make("FrozenLake-v1").unwrapped)):
        def reset(self, **options):
            self.s = 14
            return 14, {}

    patched = gym.make("FrozenLake-v1").unwrapped
    patched.reset = lambda **options: (14, {})
    for env in NearTheGoal(), patched:
        with pytest.raises(InvalidModel, match=r"overrides reset.*start="):
            mv.from_gymnasium(env, 0.9)
        assert mv.from_gymnasium(env, 0.9, start=14).initial[14] == 1


# As many actions as states, so that a wrong layout would pass every check of shapes.
MOVES = np.array([[[0.5, 0.5], [0, 1]], [[0.25, 0.75], [1, 0]]])
PAY = np.arange(8.0).reshape(2, 2, 2)


def as_dense(array):
    return array.transpose(1, 0, 2)


def as_sparse(array):
    return [sparse.csr_matrix(matrix) for matrix in as_dense(array)]


def as_cells(array):
    return np.fromiter(as_sparse(array), dtype=object)


def as_dict(array):
    return dict(reversed(list(enumerate(as_dense(array)))))


@pytest.mark.parametrize(
    "layout", [as_dense, as_sparse, as_cells, as_dict, lambda x: as_dense(x).tolist()]
)
def test_toolbox_layouts(layout):
    for theirs, ours in [
        ([1, 2], [1, 2]),
        (PAY[0], PAY[0]),
        (sparse.csr_matrix(PAY[0]), PAY[0]),
        (PAY[0].view(np.matrix), PAY[0]),
        (as_dict(PAY), PAY),
        (as_dense(PAY), PAY),
        (as_sparse(PAY), PAY),
    ]:
        assert mv.from_mdptoolbox(layout(MOVES), theirs, 0.9) == mv.MDP(MOVES, ours, 0.9)


@pytest.mark.parametrize(
    "transitions", [np.ones((3, 2, 3)) / 3, np.eye(2), [], None, "P", {1: np.eye(2)}]
)
def test_toolbox_refuses_other_layouts(transitions):
    with pytest.raises(InvalidModel, match="transitions"):
        mv.from_mdptoolbox(transitions, [0, 0], 0.9)


def test_toolbox_entries_that_repeat_stay_apart():
    moves, pay = (sparse.coo_array((data, ([0, 0], [0, 0]))) for data in ([0.5, 0.5], [1.0, 3.0]))
    assert mv.from_mdptoolbox([moves], [pay], 0.9).table.reward.tolist() == [1, 3]
    with pytest.raises(InvalidModel, match="twice"):
        mv.from_mdptoolbox([moves], pay, 0.9)


def test_quantecon_forms():
    problem = pytest.importorskip("quantecon.markov").DiscreteDP
    rewards = np.array([[5, 10], [-np.inf, -1]])
    expected = mv.MDP(MOVES, rewards, 0.9, available=[[1, 1], [0, 1]])
    assert mv.from_quantecon(problem(rewards, MOVES, 0.9)) == expected
    state, action = [1, 0, 0], [1, 1, 0]
    for layout in np.asarray, sparse.csr_matrix:
        ddp = problem(rewards[state, action], layout(MOVES[state, action]), 0.9, state, action)
        assert mv.from_quantecon(ddp) == expected
    ddp.s_indices, ddp.a_indices = ddp.s_indices.astype(np.uint64), ddp.a_indices.astype(np.uint64)
    assert mv.from_quantecon(ddp) == expected
    ddp.a_indices[1] = 0
    with pytest.raises(InvalidModel, match="state 0, action 0 is listed twice"):
        mv.from_quantecon(ddp)
    with pytest.raises(InvalidModel, match="DiscreteDP"):
        mv.from_quantecon(MOVES)
