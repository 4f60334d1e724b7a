"""A pandas object is matched by its labels, or refused."""

import numpy as np
import pytest

import mvexact as mv
from mvexact.errors import InvalidArgument, InvalidPolicy
from mvexact.model.features import read_features, read_state_weights
from mvexact.model.policies import read_policy

pd = pytest.importorskip("pandas")

FOREST = mv.examples.forest()
STATES, ACTIONS = ["a", "b", "c"], ["x", "y", "z"]


def test_a_policy_goes_by_its_columns():
    for policy in pd.DataFrame({"cut": [1, 1, 1], "wait": [0, 0, 0]}), pd.Series(["cut"] * 3):
        assert mv.evaluate(FOREST, policy).value.tolist() == [0, 1, 2]


@pytest.mark.parametrize("seed", range(10))
def test_shuffling_rows_and_columns_changes_nothing(seed):
    random = np.random.default_rng(seed)

    def shuffled(values, *axes):
        labelled = (pd.Series if values.ndim == 1 else pd.DataFrame)(values, *axes)
        for axis in range(len(axes)):
            labelled = labelled.sample(frac=1, axis=axis, random_state=random)
        return labelled

    moves, table = random.dirichlet(np.ones(3), (3, 3)), random.dirichlet(np.ones(3), 3)
    vector, available = table[0], np.tri(3, dtype=bool)
    frame, series = shuffled(table, STATES, ACTIONS), shuffled(vector, STATES)
    labels = {"states": STATES, "actions": ACTIONS}
    mdp = mv.MDP(moves, table, 0.9, vector, **labels)
    assert mdp == mv.MDP(
        [shuffled(m, ACTIONS, STATES) for m in moves], frame, 0.9, series, **labels
    )
    assert mdp == mdp.replace(start="a").replace(initial=series)
    assert mv.MDP(moves, vector, 0.9, available=available, **labels) == mv.MDP(
        moves, series, 0.9, available=shuffled(available, STATES, ACTIONS), **labels
    )
    chosen = random.permutation(3)
    for read, plain, labelled in [
        (read_policy, table, frame),
        (read_policy, table, [shuffled(row, ACTIONS) for row in table]),
        (read_policy, chosen, shuffled(chosen, STATES)),
        (read_policy, chosen, shuffled(np.array(ACTIONS)[chosen], STATES)),
        (read_policy, mv.EpsilonGreedyPolicy(table, 0.1), mv.EpsilonGreedyPolicy(frame, 0.1)),
        (lambda mdp, x: read_policy(mdp, x, batch=True), [table, table], [frame, frame]),
        (read_features, table, shuffled(table, STATES)),
        (read_state_weights, vector, series),
        (lambda mdp, x: read_state_weights(mdp, x, pairs=True), table, frame),
        (mv.features.aggregation, chosen, shuffled(chosen, STATES)),
        (mv.features.tabular, chosen > 0, shuffled(chosen > 0, STATES)),
        (lambda mdp, x: mv.features.polynomial(mdp, 2, positions=x), vector, series),
    ]:
        assert np.array_equal(read(mdp, labelled), read(mdp, plain))


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (pd.DataFrame({"cut": [1] * 3, "rest": [0] * 3}), "columns of policy, 'rest' is not among"),
        (pd.DataFrame({"cut": [1] * 3}), "'wait' is missing"),
        (pd.Series([1, 1, 1], [0, 1, 1]), "1 is repeated"),
        (pd.Series([1, 1, 1], [1, 2, 3]), "index of policy, 3 is not among"),
        (pd.Series(["cut", "cut", "burn"]), "holds 'burn'"),
    ],
)
def test_labels_that_do_not_fit_are_refused(policy, message):
    with pytest.raises(InvalidPolicy, match=message):
        mv.evaluate(FOREST, policy)


def test_numbers_that_may_be_labels_or_positions_are_refused():
    mdp = mv.MDP(np.ones((1, 2, 1)), [0], 0.9, states=["only"], actions=[1, 2])
    assert read_policy(mdp, pd.Series([2])).tolist() == [[0, 1]]
    assert read_policy(mdp, pd.Series([1], name="action")).tolist() == [[1, 0]]
    with pytest.raises(InvalidPolicy, match="labels or positions"):
        read_policy(mdp, pd.Series([1]))
    with pytest.raises(InvalidPolicy, match="0 is not among"):
        read_policy(mdp, pd.DataFrame([[0, 1]]))


def test_softmax_parameters_must_be_in_the_models_order():
    logits = pd.DataFrame({"wait": [0, 0, 0], "cut": [800, 800, 800]})
    assert mv.evaluate(FOREST, mv.SoftmaxPolicy.tabular(logits)).value.tolist() == [0, 1, 2]
    for policy in [
        mv.SoftmaxPolicy.tabular(logits[["cut", "wait"]]),
        mv.SoftmaxPolicy.per_action(np.ones((3, 1)), pd.DataFrame([1, 0], ["cut", "wait"])),
    ]:
        with pytest.raises(InvalidPolicy, match="not in the model's order"):
            mv.evaluate(FOREST, policy)


