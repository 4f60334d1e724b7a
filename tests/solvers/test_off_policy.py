"""`off_policy` and the off-policy fixed points, on cases worked by hand."""

import math
import pickle
from fractions import Fraction

import numpy as np
import pytest

import mvexact as mv
from mvexact.errors import InvalidArgument, InvalidPolicy, LimitExceeded, Undefined

BANDIT = mv.MDP([[[1], [1]]], [[0, 1]], discount="1/2")
LEANING = [["1/4", "3/4"]]
both_systems = pytest.mark.parametrize("convert", [mv.MDP.exact, mv.MDP.floating])


def test_the_worked_example():
    off = pickle.loads(pickle.dumps(mv.off_policy(BANDIT, LEANING, None)))
    assert off.ratios.tolist() == off.density_ratio.tolist() == [[Fraction(1, 2), Fraction(3, 2)]]
    assert off.moments("ordinary", 2) == (Fraction(9, 8), Fraction(225, 128))
    assert off.moments("per_decision", horizon=2) == (Fraction(9, 8), Fraction(135, 128))
    assert off.moments("doubly_robust", action_values=off.target.action_value).variance == 0


def test_symbols_need_a_horizon():
    from sympy import Rational, Symbol

    p = Symbol("p", positive=True)
    off = mv.off_policy(BANDIT, [1], [[1 - p, p]])
    assert off.moments("ordinary", 1).variance.subs(p, Rational(1, 4)) == 3
    assert mv.expectation(lambda e: e.rewards[0] / p, BANDIT, off.behaviour, horizon=1).mean == 1
    with pytest.raises(Undefined, match="Give a horizon"):
        off.moments()


@both_systems
@pytest.mark.parametrize(("chance", "is_finite"), [(0.8, False), (0.81, False), (0.8101, True)])
def test_the_variance_is_infinite_from_a_spectral_radius_of_one(convert, chance, is_finite):
    """γ²K is 0.81/chance, and each step adds (1/chance − 1)V²."""
    mdp = convert(BANDIT.replace(discount="9/10"))
    mean, variance = mv.off_policy(mdp, [1], [[1 - chance, chance]]).moments()
    expected = 100 * (1 / chance - 1) / (1 - 0.81 / chance) if is_finite else math.inf
    assert (mean, variance) == pytest.approx((10, expected), rel=1e-10)


def loop(entry, inside, leaving, discount):
    """Action 0 stays in state 1 with chance 3/4, and action 1 ends. The target takes action 0."""
    stays = [("3/4", 1, inside, False), ("1/4", 1, leaving, True)]
    rows = [[[(1, 1, entry, False)], []], [stays, [(1, 1, 0, True)]]]
    return mv.MDP.from_outcomes(rows, discount, start=0)


@both_systems
@pytest.mark.parametrize(
    ("mdp", "ordinary", "per_decision"),
    [
        (loop(1, 0, 0, "1/2"), math.inf, 0),
        # E[G²] = Σ (1/4)ⁿ⁺¹(3/2)ⁿ(1/2) = 1/5, and the mean is 1/5.
        (loop(0, 0, 1, "1/2"), Fraction(4, 25), Fraction(4, 25)),
        (loop(0, 0, 1, 1), math.inf, math.inf),
        (loop(1, 0, -1, 1), 0, math.inf),
        # The second model again, shaped with a potential of 1/5 in the loop.
        (loop("1/10", "-1/10", "4/5", "1/2"), Fraction(4, 25), None),
    ],
    ids=["paid before", "paid after", "undiscounted", "paid back", "shaped"],
)
def test_only_what_can_still_pay_makes_it_infinite(convert, mdp, ordinary, per_decision):
    """In the loop K is 3/2."""
    off = mv.off_policy(convert(mdp), [0, 0], None)
    assert off.moments("ordinary").variance == pytest.approx(ordinary, abs=1e-15)
    if per_decision is not None:
        assert off.moments("per_decision").variance == pytest.approx(per_decision, abs=1e-15)


