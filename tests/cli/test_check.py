"""`mvexact check` with a behaviour policy, and as a table."""

import csv

import pytest
from typer.testing import CliRunner

import mvexact as mv
from mvexact.cli.app import app
from tests.estimators.test_audit import fewer_steps  # noqa: F401


def test_a_behaviour_adds_rows(tmp_path, fewer_steps):  # noqa: F811
    words = ["check", "forest", "--policy", "optimal", "--behaviour", "uniform", "--csv"]
    result = CliRunner().invoke(app, [*words, str(tmp_path / "rows.csv")])
    assert result.exit_code == 0 and "would catch" in result.output
    with (tmp_path / "rows.csv").open(encoding="utf-8-sig") as file:
        rows = {row["name"]: row for row in csv.DictReader(file)}
    assert rows["off-policy TDC"]["verdict"] == "passed"
    assert float(rows["off-policy TDC"]["detectable_error"]) > 0


def test_a_behaviour_that_does_not_cover_the_policy_is_refused():
    result = CliRunner().invoke(app, ["check", "forest", "--behaviour", "optimal"])
    assert result.exit_code == 2 and "the behaviour never takes" in result.output


def test_an_audit_is_a_frame():
    pytest.importorskip("pandas")
    row = mv.estimators.Row("TD", 1.5, 1.0, 0.1, 0.7, "passed", "")
    assert mv.estimators.Audit((row,), 1e-6, ()).to_frame().loc["TD", "estimate"] == 1.5
