"""Off-policy moments against listed episodes, and fixed points against their definitions."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mvexact as mv
from mvexact import testing
from mvexact.errors import Undefined
from verify.cases import risk_aversions, shares
from verify.referee import Referee, eliminate, fractions, identity, zeros

ESTIMATORS = "ordinary", "per_decision", "doubly_robust"


@st.composite
def two_policies(draw, **options):
    mdp = draw(testing.mdps(exact=True, max_states=3, min_actions=2, max_actions=2, **options))
    target, other = draw(testing.policies(mdp)), draw(testing.policies(mdp))
    share = draw(st.sampled_from([Fraction(1, 2), Fraction(1, 10), Fraction(9, 10)]))
    return mdp, target, share * target + (1 - share) * other


def tables(shape):
    entries = st.lists(st.integers(-3, 3), min_size=math.prod(shape), max_size=math.prod(shape))
    return entries.map(lambda drawn: fractions(drawn).reshape(shape))


def episodes(mdp, policy, horizon):
    """(probability, [(state, action, reward), ...]) for each, from `mdp.outcomes` alone."""

    def onward(state, left):
        for action, outcomes in enumerate(mdp.outcomes[state]):
            for p, successor, reward, ends in outcomes if policy[state, action] else ():
                rests = [(1, [])] if ends or left == 1 else onward(successor, left - 1)
                for chance, rest in rests:
                    yield policy[state, action] * p * chance, [(state, action, reward), *rest]

    for state, start in enumerate(mdp.initial):
        yield from ((start * p, steps) for p, steps in onward(state, horizon) if start)


def estimate(estimator, steps, target, behaviour, discount, q):
    if estimator == "ordinary":
        weight = math.prod(target[s, a] / behaviour[s, a] for s, a, _ in steps)
        return weight * sum(discount**t * reward for t, (_, _, reward) in enumerate(steps))
    later = 0
    for s, a, reward in reversed(steps):
        later = target[s] @ q[s] + target[s, a] / behaviour[s, a] * (
            reward + discount * later - q[s, a]
        )
    return later


@pytest.mark.parametrize("estimator", ESTIMATORS)
@given(two_policies(), st.integers(1, 3), st.sampled_from(range(3)), st.data())
def test_the_recursions_equal_listed_episodes(estimator, problem, horizon, kind, data):
    mdp, target, behaviour = problem
    quantity = ("expected_return", "mean_reward", "mean_square_reward")[kind]
    is_robust = estimator == "doubly_robust"
    q = data.draw(tables(target.shape)) * is_robust
    scale = 1 / sum(mdp.discount**t for t in range(horizon)) if kind else 1

    def of(steps):
        steps = [(s, a, reward ** max(kind, 1)) for s, a, reward in steps]
        return scale * estimate(estimator, steps, target, behaviour, mdp.discount, q)

    listed = [(p, of(steps)) for p, steps in episodes(mdp, behaviour, horizon)]
    mean = sum(p * value for p, value in listed)
    expected = mean, sum(p * (value - mean) ** 2 for p, value in listed)
    options = {"action_values": q if is_robust else None, "quantity": quantity}
    assert mv.off_policy(mdp, target, behaviour).moments(estimator, horizon, **options) == expected

    def of_episode(episode):
        return of(list(zip(episode.states, episode.actions, episode.rewards, strict=True)))

    assert mv.expectation(of_episode, mdp, behaviour, horizon=horizon) == expected


@pytest.mark.parametrize("estimator", ESTIMATORS)
@given(two_policies(discount=st.sampled_from(["1/2", "3/4", 0])), st.data())
def test_no_horizon_is_the_limit_of_long_ones(estimator, problem, data):
    """The variance keeps nearing a finite limit, and keeps growing if the limit is infinite."""
    mdp, target, behaviour = problem
    q = data.draw(tables(target.shape)) if estimator == "doubly_robust" else None
    floats = mv.off_policy(mdp.floating(), target, behaviour)
    try:
        limit = mv.off_policy(*problem).moments(estimator, action_values=q)
    except Undefined:  # the product of the ratios never ends
        assert estimator == "ordinary"
        assert floats.moments(estimator, 120).variance > floats.moments(estimator, 60).variance
        return
    # Rounding the inputs moves a mean that cancels to 0, so its truth is that of the floats.
    stored = np.vectorize(Fraction, otypes=[object])(target.astype(float))
    mean = mv.evaluate(mdp.floating().exact(literal=True), stored / stored.sum(1, keepdims=True))
    assert tuple(floats.moments(estimator, action_values=q)) == pytest.approx(
        (mean.expected_return, limit.variance), rel=1e-9, abs=1e-20
    )
    short, long = (floats.moments(estimator, steps, action_values=q) for steps in (60, 120))
    assert long.mean == pytest.approx(limit.mean, abs=1e-9)
    if limit.variance == math.inf:
        assert long.variance > (1 + 1e-9) * short.variance
    elif limit.variance:  # with no other noise, that of truncation alone may grow
        gaps = [abs(each.variance - float(limit.variance)) for each in (short, long)]
        assert gaps[1] <= max(0.9 * gaps[0], 1e-9 * (1 + long.variance))


@given(two_policies())
def test_the_density_ratio_carries_the_behaviours_occupancy_to_the_targets(problem):
    mdp, target, behaviour = problem
    size = mdp.n_states

    def occupancy(policy):
        matrix = identity(size) - mdp.discount * (policy[:, :, None] * mdp.transitions).sum(axis=1)
        return eliminate(matrix.T, (1 - mdp.discount) * mdp.initial)[0][:, None] * policy

    reweighted = mv.off_policy(*problem).density_ratio * occupancy(behaviour)
    assert (reweighted == occupancy(target)).all()
    assert (reweighted * mdp.expected_rewards).sum() == mv.evaluate(mdp, target).mean_reward


def mean_step(algorithm, problem, features, weights, trace_decay, clips, risk_aversion):
    """A and b of the mean step b − Aω, from each algorithm's c, w and D as dense matrices."""
    mdp, target, behaviour = problem
    (size, actions), discount, P = target.shape, mdp.discount, mdp.transitions
    J, paid = Referee(mdp, target).mean_reward, zeros(size, actions)
    for (s, a), _ in np.ndenumerate(paid):
        for p, _, reward, ends in mdp.outcomes[s][a]:
            tail = -risk_aversion * J**2 * discount / (1 - discount) * ends
            paid[s, a] += p * (reward - risk_aversion * (reward - J) ** 2 + tail)
    errors, traces = (
        np.minimum(target, clips[name] * behaviour) if name in clips else target
        for name in ("weight_clip", "trace_clip")
    )
    if features.ndim == 3:
        kernels = [(P[..., None] * each).reshape(size * actions, -1) for each in (traces, target)]
        weights, means, paid = (weights[:, None] * behaviour).ravel(), 1, paid.ravel()
        features = features.reshape(size * actions, -1)
    else:
        kernels = [(each[:, :, None] * P).sum(axis=1) for each in (traces, errors)]
        means, paid = errors.sum(axis=1), (errors * paid).sum(axis=1)
    unit = identity(len(weights))
    fading = unit - discount * trace_decay * kernels[0]
    step = unit * means - discount * kernels[1]
    if algorithm == "emphatic":
        weights = eliminate(step.T, fading.T @ weights)[0]
    tests = eliminate(fading.T, weights[:, None] * features)[0].T
    return tests @ step @ features, tests @ paid


