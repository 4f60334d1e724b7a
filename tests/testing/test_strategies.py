"""Each option's kind of model is valid and reachable, and each strategy shrinks as it says."""

import math
from fractions import Fraction
from random import Random

import numpy as np
import pytest
from hypothesis import Phase, find, given, settings
from hypothesis import strategies as st
from hypothesis.vendor.pretty import pretty
from scipy.sparse.csgraph import connected_components

from mvexact import MDP, evaluate, examples
from mvexact.errors import InvalidArgument, LimitExceeded, NotUnique
from mvexact.testing import Rollout, features, hostile, mdps, policies, rollouts, softmax_policies
from mvexact.testing.search import draw_round
from mvexact.testing.specifications import ModelOptions, random_specification
from tests.testing.implementations import steps_of


def reach(strategy, condition):
    random = Random(0)
    assert any(condition(each) for _ in range(200) for each in draw_round(strategy, random))


def simplest(strategy, condition=lambda _: True):
    no_explaining = settings(max_examples=3000, phases=[Phase.generate, Phase.shrink])
    return find(strategy, condition, settings=no_explaining, random=Random(0))


def with_policy(models, **options):
    return models.flatmap(lambda mdp: st.tuples(st.just(mdp), policies(mdp, **options)))


def chain_of(mdp, policy):
    return np.einsum("sa,sat->st", policy, mdp.transitions)


def reward_depends_on(mdp):
    """How many of (state, action, next state, outcome) it takes to fix the reward."""
    steps = [(s, a, to, k, r) for k, (s, a, _, to, r, _) in enumerate(steps_of(mdp))]
    return next(
        n
        for n in range(1, 5)
        if len({step[:n] for step in steps}) == len({(*step[:n], step[-1]) for step in steps})
    )


@given(with_policy(mdps(structure="ergodic")))
def test_ergodic_models_mix_under_every_policy(case):
    assert (np.linalg.matrix_power(chain_of(*case), 20) > 0).all()
    assert not case[0].termination.any()


@given(with_policy(mdps(structure="periodic", max_states=6)))
def test_periodic_models_are_irreducible_and_never_mix(case):
    chain = chain_of(*case)
    assert connected_components(chain, connection="strong")[0] == 1
    assert not np.linalg.matrix_power(chain, 61).diagonal().any()


@given(with_policy(mdps(structure="reducible")))
def test_reducible_models_have_many_stationary_distributions(case):
    with pytest.raises(NotUnique):
        _ = evaluate(*case).stationary_distribution


@given(mdps(structure="deterministic", termination=False, unavailable_actions=False, exact=True))
def test_switches_hold(mdp):
    assert (mdp.table.counts == 1).all() and not mdp.termination.any()
    assert type(mdp.discount) is Fraction


@pytest.mark.parametrize("termination", [True, False])
@given(data=st.data())
def test_every_policy_ends_at_discount_one(termination, data):
    mdp, policy = data.draw(with_policy(mdps(discount=1, termination=termination)))
    assert mdp.discount == 1 and np.isfinite(evaluate(mdp, policy).value).all()


@pytest.mark.parametrize(("depth", "kind"), [(1, "state"), (2, "action"), (3, "transition")])
def test_rewards_depend_on_no_more_than_they_may(depth, kind):
    @settings(max_examples=10)
    @given(mdps(rewards=kind, min_states=2, min_actions=2))
    def at_most(mdp):
        assert reward_depends_on(mdp) <= depth

    at_most()
    reach(mdps(rewards=kind), lambda mdp: reward_depends_on(mdp) == depth)


REACHABLE = {
    "random rewards": ({}, lambda mdp: reward_depends_on(mdp) == 4),
    "termination": ({}, lambda mdp: mdp.termination.any()),
    "no termination": ({"min_states": 3}, lambda mdp: not mdp.termination.any()),
    "an unavailable first action": ({}, lambda mdp: not mdp.available[:, 0].all()),
    "the largest size": ({}, lambda mdp: mdp.available.shape == (4, 3)),
    "a large model": ({"max_states": 60, "max_actions": 6}, lambda mdp: mdp.n_states > 30),
    "discount 0": ({}, lambda mdp: mdp.discount == 0),
    "a drawn discount": ({"discount": st.floats(0.6, 0.7)}, lambda mdp: 0.6 < mdp.discount < 0.7),
    "a long hostile chain": ({"structure": "hostile"}, lambda mdp: mdp.n_states > 28),
    "a hostile discount": ({"structure": "hostile"}, lambda mdp: mdp.discount == 1 - 2**-53),
    "a hostile offset": ({"structure": "hostile"}, lambda mdp: 9e7 < mdp.table.reward.min() < 2e8),
}


