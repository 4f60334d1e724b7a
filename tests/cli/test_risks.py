"""The `risk` and `chain` commands, and the figure of the return's law."""

import re
from fractions import Fraction as F
from pathlib import Path

import numpy as np
import pytest

import mvexact as mv
from mvexact.solvers.risk.arguments import Levels
from mvexact.solvers.risk.intervals import bounds_from_moments
from mvexact.solvers.risk.returns import law_to_show
from tests.cli.test_commands import HEADER, as_json, empty_folder, run  # noqa: F401

COIN = f"{HEADER}\ns,go,s,1/2,0\ns,go,s,1/2,1\n"
FORK = f"{HEADER}\n[b]a,go,x,1/4,0\n[b]a,go,z,3/4,0\nx,go,y,1,0\ny,go,x,1,0\nz,go,z,1,0\n"


def written(text):
    Path("model.csv").write_text(text)
    return "model.csv"


def test_chain_needs_no_discount_and_goes_by_label():
    words = "chain", written(FORK), "--start", "[b]a", "--target", "y", "--exact"
    printed = as_json(*words)
    by_label = {
        name: dict(zip(printed["states"], printed[name], strict=True))
        for name in ("probability", "mean_time", "long_run_distribution")
    }
    assert dict(zip(map(tuple, printed["recurrent_classes"]), printed["periods"], strict=True)) == {
        ("x", "y"): 2,
        ("z",): 1,
    }
    assert (printed["transient_states"], printed["stationary_distribution"]) == (["[b]a"], None)
    assert by_label["probability"] == {"[b]a": "1/4", "x": "1", "y": "1", "z": "0"}
    assert by_label["mean_time"] == {"[b]a": None, "x": "1", "y": "0", "z": None}
    assert by_label["long_run_distribution"] == {"[b]a": "0", "x": "1/8", "y": "1/8", "z": "3/4"}
    assert re.search(r"\[b\]a +0 +1/4 +∞", run(*words))
    within = [as_json(*words, "--horizon", steps)["probability_from_start"] for steps in (1, 2)]
    assert within == ["0", "1/4"]


def test_chain_abridges_a_large_model():
    assert len(run("chain", "slippery-grid", "--termination").splitlines()) < 60


def test_the_optimum_is_that_of_the_horizon():
    pytest.importorskip("gymnasium")
    words = "gym:FrozenLake-v1", "--horizon", 100, "--policy", "optimal"
    success = pytest.approx(0.7441902878292673, rel=1e-12)
    assert as_json("chain", *words, "--target", 15)["probability_from_start"] == success
    assert "0.744190287829" in run("chain", *words, "--target", 15)
    assert as_json("risk", *words)["return"]["distribution"]["probabilities"][1] == success
    assert "time-varying" in run("chain", *words, status=2)


def test_risk_lists_a_finite_law_in_fractions():
    words = "--horizon", 2, "--exact", "--level", "1/4", "--level", 0.5
    printed = as_json("risk", written(COIN), *words, "--order", 1)
    found = printed["return"]
    assert found["distribution"]["probabilities"] == ["1/4", "1/2", "1/4"]
    assert (found["quantile"], found["cvar"]) == (["0", "1"], ["0", "1/2"])
    assert (found["semi_deviation"], printed["reward"]["variance"]) == ("1/4", "1/4")


@pytest.mark.parametrize("width", [(), ("--width", 0.3), ("--width", 1e-4)])
def test_printed_intervals_hold_those_of_the_json_and_the_truth(width):
    words = "risk", written(COIN), "--discount", 0.5, "--level", 0.25, *width
    found = as_json(*words)["return"]  # G is uniform on [0, 2]
    printed = re.findall(r"\[(\S+), (\S+)\]", run(*words))
    intervals = [*found["quantile"], *found["cvar"]]
    for (lower, upper), interval, truth in zip(printed, intervals, (0.5, 0.25), strict=True):
        assert F(lower) <= interval["lower"] <= truth <= interval["upper"] <= F(upper)
        assert F(upper) - F(lower) <= found["width"] <= (width[1] if width else 0.002)


def test_the_chosen_width_is_brief_and_useful():
    found = as_json("risk", "slippery-grid", "--policy", "optimal")["return"]
    assert found["width"] < found["variance"] ** 0.5 / 2
    best = mv.optimize(mv.examples.slippery_grid())
    assert law_to_show(best, None, None).lattice.load < 0.03


