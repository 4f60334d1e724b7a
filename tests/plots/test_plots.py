"""The figures hold the right numbers."""

from types import SimpleNamespace

import numpy as np
import pytest
import sympy

import mvexact as mv
from mvexact import plots
from mvexact.errors import InvalidArgument, InvalidFile, Undefined

pytest.importorskip("matplotlib").use("Agg")

WALK = mv.examples.chain_walk()
RESULT = mv.evaluate(WALK, np.tile([0.4, 0.6], (15, 1)), 0.05)


@pytest.fixture
def ax():
    return plots.panels(1, 1)[1][0, 0]


def drawn(ax):
    return {line.get_label(): line.get_ydata() for line in ax.lines}


def test_values_beside_their_projection_and_estimates(ax):
    features, wild = mv.examples.chain_walk_features(), np.full(15, 1e6)
    estimates = [wild, RESULT.value + 1]
    options = {"features": features, "estimates": estimates, "samples": [10, 1000]}
    assert plots.values(RESULT, "value", ax=ax, **options) is ax
    root = np.sqrt(RESULT.stationary_distribution)
    nearest = np.linalg.lstsq(features * root[:, None], RESULT.value * root)[0]
    lines = drawn(ax)
    assert lines["exact"] == pytest.approx(RESULT.value)
    assert lines["projection"] == pytest.approx(features @ nearest)
    assert lines["1,000 samples"] == pytest.approx(RESULT.value + 1)
    assert ax.get_ylim()[1] < 100
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("state", "value V")


def test_without_axes_a_new_figure_is_made():
    from matplotlib import pyplot

    ax = plots.distribution(mv.evaluate(mv.examples.puterman(exact=True, discount=0), [0, 0]))
    assert [bar.get_height() for bar in ax.patches] == [0.5, 0.5]
    pyplot.close(ax.figure)


def test_many_states_are_grouped_and_no_mass_is_lost():
    result = mv.evaluate(mv.examples.garnet(450, 3), np.arange(450) % 3)
    _, ((left, right),) = plots.panels(1, 2)
    heights = plots.distribution(result, ax=left).patches[0].get_data().values
    assert heights == pytest.approx(result.discounted_distribution.reshape(150, 3).sum(axis=1))
    image = plots.policy(result, ax=right).images[0].get_array()
    assert image.filled() == pytest.approx(np.full((3, 150), 1 / 3))
    assert len(left.get_xticks()) <= 10


def test_unavailable_actions_are_left_blank(ax):
    image = plots.policy(mv.evaluate(mv.examples.puterman()), ax=ax).images[0].get_array()
    assert image.tolist() == [[0.5, 1], [0.5, None]]


def test_reward_distribution(ax):
    swap = mv.evaluate(mv.MDP([[[0, 1]], [[1, 0]]], [3, 0], 0.5, start=0))
    tops = [stem[1] for stem in plots.rewards(swap, ax=ax).collections[0].get_segments()]
    assert np.array(tops) == pytest.approx(np.array([[0, 1 / 3], [3, 2 / 3]]))
    assert ax.lines[0].get_xdata()[0] == pytest.approx(2)


def test_the_frontiers_slopes_are_its_labels(ax):
    plots.frontier(mv.frontier(WALK), learners={"mine": RESULT}, ax=ax)
    across, up = np.diff(ax.lines[0].get_xydata(), axis=0).T
    labels = [f"λ = {x}" for x in (0.0258, 0.0517, 0.0651, 0.0835, 0.0925, 0.117)]
    assert [text.get_text() for text in ax.texts] == labels
    assert [f"λ = {slope:.3g}" for slope in up / across] == labels
    assert ax.collections[0].get_offsets().tolist() == [[RESULT.volatility, RESULT.mean_reward]]