def test_the_toolbox_layout_goes_by_label():
    moves = pd.DataFrame([[0, 1.0], [0, 1]])
    expected = mv.from_mdptoolbox([moves.to_numpy()], [1, 2], 0.9)
    assert mv.from_mdptoolbox([moves[[1, 0]]], pd.Series([2, 1], [1, 0]), 0.9) == expected
    named = pd.DataFrame([[0.9, 0.1], [0.5, 0.5]], ["b", "a"], ["b", "a"])
    turned = named.iloc[::-1, ::-1]
    expected = mv.MDP([[[0.9, 0.1]] * 2, [[0.5, 0.5]] * 2], [1, 2], 0.9, states=["b", "a"])
    paid = pd.DataFrame([[2, 2], [1, 1]], ["a", "b"], ["a", "b"])
    for rewards in [1, 2], paid["a"], [paid, paid]:
        assert mv.from_mdptoolbox([named, turned], rewards, 0.9) == expected
    with pytest.raises(InvalidArgument, match="to_numpy"):
        mv.from_mdptoolbox([named, named.set_axis(["a", "c"])], [1, 2], 0.9)


def test_labels_that_nothing_matched_are_refused():
    named, frame = pd.Series({"v": 2, "u": 1}), pd.DataFrame(np.tri(3, 2), columns=["u", "v"])
    result = mv.evaluate(FOREST)
    for use in [
        lambda: mv.approximation_errors(result, frame, named),
        lambda: mv.approximation_errors(result, frame, [named, named]),
        lambda: mv.features.gaussian(FOREST, named.to_frame().T, 1, positions=frame),
        lambda: mv.SoftmaxPolicy(np.ones((3, 2, 2)), named),
    ]:
        with pytest.raises(mv.MvexactError, match=r"labels \['v', 'u'\].*to_numpy"):
            use()


def test_weights_for_each_action_go_by_the_features_names():
    frame = pd.DataFrame(np.tri(3, 2), columns=["u", "v"])
    weights = pd.DataFrame({"v": [2, 4], "u": [1, 3]})
    assert mv.SoftmaxPolicy.per_action(frame, weights).parameters.tolist() == [1, 2, 3, 4]


def drawn(result, estimates):
    ax = pytest.importorskip("matplotlib.figure").Figure().subplots()
    return mv.plots.values(result, estimates=estimates, ax=ax).lines[-1].get_ydata()


@pytest.mark.parametrize("states", [STATES, [2, 0, 1]])
@pytest.mark.parametrize(
    "use",
    [
        drawn,
        lambda result, v: drawn(result, [v, v]),
        lambda result, v: mv.approximation_errors(result, np.eye(3), v),
        lambda result, v: mv.approximation_errors(result, np.eye(3), [v, v]),
        lambda result, v: (
            mv.theory.td_moments(result.mdp, step_size=0.1, updates=2, initial_coefficients=v).mean
        ),
    ],
)
def test_estimates_of_a_table_go_by_label(use, states):
    result = mv.evaluate(mv.MDP(np.full((3, 1, 3), 1 / 3), [1, 2, 3], 0.5, states=states))
    values = pd.Series([1.0, 5, 2], states)
    shuffled = values.sort_index(ascending=states != STATES)
    assert np.array_equal(use(result, shuffled), use(result, values.to_numpy()))


def test_a_checked_function_answers_by_label():
    def backwards(mdp, policy):
        return pd.Series(mv.evaluate(mdp, policy).value, mdp.states)[::-1]

    mv.testing.check_evaluation(backwards, examples=5)


def test_a_batch_of_action_positions():
    positions = np.array([[0, 1, 1], [1, 1, 0]])
    for mdp in FOREST, FOREST.exact():
        alone = [mv.evaluate(mdp, row).value.tolist() for row in positions]
        found = mv.evaluate(mdp, positions).value.astype(float)
        assert found == pytest.approx(np.array(alone, dtype=float), rel=1e-12)
    with pytest.raises(InvalidPolicy, match=r"policy\[1, 2\] is 2"):
        mv.evaluate(FOREST, [[0, 1, 1], [1, 1, 2]])
    with pytest.raises(InvalidPolicy, match=r"shape \(2, 3\)"):  # one policy, transposed
        mv.evaluate(FOREST, [[0, 1, 1], [1, 0, 0]])


def test_a_result_is_no_policy():
    with pytest.raises(InvalidPolicy, match=r"pass its \.policy"):
        mv.evaluate(FOREST, mv.optimize(FOREST))