def test_with_no_quick_law_the_rest_is_printed():
    words = "risk", "slippery-grid", "--option", "size=50"
    printed = run(*words)
    assert re.search(r"mean +-99.56 .*\n.*\nquantile at 0.05 +\[-100.1, -98.4\]", printed)
    assert re.search("No law of the return G.*--width", printed)
    assert as_json(*words)["return"]["distribution"] is None
    assert printed in run(*words, "--plot", "law.png", status=2)


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("level", ["1/100", "1/5", "1/2", "99/100", "1"])
def test_bounds_from_moments_hold_the_listed_measures(level, exact):
    """Two values, the lower with chance 1/5, meet Cantelli's bound at that level."""
    bet = [[[("1/5", 0, -3, True), ("4/5", 0, 2, True)]]]
    walk = mv.examples.chain_walk(exact=True)
    for mdp in mv.MDP.from_outcomes(bet, "1/2"), walk:
        result = mv.evaluate(mdp if exact else mdp.floating(), horizon=4)
        quantile, cvar = bounds_from_moments(result, *Levels(level, result.system).each)
        assert mv.risk.return_quantile(result, level) in quantile
        assert mv.risk.return_cvar(result, level) in cvar
        if mdp is not walk and level == "1/5":
            assert cvar.lower == pytest.approx(-3)


def test_risk_says_which_variable_is_missing():
    assert "No step reward R: at discount 1" in run("risk", "boyan")
    printed = as_json("risk", written(COIN), "--criterion", "average", "--level", 0.75)
    assert (printed["return"], printed["reward"]["cvar"]) == (None, ["1/3"])
    assert "--criterion average" in printed["notes"]["return"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("risk forest --level 5", "level is '5'"),
        ("risk forest --width 0", "width is 0"),
        ("risk forest --width 1e-9", "times as large"),
        ("risk forest --order 0.5", "order is '0.5'"),
        ("risk forest --discount 1", "Pass --horizon"),
        ("risk forest --discount g", "symbols"),
        ("chain forest --target 9", "--target is '9'"),
    ],
)
def test_bad_input_is_named(words, message):
    assert message in run(*words.split(), status=2)


def test_the_figure_draws_the_law_and_its_marks():
    pytest.importorskip("matplotlib")
    coin = mv.evaluate(mv.load(written(COIN), discount=0.5))
    listed, bars, steps = mv.plots.panels(1, 3)[1][0]
    mv.plots.return_distribution(coin, 0.5, horizon=2, ax=listed)
    tips = [segment[1].tolist() for segment in listed.collections[0].get_segments()]
    assert tips == [[0, 0.25], [0.5, 0.25], [1, 0.25], [1.5, 0.25]]
    marks = {line.get_label(): line.get_xdata()[0] for line in listed.lines}
    assert marks == {"mean": 0.75, "quantile at 0.5": 0.5, "CVaR at 0.5": 0.25}
    heights, edges, _ = mv.plots.return_distribution(coin, ax=bars).patches[0].get_data()
    # The density is 1/2, and the width of 0.002 lets each edge of a bar move by half of that.
    assert np.abs(heights - np.diff(edges) / 2).max() <= 0.001
    across, up = mv.plots.return_distribution(coin, cumulative=True, ax=steps).lines[-1].get_data()
    assert np.allclose(up, np.array(across) / 2, atol=0.001)
    run("risk", "model.csv", "--discount", 0.5, "--plot", "law.png")
    assert Path("law.png").read_bytes().startswith(b"\x89PNG")


def test_risk_and_frontier_as_latex_tables():
    words = "risk", written(COIN), "--latex", "--discount"
    lines = run(*words, "1", "--horizon", "3", "--exact").splitlines()
    assert (lines[0], lines[-1]) == (r"\begin{tabular}{lrr}", r"\end{tabular}")
    assert r"variance & $\frac{3}{4}$ & $\frac{1}{4}$ \\" in lines
    assert re.search(r"CVaR at 0.05 & \$\[.*\]\$ & \$0\$.*\n.*\n% Each", run(*words, "0.9"))
    gamble = written(f"{COIN}s,rest,s,1,0.4999\n")
    lines = run("frontier", gamble, "--discount", "0.5", "--latex").splitlines()
    assert lines[3:5] == [
        r"$0$ & $\frac{1}{2}$ & $\frac{1}{4}$ \\",
        r"$\frac{1}{2500}$ & $\frac{4999}{10000}$ & $0$ \\",
    ]
    assert "choose one" in run("frontier", "forest", "--latex", "--json", status=2)
