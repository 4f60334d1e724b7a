"""The built-in studies, from a few runs each."""

import csv

import numpy as np
import pytest

import mvexact as mv
from mvexact.errors import InvalidArgument, InvalidFile, Undefined
from mvexact.studies import run_built_in

pytest.importorskip("matplotlib")


def rows(path, **wanted):
    with path.open(encoding="utf-8") as file:
        found = [row for row in csv.DictReader(file) if wanted.items() <= row.items()]
    assert found
    return found


def column(path, name, **wanted):
    return np.array([float(row[name]) for row in rows(path, **wanted)])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    written = run_built_in("all", folder=folder, runs=3)
    assert set(written) == {path for path in folder.iterdir() if path.suffix != ".journal"}
    return folder


def test_learning_begins_at_the_uniform_policy_and_ends_as_in_the_thesis(folder):
    table = folder / "optimisation.csv"
    assert column(table, "mean_reward", iteration="0") == pytest.approx([-0.8] * 9)
    neutral, averse = ({"iteration": "150", "risk_aversion": text} for text in ("0.0", "0.07"))
    assert column(table, "mean_reward", **neutral).min() > -0.5
    assert column(table, "volatility", **neutral).min() > 25
    assert column(table, "volatility", **averse).max() < 20
    assert set(column(table, "final_mode", **averse)) <= {0, 14}


def test_both_methods_of_evaluation_settle_at_one_error(folder):
    table, last = folder / "evaluation.csv", {"steps": "50000", "risk_aversion": "0.05"}
    direct, factored = (column(table, f"{name}_error", **last) for name in ("direct", "factored"))
    assert direct == pytest.approx(factored, rel=1e-3)
    assert direct.max() < column(table, "direct_error", steps="100", risk_aversion="0.05").min()


def test_exact_rates_are_the_claimed_ones_and_the_bounds_hold(folder):
    summary = rows(folder / "rates.csv")
    slopes = [float(row["exact_slope"]) for row in summary[:3]]
    assert [slopes[0], slopes[2]] == pytest.approx([-1, -1], abs=0.01)
    assert all(float(row["last_bound_over_measured"]) > 1 for row in summary)


def test_no_learner_beats_the_optimum_and_risk_neutral_mvpi_finds_it(folder):
    table = folder / "optima.csv"
    assert column(table, "shortfall").min() > -1e-12
    assert column(table, "objective", method="MVPI", risk_aversion="0.0").round(6).min() == 0.986147


def test_a_folder_holds_one_model(folder):
    with pytest.raises(InvalidFile, match="mdp changed"):
        run_built_in("optima", mv.examples.chain_walk("B"), folder=folder)


def test_workers_give_the_same_table(folder, tmp_path):
    run_built_in("optima", folder=tmp_path, runs=3, workers=2)
    assert (tmp_path / "optima.csv").read_text() == (folder / "optima.csv").read_text()


def test_settings_follow_the_scale_of_another_model(tmp_path):
    episodic = [[[(0.5, 1, 100), (0.5, 0, -20, True)], [(1, 1, 5)]], [[(1, 0, 0)], []]]
    run_built_in("optimisation", mv.MDP.from_outcomes(episodic, "1/2"), folder=tmp_path, runs=1)
    assert set(column(tmp_path / "optimisation.csv", "risk_aversion")) == {0, 0.005, 0.007}


def test_bad_requests(tmp_path):
    with pytest.raises(InvalidArgument, match="choose one of chapter-6"):
        run_built_in("chapter-7", folder=tmp_path)
    with pytest.raises(Undefined, match="discount below 1"):
        run_built_in("rates", mv.examples.boyan(), folder=tmp_path)
    fork = mv.MDP([[[0, 0.5, 0.5]], [[0, 1, 0]], [[0, 0, 1]]], [0, 1, 2], 0.9)
    with pytest.raises(Undefined, match="one long path"):
        run_built_in("evaluation", fork, folder=tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.campaign
def test_200_runs_match_an_independent_implementation(tmp_path):
    """Means of 200 runs of another program. A difference of two means passes 4.5 of its standard
    errors about once in 150,000 tries, so six of them raise a false alarm once in 25,000."""
    run_built_in("optimisation", folder=tmp_path)
    theirs = {"0.0": (-0.186, 30.1), "0.05": (-0.606, 23.9), "0.07": (-0.944, 14.9)}
    for aversion, means in theirs.items():
        pairs = zip(("mean_reward", "volatility"), means, (0.0005, 0.05), strict=True)
        for name, mean, rounding in pairs:
            ours = column(
                tmp_path / "optimisation.csv", name, iteration="150", risk_aversion=aversion
            )
            assert abs(ours.mean() - mean) < rounding + 4.5 * ours.std() * np.sqrt(2 / 200)


def test_measured_variances_follow_the_exact_ones_at_short_horizons(folder):
    table, short = folder / "off-policy.csv", {"greedy_share": "0.2", "horizon": "4"}
    exact, measured = (column(table, name, **short) for name in ("exact", "measured"))
    assert measured == pytest.approx(exact, rel=0.1)
    assert exact.tolist() == sorted(exact, reverse=True)