def test_at_discount_one_the_ratios_stop_where_the_behaviour_has_ended():
    """States 1 and 2 pay nothing and are never left, though the target only passes through 1."""
    mdp = mv.MDP([np.eye(3)[[1, 1]], np.eye(3)[[2, 1]], np.eye(3)[[2, 1]]], [1, 0, 0], 1, start=0)
    assert mv.off_policy(mdp, [0, 0, 0], None).moments("ordinary", 5) == (1, 1)
    found = mv.estimators.importance_sampling(mdp, [0, 0, 0], None, "ordinary", episodes=1, runs=50)
    assert set(found.estimates) == {0, 2}


def test_an_estimate_with_no_noise_has_no_variance_though_truncation_would_add_some():
    off, exact = mv.off_policy(BANDIT.replace(discount="9/10"), [1], None), [[9, 10]]
    assert off.moments("doubly_robust", action_values=exact).variance == 0
    assert off.moments("doubly_robust", 50, action_values=exact).variance > 10**9


@pytest.mark.parametrize(
    ("discount", "options"),
    [
        (0.5, {"estimator": "ordinary"}),
        (1, {"estimator": "doubly_robust", "action_values": [[1, 0]]}),
    ],
)
def test_no_whole_episode_shows_a_target_that_never_ends(discount, options):
    mdp = mv.MDP.from_outcomes([[[(1, 0, int(discount < 1), False)], [(1, 0, 0, True)]]], discount)
    with pytest.raises(Undefined, match=r"for ever.*Give a horizon"):
        mv.off_policy(mdp, [0], None).moments(**options)


def test_on_policy_it_is_the_variance_of_the_return():
    mdp = mv.examples.chain_walk(discount=1 - 2.0**-52)
    off = mv.off_policy(mdp, None, None)
    for estimator in ("ordinary", "per_decision"):
        assert off.moments(estimator).variance == pytest.approx(off.target.total_return_variance)


@pytest.mark.parametrize("build", [lambda: mv.examples.garnet(1500, 2, 3), lambda: ring(1500)])
def test_sparse_models_agree_with_long_horizons(build):
    mdp = build().replace(discount=0.6)
    mild, wild = (mv.off_policy(mdp, np.tile([p, 1 - p], (1500, 1)), None) for p in (0.6, 1))
    assert mild.moments() == pytest.approx(mild.moments(horizon=80), rel=1e-12)
    assert (
        mv.off_policy(mdp.replace(discount=0.9), wild.target.policy, None).moments()[1] == math.inf
    )


def ring(size):
    rows = [[[(1.0, (s + step) % size, s % 3, False)] for step in (1, -1)] for s in range(size)]
    return mv.MDP.from_outcomes(rows, 0.9, start=0)


def test_coverage_is_asked_for_only_where_it_matters():
    mdp = mv.MDP([np.eye(2)] * 2, [0, 1], 0.5, start="a", states="ab", actions=["left", "right"])
    with pytest.raises(InvalidPolicy, match="never takes state 'b', action 'right'"):
        mv.off_policy(mdp, [1, 1], [[0.5, 0.5], [1, 0]])
    wanders = [[0.5, 0.5], [1, 0]]
    assert mv.off_policy(mdp, [0, 1], wanders).density_ratio[1].tolist() == [0, 0]
    with pytest.raises(InvalidPolicy, match="never takes state 'b', action 'right'"):
        mv.td_fixed_point(mv.evaluate(mdp, [0, 1]), [1, 2], behaviour=wanders)


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"estimator": "weighted"}, InvalidArgument, "choose one of"),
        ({"estimator": "doubly_robust"}, InvalidArgument, "needs action_values"),
        ({"action_values": [[0, 1]]}, InvalidArgument, "uses no action_values"),
        ({"estimator": "doubly_robust", "action_values": [0]}, InvalidArgument, "has shape"),
        ({"horizon": 10**6}, LimitExceeded, "Shorten it"),
    ],
)
def test_bad_arguments_are_named(options, error, words):
    with pytest.raises(error, match=words):
        mv.off_policy(BANDIT, LEANING, None).moments(**options)