CLIPS = st.sampled_from([Fraction(1), Fraction(1, 2), Fraction(3, 2)])


@pytest.mark.parametrize(
    ("algorithm", "on_pairs", "names"),
    [
        ("td", False, []),
        ("td", True, []),
        ("emphatic", False, []),
        ("retrace", True, ["trace_clip"]),
        ("v_trace", False, ["weight_clip", "trace_clip"]),
    ],
)
@given(two_policies(), shares, risk_aversions, st.data())
def test_fixed_points_meet_their_definitions(
    algorithm, on_pairs, names, problem, trace_decay, risk_aversion, data
):
    mdp, target, behaviour = problem
    features = data.draw(tables((*target.shape[: 1 + on_pairs], 2)))
    features = features * mdp.available[..., None] if on_pairs else features
    weights = abs(data.draw(tables((mdp.n_states,)))) + 1
    clips = {name: data.draw(CLIPS) for name in names}
    A, b = mean_step(
        algorithm, problem, features, weights / weights.sum(), trace_decay, clips, risk_aversion
    )
    options = {"behaviour": behaviour, "algorithm": algorithm, "trace_decay": trace_decay}
    options |= {"state_weights": weights, **clips}
    exact, floats = (mv.evaluate(each, target, risk_aversion) for each in (mdp, mdp.floating()))
    system = mv.td_system(exact, features, **options)
    assert (system.matrix == -A).all() and (system.vector == b).all()
    determinant = A[0, 0] * A[1, 1] - A[0, 1] * A[1, 0]
    if determinant:
        coefficients = eliminate(A, b)[0]
        fit, rounded = (mv.td_fixed_point(each, features, **options) for each in (exact, floats))
        assert (fit.coefficients == coefficients).all()
        assert rounded.coefficients == pytest.approx(coefficients.astype(float), 1e-8, 1e-9)
        assert fit.stable == rounded.stable == (determinant > 0 and A.trace() > 0)


@given(two_policies(structure="ergodic", termination=False), shares, CLIPS)
def test_tables_find_the_values_that_the_papers_say(problem, trace_decay, clip):
    mdp, target, other = problem
    behaviour = (other + mv.evaluate(mdp).policy) / 2
    result, options = mv.evaluate(mdp, target), {"behaviour": behaviour, "trace_decay": trace_decay}
    clipped = np.minimum(target, clip * behaviour)
    found = mv.td_fixed_point(
        result, identity(mdp.n_states), algorithm="v_trace", weight_clip=clip, **options
    )
    assert (found.values == mv.evaluate(mdp, clipped / clipped.sum(axis=1)[:, None]).value).all()
    pairs = identity(target.size).reshape(*target.shape, -1)[..., mdp.available.ravel()]
    system = mv.td_system(result, pairs, algorithm="retrace", **options)
    assert not (
        system.matrix @ np.asarray(result.action_value)[mdp.available] + system.vector
    ).any()
