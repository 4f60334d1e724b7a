"""`check_unbiased` passes unbiased estimators, and shrinks and explains the others."""

import numpy as np
import pytest

import mvexact as mv
from mvexact.testing import Mismatch, check_unbiased


def weighted_by(weights):
    def estimator(episode, target, behaviour, discount):
        ratios = (target / np.where(behaviour, behaviour, 1))[episode.states, episode.actions]
        return weights(ratios) * episode.rewards @ discount ** np.arange(len(ratios))

    return estimator


@pytest.mark.parametrize("weights", [np.cumprod, np.prod])
def test_importance_sampling_passes(weights):
    check_unbiased(weighted_by(weights), examples=30)


def test_on_policy_no_ratios_are_needed_and_any_truth_will_do():
    def first_action(episode, target, behaviour, discount):
        return np.arange(target.shape[1]) == episode.actions[0]

    check_unbiased(weighted_by(np.ones_like), off_policy=False, examples=30)
    truth = lambda mdp, target, horizon: mdp.initial @ target  # noqa: E731
    check_unbiased(first_action, truth, off_policy=False, models=mv.examples.forest(), examples=10)


@pytest.mark.parametrize(
    ("weights", "cause", "horizon"),
    [
        (np.ones_like, "no ratios", 1),
        (lambda ratios: ratios, "only its own step's ratio", 2),
        (lambda ratios: ratios.clip(max=1).cumprod(), "clipped", 1),
    ],
)
def test_a_biased_one_is_shrunk_and_explained(weights, cause, horizon):
    with pytest.raises(Mismatch) as failure:
        check_unbiased(weighted_by(weights))
    case = failure.value.arguments
    assert cause in failure.value.cause
    assert case["horizon"] == horizon and case["mdp"].n_states <= horizon


def test_weighted_importance_sampling_is_biased():
    def weighted(data, target, behaviour, discount):
        ends = np.flatnonzero(data.terminated | data.truncated) + 1
        parts = [data[a:b] for a, b in zip([0, *ends], ends, strict=False)]
        weights = [
            np.prod(target[p.states, p.actions] / behaviour[p.states, p.actions]) for p in parts
        ]
        returns = [p.rewards @ discount ** np.arange(len(p.rewards)) for p in parts]
        return np.dot(weights, returns) / (sum(weights) or 1)

    with pytest.raises(Mismatch, match="mean is wrong"):
        check_unbiased(weighted, episodes=2)
