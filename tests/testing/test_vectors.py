"""The vectors, read as a program in another language would read them."""

import json
from fractions import Fraction

import numpy as np
import pytest

from mvexact import MDP
from mvexact.errors import InvalidArgument, LimitExceeded
from mvexact.testing import write_vectors
from tests.testing import implementations as user


def written(path, **options):
    write_vectors(path / "vectors.json", **options)
    return json.loads((path / "vectors.json").read_text())


def model_of(case):
    model = case["model"]
    return MDP.from_outcomes(model["outcomes"], model["discount"], model["initial"])


def test_float_answers_agree_with_independent_code(tmp_path):
    document = written(tmp_path, count=15)
    assert len(document["models"]) == len(document["rollouts"]) == 15
    for case in document["models"]:
        mdp, policy, answers = model_of(case), np.array(case["policy"]), case["answers"]
        assert type(case["model"]["discount"]) is float
        if mdp.discount == 1:
            assert "mean_reward" not in answers
            continue
        assert answers["value"] == pytest.approx(user.value(mdp, policy))
        objective = user.objective(mdp, policy, case["risk_aversion"])
        assert answers["objective"] == pytest.approx(objective)
        assert answers["optimal_value"] == pytest.approx(user.value(mdp, user.all_ties(mdp)))
    for case in document["rollouts"]:
        names = "rewards", "values", "next_values", "terminated", "truncated", "discount"
        rollout, answers = [np.array(case[name]) for name in names], case["answers"]
        assert answers["advantage"] == pytest.approx(user.gae(*rollout, case["trace_decay"]))
        assert answers["n_step_return"] == pytest.approx(user.n_step(*rollout, case["steps"]))


def test_exact_answers_are_equal_as_fractions(tmp_path):
    for case in written(tmp_path, count=5, exact=True)["models"]:
        values = user.fraction_value(model_of(case), case["policy"])
        assert values == list(map(Fraction, case["answers"]["value"]))


def test_the_seed_fixes_the_file_and_a_larger_count_extends_it(tmp_path):
    three = written(tmp_path, count=3)["models"]
    assert written(tmp_path, count=2)["models"] == three[:2]
    assert written(tmp_path, count=3, seed=1)["models"] != three


@pytest.mark.parametrize("exact", [False, True])
def test_an_unavailable_action_is_written_as_zero(tmp_path, exact):
    document = written(tmp_path, count=6, exact=exact)
    entries = [
        case["answers"][name][s][a]
        for case in document["models"]
        for s, a in np.argwhere(~model_of(case).available)
        for name in ("action_value", "advantage", "optimal_action_value", "transformed_advantage")
    ]
    assert document["format_version"] == 1 and set(map(Fraction, entries)) == {0}


def test_bad_counts_are_refused(tmp_path):
    with pytest.raises(InvalidArgument):
        written(tmp_path, count=0)
    with pytest.raises(LimitExceeded):
        written(tmp_path, count=10**9)
