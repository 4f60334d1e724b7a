"""Grids are heat maps, and only ordered states are joined by a line."""

import numpy as np
import pytest

import mvexact as mv
from mvexact import plots

pytest.importorskip("matplotlib").use("Agg")

LEFT, DOWN, RIGHT, UP = (0, -1), (1, 0), (0, 1), (-1, 0)


@pytest.fixture
def ax():
    return plots.panels(1, 1)[1][0, 0]


def arrows(ax):
    """Each arrow's cell, and its direction."""
    (quiver,) = ax.collections
    steps = np.column_stack([quiver.V, quiver.U])
    cells = np.rint(np.column_stack([quiver.Y, quiver.X]) + steps / 2).astype(int)
    return {
        (tuple(c), tuple(s)) for c, s in zip(cells.tolist(), np.sign(steps).tolist(), strict=True)
    }


def marked(ax, name):
    return {(y, x) for line in ax.lines if line.get_gid() == name for x, y in line.get_xydata()}


def test_frozen_lake(ax):
    lake = mv.from_gymnasium("FrozenLake-v1", 0.99)
    best = mv.optimize(lake)
    plots.values(best, ax=ax)
    assert ax.images[0].get_array().filled() == pytest.approx(best.value.reshape(4, 4))
    assert marked(ax, "start") == {(0, 0)}
    assert marked(ax, "end state") == {(1, 1), (1, 3), (2, 3), (3, 0)}
    assert marked(ax, "end state, with a reward") == {(3, 3)}
    moves = [(LEFT, DOWN, RIGHT, UP)[action] for action in best.policy.argmax(axis=1)]
    frozen = set(range(16)) - {5, 7, 11, 12, 15}
    assert arrows(ax) == {(divmod(state, 4), moves[state]) for state in frozen}
    assert ax.texts[0].get_text() == "0.542"


@pytest.mark.parametrize("name", ["CliffWalking-v1", "CliffWalkingSlippery-v1"])
@pytest.mark.parametrize("action", range(4))
def test_the_cliffs_arrows_are_gymnasiums(ax, name, action):
    plots.policy(mv.evaluate(mv.from_gymnasium(name, 0.9), [action] * 48), ax=ax)
    assert {step for _, step in arrows(ax)} == {(UP, RIGHT, DOWN, LEFT)[action]}
    assert marked(ax, "never entered") == {(3, column) for column in range(1, 11)}
    assert marked(ax, "end state") == {(3, 11)}


def maze(exact=None):
    def step(cell, move):
        target = cell[0] + move[0], cell[1] + move[1]
        if target == (1, 3):
            return [(1, "out", 1, True)]
        is_open = target in {(r, c) for r in (1, 2) for c in (0, 1, 2)} - {(2, 1)}
        return [(1, target if is_open else cell, 0)]

    return mv.MDP.from_function(step, [LEFT, DOWN, RIGHT, UP], 0.5, start=(2, 0), exact=exact)


@pytest.mark.parametrize("exact", [False, True])
def test_labels_place_the_cells_and_a_wall_is_blank(ax, exact):
    plots.values(mv.optimize(maze(exact)), ax=ax)
    assert ax.images[0].get_array().tolist() == [[0.25, 0.5, 1], [0.125, None, 0.5]]
    assert ((2, 0), UP) in arrows(ax)


def test_a_grid_is_kept_by_files_and_variants(ax, tmp_path):
    mv.save(mv.examples.gridworld(), tmp_path / "cells.csv")
    assert plots.values(mv.evaluate(mv.load(tmp_path / "cells.csv", 0.9)), ax=ax).images
    mv.save(mv.examples.garnet(6).replace(grid=(2, 3)), tmp_path / "grid.json")
    loaded = mv.load(tmp_path / "grid.json", start=0)
    assert loaded.exact().replace(discount=0.5).map_rewards(abs).grid == (2, 3)
    with pytest.raises(mv.MvexactError, match="6 cells in all"):
        loaded.replace(grid=(2, 2))