@both_systems
def test_on_baird_td_is_unstable_and_emphatic_td_is_stable(convert):
    behaviour, target = mv.examples.baird_policies()
    result, features = (
        mv.evaluate(convert(mv.examples.baird()), target),
        mv.examples.baird_features(),
    )
    for algorithm, growth in ("td", 0.23925), ("emphatic", 0):
        options = {"behaviour": behaviour, "algorithm": algorithm}
        matrix = mv.td_system(result, features, **options).matrix.astype(float)
        assert np.linalg.eigvals(matrix).real.max() == pytest.approx(growth, abs=1e-5)
        assert mv.td_fixed_point(result, features, least_norm=True, **options).stable == (
            not growth
        )


@pytest.mark.parametrize("algorithm", ["td", "emphatic", "v_trace"])
def test_the_default_weights_are_the_behaviours(algorithm):
    mdp, features = mv.examples.chain_walk(), mv.examples.chain_walk_features()
    result, behaviour = mv.evaluate(mdp, [1] * 15, 0.05), np.tile([0.6, 0.4], (15, 1))
    options = {"behaviour": behaviour, "algorithm": algorithm, "trace_decay": 0.5}
    weights = mv.visit_weights(mv.evaluate(mdp, behaviour))
    assert mv.td_fixed_point(result, features, **options).values == pytest.approx(
        mv.td_fixed_point(result, features, state_weights=weights, **options).values, rel=1e-9
    )


def test_v_trace_with_no_clips_is_td():
    result, options = mv.evaluate(BANDIT, LEANING), {"behaviour": [[0.5, 0.5]], "trace_decay": 0.5}
    clips = {"weight_clip": math.inf, "trace_clip": math.inf}
    unclipped = mv.td_system(result, [1], algorithm="v_trace", **clips, **options)
    assert unclipped == mv.td_system(result, [1], **options)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"algorithm": "retrace"}, "of pairs"),
        ({"weight_clip": 2}, '"td" has none'),
        ({"algorithm": "v_trace", "trace_clip": -1}, "must be"),
        ({"behaviour": [[1, 1]]}, "in the behaviour"),
    ],
)
def test_bad_options_of_a_fixed_point_are_named(options, words):
    with pytest.raises(InvalidArgument, match=words):
        mv.td_fixed_point(mv.evaluate(BANDIT), [1], **options)


@pytest.mark.parametrize("estimator", ["per_decision", "ordinary"])
def test_a_variance_beyond_floats_is_refused_where_it_overflows(estimator):
    off = mv.off_policy(BANDIT.floating().replace(discount=1), [1], None)
    with pytest.raises(mv.errors.Inaccurate, match="range of floats within 1,024 steps"):
        off.moments(estimator, 50_000)


def test_an_overflow_out_of_reach_does_no_harm():
    two = mv.MDP([[[1.0, 0]] * 2, [[0, 1.0]] * 2], [1, 1], discount=1, start=1)
    off = mv.off_policy(two, [[1, 0], [0.5, 0.5]], None)
    assert off.moments("per_decision", 2000) == pytest.approx((2000, 0), abs=1e-15)


def test_an_estimator_with_no_closed_form_points_to_expectation():
    with pytest.raises(InvalidArgument, match=r"weighted.*choose one of.*mv\.expectation"):
        mv.off_policy(BANDIT, LEANING, None).moments("weighted")


def test_weights_that_overflow_before_any_payment_do_not_matter():
    """π²/b is 4 for waiting and 4/15 for stopping, so E[(WG)²] = Σ (4γ²)ᵗ·4/15."""
    wait, stop = [(1.0, 0, 0.0, False)], [(1.0, 0, 1.0, True)]
    off = mv.off_policy(
        mv.MDP.from_outcomes([[wait, stop]], 0.25), [[0.5, 0.5]], [[1 / 16, 15 / 16]]
    )
    mean, square = Fraction(1, 2) / (1 - Fraction(1, 8)), Fraction(4, 15) / (1 - Fraction(1, 4))
    assert off.moments("ordinary", 1000) == pytest.approx((mean, square - mean**2), rel=1e-14)