def test_a_learning_curve_has_its_band_and_the_optimum(ax):
    runs = np.arange(11.0)[:, None] * [1, 2]
    learned = SimpleNamespace(times=[5, 10], curve=lambda name: runs, optimum=RESULT)
    lines = drawn(plots.learning_curve(learned, "volatility", label="mine", ax=ax))
    assert lines["mine"].tolist() == [5, 10]
    assert lines["optimal policy"][0] == RESULT.volatility
    assert set(ax.collections[0].get_paths()[0].vertices[:, 1]) == {1, 9, 2, 18}


def test_errors_on_log_axes(ax):
    plots.errors([10, 1000], [[1, 0.1], [3, 0.3]], predicted=[2, 0.25], bound=[9, 8], ax=ax)
    assert ax.lines[0].get_ydata().tolist() == [2, 0.2]
    assert ax.collections[0].get_segments()[0].tolist() == [[10, 0], [10, 4]]
    assert [drawn(ax)[name].tolist() for name in ("exact", "bound")] == [[2, 0.25], [9, 8]]
    assert (ax.get_xscale(), ax.get_yscale()) == ("log", "log")


def test_an_audit_in_standard_errors(ax, tmp_path):
    from mvexact.estimators import Audit, Row

    rows = Row("TD", 13, 1, 0.5, 1, "failed", ""), Row("sum", None, None, None, None, "passed", "")
    plots.audit(report := Audit(rows, 1e-3, ()), ax=ax)
    assert ax.lines[0].get_xydata().tolist() == [[24, 0]]
    assert ax.get_xlim()[1] > 24
    assert ax.patches[0].get_width() == 4
    plots.save_audit(report, tmp_path / "audit.pdf")
    assert (tmp_path / "audit.pdf").read_bytes().startswith(b"%PDF")


def test_a_masked_entry_leaves_a_gap(ax):
    row = mv.evaluate(mv.examples.puterman(exact=True)).action_value[1]
    heights = plots.curves([1, 2], row, ax=ax).lines[0].get_ydata()
    assert heights.tolist() == pytest.approx([float(row[0]), np.nan], nan_ok=True)


def test_a_title_does_not_round_the_discount_to_one(tmp_path):
    plots.save_optimum(mv.evaluate(WALK.replace(discount=0.99999999)), tmp_path / "figure.svg")
    assert "γ = 0.99999999," in (tmp_path / "figure.svg").read_text(encoding="utf-8")


def test_labels_stay_text(tmp_path):
    mdp = mv.MDP([[[1]]], [0], 1, states=[r"$\bad{$"], actions=["<b>\0"])
    plots.save_optimum(mv.evaluate(mdp), tmp_path / "figure.svg")
    assert "<b>" not in (tmp_path / "figure.svg").read_text()


def test_pages_are_written(tmp_path):
    plots.save_evaluation(RESULT, tmp_path / "a.png")
    plots.save_evaluation(mv.evaluate(mv.examples.boyan(exact=True)), tmp_path / "b.PNG")
    plots.save_frontier(mv.frontier(mv.examples.baird()), tmp_path / "c.png")
    assert [path.read_bytes()[1:4] for path in tmp_path.iterdir()] == [b"PNG"] * 3


def test_what_cannot_be_drawn_is_refused(ax, tmp_path):
    for name, message in ("figure.txt", "must end in"), ("absent/figure.png", "folder"):
        with pytest.raises(InvalidFile, match=message):
            plots.check_path(tmp_path / name)
    with pytest.raises(Undefined, match="needs numbers"):
        plots.values(mv.evaluate(mv.examples.puterman(discount=sympy.Symbol("g"))), ax=ax)
    for draw, message in [
        (lambda: plots.values(mv.evaluate(WALK, [RESULT.policy] * 2), ax=ax), "one policy"),
        (lambda: plots.values(RESULT, "volatility", ax=ax), "choose one of"),
        (lambda: plots.values(RESULT, estimates=[1, 2], ax=ax), "rows of 15"),
        (lambda: plots.errors([1, 2], [1, 2, 3], ax=ax), "shape"),
    ]:
        with pytest.raises(InvalidArgument, match=message):
            draw()