def test_actions_that_are_no_moves_are_named_as_text(ax, tmp_path):
    cells, names = [(r, c) for r in (0, 1) for c in (0, 1)], [r"$\bad{$", "b"]
    mdp = mv.MDP(np.full((4, 2, 4), 0.25), np.eye(4, 2), 0.5, states=cells, actions=names)
    plots.values(mv.optimize(mdp), ax=ax)
    assert not ax.collections
    assert [text.get_text() for text in ax.texts[:2]] == [r"\$\bad{\$", "b"]
    plots.save(ax.figure, tmp_path / "figure.svg")


@pytest.mark.parametrize(
    ("mdp", "kind"),
    [
        (mv.examples.chain_walk(), "line"),
        (mv.examples.forest(100), "line"),
        (mv.examples.garnet(20), "bars"),
        (mv.examples.garnet(100), "dots"),
        (mv.MDP.from_chain(np.eye(6, k=1) + np.eye(6, k=-5), range(6), states="abcdef"), "bars"),
        (mv.MDP.from_chain(np.eye(2), [1, 2], states=[(0, 0), (900, 900)]), "bars"),
    ],
)
def test_only_ordered_states_are_joined(ax, mdp, kind):
    result = mv.evaluate(mdp)
    plots.values(result, estimates=result.value + 1, ax=ax)
    assert {line.get_linestyle() for line in ax.lines} == {"-" if kind == "line" else "None"}
    heights = [bar.get_height() for bar in ax.patches]
    assert heights == pytest.approx(result.value if kind == "bars" else [])


def test_every_name_is_on_the_axis(ax):
    names = [f"grade {letter}" for letter in "ABCDEFGHIJKLMNOPQRSTUVWXYZ"]
    plots.distribution(mv.evaluate(mv.MDP.from_chain(np.eye(26), states=names)), ax=ax)
    assert [label.get_text() for label in ax.get_xticklabels()] == names
    assert "long run" in ax.get_ylabel()


@pytest.mark.parametrize(
    ("options", "said"), [({"horizon": 3}, "at time 0"), ({"criterion": "average"}, "bias h")]
)
def test_pages_of_the_other_criteria(tmp_path, options, said):
    best = mv.optimize(mv.examples.slippery_grid(2), **options)
    for save in plots.save_optimum, plots.save_evaluation:
        save(best, tmp_path / "figure.svg")
        assert said in (tmp_path / "figure.svg").read_text(encoding="utf-8")


def test_a_cell_that_is_never_entered_sets_no_colour(ax):
    moves = {(0, 0): (0, 1), (0, 1): (0, 0), (1, 0): (0, 0), (1, 1): (0, 0)}
    paid = dict(zip(moves, [1, 2, -100, 100], strict=True))
    rules = {cell: [[(1, after, paid[cell])]] for cell, after in moves.items()}
    plots.values(mv.evaluate(mv.MDP.from_outcomes(rules, 0, start=(0, 0))), ax=ax)
    assert ax.images[0].get_clim() == (1, 2)


def test_close_breakpoints_get_different_labels(ax):
    gambles = [(0, 0), (0.10802, 1), (0.21603, 2)]  # each one's mean and variance
    rules = [[[(0.5, 0, mean + x * spread**0.5) for x in (-1, 1)] for mean, spread in gambles]]
    plots.frontier(mv.frontier(mv.MDP.from_outcomes(rules, 0.5)), ax=ax)
    assert [text.get_text() for text in ax.texts] == ["λ = 0.10801", "λ = 0.10802"]


def test_the_legend_of_a_return_hides_nothing(ax):
    plots.return_distribution(mv.evaluate(mv.examples.forest(), horizon=3), ax=ax)
    ax.figure.draw_without_rendering()
    assert ax.get_legend().get_window_extent().y1 < ax.xaxis.label.get_window_extent().y0