@pytest.mark.parametrize("name", REACHABLE)
def test_a_kind_of_model_is_reachable(name):
    options, condition = REACHABLE[name]
    reach(mdps(**options), condition)


def rarest(mdp):
    return mdp.probabilities.min()


def exact(mdp):
    return evaluate(mdp.exact(literal=True), risk_aversion=1)


def long_run(mdp):
    return exact(mdp).long_run_distribution


def row_defect(mdp):
    return abs(mdp.table.row_sums(mdp.table.probability, mdp.system) - 1)[
        mdp.table.counts > 0
    ].max()


def mean_gain(mdp):
    return long_run(mdp) @ (exact(mdp).policy * mdp.exact(literal=True).expected_rewards).sum(
        axis=1
    )


def first_tip(mdp):
    return long_run(mdp.replace(start=0))[(mdp.n_states - 1) // 2]


def classes(mdp):
    return connected_components(chain_of(mdp, evaluate(mdp).policy)[:2, :2] > 0)[0]


HOSTILITY = {
    "plain": lambda mdp: mdp.termination.any(),
    "tiny rewards": lambda mdp: 0 < abs(mdp.table.reward).max() < 1e-149,
    "huge rewards": lambda mdp: abs(mdp.table.reward).max() >= 1e150,
    **{f"coupling 1e-{k}": lambda m, k=k: math.isclose(rarest(m), 10**-k) for k in (10, 14, 18)},
    "rare reward": lambda mdp: 1e-298 < mean_gain(mdp) < 1e-296,
    "rare loss": lambda mdp: 1e-298 < 1 - mean_gain(mdp) < 1e-296,
    "ring": lambda mdp: rarest(mdp) == 1 and len(set(long_run(mdp))) == 1,
    "alternating": lambda mdp: set(mdp.table.reward) == {1, -1} and mean_gain(mdp) == 0,
    "reducible": lambda mdp: classes(mdp) == 2,
    "offset class": lambda mdp: classes(mdp) == 2 and np.ptp(mdp.table.reward) > 9e7,
    "zero gain": lambda mdp: mdp.table.reward.any() and abs(mean_gain(mdp)) < 1e-15,
    "cancelling objective": lambda mdp: abs(exact(mdp).objective) < 1e-15 * exact(mdp).volatility,
    "shaped": lambda mdp: exact(mdp).return_variance.max() < 1e-20 < exact(mdp).volatility,
    "thirds": lambda mdp: set(mdp.table.probability) == {1 / 3},
    "short thirds": lambda mdp: row_defect(mdp) > 9e-7,
    "float32 softmax": lambda mdp: 1e-9 < row_defect(mdp) < 1e-6,
    "Haddad-Monmege": lambda mdp: mdp.n_states >= 29 and first_tip(mdp) == Fraction(3, 4),
    **{f"logit gap {g}": lambda m, g=g: math.isclose(rarest(m), math.exp(-g)) for g in (40, 600)},
    "nearly certain classes": lambda mdp: classes(mdp) == 2 and rarest(mdp) < 1e-80,
}


@pytest.mark.parametrize("name", hostile.FAMILIES)
def test_a_hostile_family_has_its_trait(name):
    specification = random_specification(Random(1), 4, 2)._replace(terminates=True)
    inputs = hostile.FamilyInputs(
        ModelOptions(), specification, 1 - 1e-5, 81 if name == "Haddad-Monmege" else 6
    )
    assert HOSTILITY[name](hostile.hostile_model(inputs, hostile.FAMILIES[name], offset=0))


@pytest.mark.campaign
@pytest.mark.parametrize("name", hostile.FAMILIES)
def test_a_hostile_family_is_reachable(name):
    reach(mdps(structure="hostile"), HOSTILITY[name])


@given(with_policy(mdps(structure="hostile", max_states=3, max_actions=2), kind="hostile"))
def test_hostile_models_keep_to_the_sizes_and_can_be_evaluated(case):
    assert case[0].n_states <= 3 and case[0].n_actions <= 2
    assert np.isfinite(evaluate(*case).value).all()


@given(st.data())
def test_policies_and_features_fit_their_model(data):
    mdp = data.draw(mdps(exact=True))
    positive, chosen = (data.draw(policies(mdp, kind=k)) for k in ("positive", "deterministic"))
    assert np.array_equal(positive > 0, mdp.available) and (positive.sum(axis=1) == 1).all()
    assert ((chosen * mdp.available).max(axis=1) == 1).all()
    matrix = data.draw(features(mdp, max_features=4))
    assert type(matrix[0, 0]) is Fraction
    assert np.linalg.matrix_rank(matrix.astype(float)) == matrix.shape[1]


def test_kinds_of_policies_features_and_rollouts_are_reachable():
    mdp = examples.puterman()
    reach(policies(mdp), lambda policy: 0 < policy[0, 0] < 1)
    reach(policies(mdp, kind="deterministic"), lambda policy: policy[0, 1] == 1)
    reach(policies(mdp, kind="hostile"), lambda policy: 0 < policy[0].min() < 1e-250)
    reach(features(mdp, independent=False), lambda matrix: matrix.shape == (2, 3))
    reach(rollouts(), lambda r: r.terminated[:-1].any() and (r.truncated & ~r.terminated).any())


@given(rollouts(truncation=False, exact=True))
def test_rollouts_are_consistent_within_an_episode(rollout):
    within = ~rollout.terminated[:-1]
    assert np.array_equal(rollout.next_values[:-1][within], rollout.values[1:][within])
    assert not rollout.truncated.any() and type(rollout.advantages()[0]) is Fraction


def test_what_each_strategy_shrinks_to():
    mdp = examples.puterman()
    assert simplest(mdps()) == MDP([[[1.0]]], [0], 0.5)
    assert simplest(mdps(structure="periodic")) == MDP([[[0, 1]], [[1, 0]]], [0, 0], 0.5, start=0)
    assert simplest(mdps(structure="reducible")) == MDP([[[1, 0]], [[0, 1]]], [0, 0], 0.5, start=0)
    assert simplest(policies(mdp)).tolist() == [[1, 0], [1, 0]]
    assert simplest(policies(mdp, kind="positive")).tolist() == [[0.5, 0.5], [1, 0]]
    assert simplest(features(mdp)).tolist() == [[1], [0]]
    assert not simplest(softmax_policies(mdp)).features.any()
    assert simplest(rollouts()) == Rollout([0], [0], [0], [False], [False], 0.5, 0.5)


def test_a_failing_model_shrinks_to_paper_size_and_prints_as_code():
    mdp = simplest(mdps(), lambda mdp: 0 < mdp.termination.max() < 1)
    assert mdp.outcomes == [[[(0.5, 0, 0, False), (0.5, 0, 0, True)]]]
    assert eval(pretty(mdp), {"MDP": MDP}) == mdp


def test_a_policy_survives_the_shrinking_of_its_model():
    drawn = with_policy(mdps(min_actions=2, max_actions=2, max_states=8, unavailable_actions=False))
    mdp, policy = simplest(drawn, lambda case: len(case[1]) > 1 and case[1][1, 0] == 1 / 4)
    assert mdp.n_states == 2 and policy.tolist() == [[1, 0], [1 / 4, 3 / 4]]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: mdps(min_states=3, max_states=2), "max_states is 2"),
        (lambda: mdps(structure="periodic", max_states=1), "from 2 up"),
        (lambda: mdps(structure="cyclic"), "choose one of any, ergodic"),
        (lambda: mdps(discount=1.5), "between 0 and 1"),
        (lambda: policies("chain"), "build a model"),
        (lambda: features(examples.puterman(), min_features=3), "independent=False"),
        (lambda: rollouts(trace_decay=2), "trace_decay"),
    ],
)
def test_bad_options_are_refused(build, message):
    with pytest.raises(InvalidArgument, match=message):
        build()


def test_huge_models_are_refused():
    with pytest.raises(LimitExceeded):
        mdps(max_states=10**9)


@given(mdps() | mdps(discount="999999999999/1000000000000"))
def test_a_float_model_has_no_other_discount_than_it_shows(mdp):
    assert mdp.unrounded_discount == mdp.discount
