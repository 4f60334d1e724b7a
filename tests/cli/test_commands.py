import json
import subprocess
import sys
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
import sympy
from typer.testing import CliRunner

import mvexact as mv
from mvexact.cli import terminal
from mvexact.cli.app import app
from mvexact.core.quantities import QUANTITIES


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*words, status=0):
    result = CliRunner().invoke(app, [str(word) for word in words], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def as_json(*words, status=0):
    return json.loads(run(*words, "--json", status=status))


def test_json_has_every_attribute_as_the_library_gives_it():
    printed = as_json("evaluate", "chain-walk", "--risk-aversion", "0.05", "--start", "3")
    result = mv.evaluate(mv.examples.chain_walk().replace(start=3), risk_aversion=0.05)
    for name in QUANTITIES:
        assert np.array_equal(printed[name], getattr(result, name)), name


@pytest.mark.parametrize(
    ("file", "start", "figures"),
    [
        ("inventory.csv", 10, ["15.9796832089", "157.991528848", "14.3997679204"]),
        ("machine.csv", 1, ["-1.15911688494", "6.47223785067", "-1.22383926345"]),
    ],
)
def test_public_models_give_their_known_values_and_pass_the_check(
    public_data, file, start, figures
):
    words = public_data / file, "--discount", "0.9", "--start", start, "--risk-aversion", "0.01"
    printed = run("evaluate", *words)
    assert all(figure in printed for figure in [*figures, f"state {start}", "uniform"])
    assert " 0 failed" in run("check", *words)


def test_frozen_lake_in_fractions():
    words = "gym:FrozenLake-v1", "--discount", "0.9", "--exact"
    assert "7659612720486/1710781045478177" in run("evaluate", *words)
    printed = as_json("check", *words)
    assert (printed["discount"], printed["passed"]) == ("9/10", True)
    assert printed["value"][0] == "7659612720486/1710781045478177"
    assert float(Fraction(printed["volatility"])) == pytest.approx(4.4752561e-4, rel=1e-7)


def test_symbols_and_latex():
    np.save("policy.npy", [0, 0])
    words = (
        "evaluate",
        "puterman",
        "--discount",
        "gamma",
        "--risk-aversion",
        "lam",
        "--policy",
        "policy.npy",
    )
    gamma = sympy.Symbol("gamma")
    found = mv.symbolic.parse_expression(as_json(*words)["value"][0])
    assert sympy.cancel(found - (10 - 11 * gamma) / ((2 - gamma) * (1 - gamma))) == 0
    assert all(word in run(*words, "--latex") for word in (r"\gamma", r"\lambda", r"\frac"))


def test_what_does_not_exist_is_explained_and_the_rest_is_printed():
    assert "No J" in run("evaluate", "boyan")
    printed = as_json("evaluate", "boyan")
    assert (printed["expected_return"], printed["mean_reward"]) == (-24, None)
    assert "discount 1" in printed["notes"]["mean_reward"]


def test_a_long_table_is_abridged():
    printed = run("evaluate", "slippery-grid")
    assert "abridged" in printed
    assert len(printed.splitlines()) < 40


@pytest.mark.parametrize("file", ["best.csv", "best.npy"])
def test_the_optimal_policy_is_written_and_read_back(file):
    words = "chain-walk", "--risk-aversion", "0.07"
    best = as_json("optimize", *words, "--output", file)["objective"]
    assert best == pytest.approx(0.573057 - 0.07 * 23.99413, abs=1e-6)
    for policy in (file, "optimal"):
        assert as_json("evaluate", *words, "--policy", policy)["objective"] == best


def test_frontier():
    assert "0.02584656" in run("frontier", "chain-walk")
    printed = as_json("frontier", "chain-walk", "--exact")
    assert float(Fraction(printed["breakpoints"][-1])) == pytest.approx(0.11715606, abs=1e-8)
    assert len(printed["segments"]) == 7


def test_a_failed_check_exits_with_one(monkeypatch):
    true_audit = mv.estimators.audit(mv.examples.forest())
    spoiled = replace(true_audit, rows=(replace(true_audit.rows[0], verdict="failed"),))
    monkeypatch.setattr(mv.estimators, "audit", lambda *arguments, **options: spoiled)
    assert "FAILED" in run("check", "forest", status=1)


@pytest.mark.parametrize(
    ("claim", "status", "verdict"),
    [
        ("Vlam == (1 + 2*lam*J)*V - lam*M - lam*J**2/(1 - gamma)", 0, "proved"),
        ("-J == J", 1, "refuted"),
    ],
)
def test_prove(claim, status, verdict):
    assert verdict in run("prove", claim, status=status).lower()
    assert as_json("prove", claim, status=status)["verdict"] == verdict


def test_claims_lists_the_whole_registry():
    assert [claim["name"] for claim in as_json("claims")["claims"]] == list(mv.theory.CLAIMS)
    assert "false as printed" in run("claims")


def test_vectors(tmp_path):
    run("vectors", "cases.json", "--count", 2)
    assert len(json.loads((tmp_path / "cases.json").read_text())["models"]) == 2


def test_study(tmp_path):
    written = run("study", "optima", "forest", "--runs", 2, "--folder", "out").split()
    assert {(tmp_path / name).suffix for name in written if (tmp_path / name).exists()} >= {
        ".png",
        ".csv",
    }


@pytest.mark.parametrize("command", ["evaluate", "check", "optimize", "frontier"])
def test_plot(command, tmp_path):
    run(command, "forest", "--plot", "figure.png")
    assert (tmp_path / "figure.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("words", "named"),
    [
        ("evaluate missing.csv --discount 0.9", "missing.csv"),
        ("evaluate chainwalk", "chain-walk"),
        ("evaluate gym:FrozenLake-v1", "--discount"),
        ("evaluate gym:Nowhere-v0 --discount 0.9", "Nowhere"),
        ("evaluate forest --discount 1.5", "1.5"),
        ("evaluate forest --discount nan", "nan"),
        ("evaluate forest --discount 0,9", "0,9"),
        ("evaluate forest --discount 1e999999999", "1e999999999"),
        ("evaluate forest --discount __import__('os')", "--discount"),
        ("evaluate forest --risk-aversion -1", "-1"),
        ("evaluate forest --start 7", "7"),
        ("evaluate forest --policy missing.csv", "missing.csv"),
        ("evaluate forest --quantity worth", "worth"),
        ("evaluate forest --plot figure.xyz", "xyz"),
        ("evaluate boyan --risk-aversion 1", "discount 1"),
        ("optimize forest --discount gamma", "symbol"),
        ("check forest --discount gamma", "symbol"),
        ("prove V==", "the claim ends"),
        ("study nonsense", "nonsense"),
    ],
)
def test_bad_input_is_one_line_and_status_two(words, named):
    printed = run(*words.split(), status=2)
    assert named in printed
    assert len(printed.splitlines()) == 1


def test_labels_are_never_read_as_markup():
    labels = ["[bold]x[/oops]", "\x1b[2J$_"]
    mv.save(mv.MDP([[[0, 1.0]], [[1, 0]]], [1, 0], 0.5, states=labels, start=labels[1]), "m.json")
    printed = run("evaluate", "m.json")
    assert labels[0] in printed
    assert r"\x1b[2J" in printed
    assert r"\$\_" in run("evaluate", "m.json", "--latex")


def test_no_digit_is_printed_that_the_bound_leaves_in_doubt():
    assert terminal.decimal(1.23456789e-20, bound=1e-24) == "1.23e-20"
    assert terminal.decimal(1e-30, bound=1e-24) == "0"


def test_import_and_help_load_nothing_heavy():
    script = (
        "import sys, mvexact.cli\n"
        "sys.argv = ['mvexact', '--help']\n"
        "try: mvexact.cli.main()\n"
        "except SystemExit: print(*sys.modules)"
    )
    printed = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert "frontier" in printed.stdout
    heavy = {"numpy", "scipy", "numba", "sympy", "hypothesis", "matplotlib"}
    assert not heavy & set(printed.stdout.split())
