import json
import os
import signal
import subprocess
import sys
import time
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import sympy
from typer.testing import CliRunner

import mvexact as mv
from mvexact.cli.app import app
from mvexact.core.quantities import QUANTITIES
from mvexact.plots.digits import decimal

PROGRAM = [sys.executable, "-c", "import mvexact.cli; mvexact.cli.main()"]
HEADER = "state,action,next_state,probability,reward"
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals")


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
    assert as_json("frontier", "chain-walk", "--tolerance", "1e-6")["tolerance"] == 1e-6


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
        ("study forest chain-walk", "forest"),
        ("evaluate forest --columns ignore=x", "--columns"),
        ("evaluate m.csv --columns done", "ROLE=HEADER"),
        ("evaluate m.csv --columns reward=a --columns reward=b", "only once"),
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


def test_latex_commands_do_not_run_into_a_label():
    labels = ["x^n", "s~t", r"a\b", "<--|"]
    mv.save(mv.MDP(np.eye(4)[:, None], [1.0] * 4, 0.5, states=labels), "m.json")
    assert run("evaluate", "m.json", "--latex", "--quantity", "value").splitlines()[1:-1] == [
        r"V(\text{x\textasciicircum{}n}) &= 2 \\",
        r"V(\text{s\textasciitilde{}t}) &= 2 \\",
        r"V(\text{a\textbackslash{}b}) &= 2 \\",
        r"V(\text{\textless{}-{}-\textbar{}}) &= 2",
    ]


def assert_supported(text, truth):
    """A range holds the truth, and digits are right to within a unit of the last."""
    centre, _, radius = text.partition(" ± ")
    unit = Fraction(radius or Decimal(1).scaleb(Decimal(centre).as_tuple().exponent))
    assert abs(Fraction(centre) - truth) <= unit, (text, float(truth))


def test_no_digit_is_printed_that_the_bound_leaves_in_doubt():
    assert decimal(1.23456789e-20, bound=1e-24) == "1.23e-20"
    random = np.random.default_rng(0)
    for _ in range(2000):
        value = float(random.normal() * 10.0 ** random.integers(-30, 30))
        bound = abs(value) * 10 ** random.uniform(-14, 2)
        for sign in -1, 1:
            truth = Fraction(value) + sign * Fraction(0.999 * bound)
            assert_supported(decimal(value, bound=bound), truth)


def test_a_loose_tolerance_prints_fewer_digits(monkeypatch):
    """An entry with digits of its own is still only as good as the tolerance."""
    monkeypatch.setattr(mv.Evaluation, "error_bound", lambda self, name: 1.0)
    words = "evaluate", "forest", "--quantity", "expected_return", "--tolerance", "1e-4"
    truth = mv.evaluate(mv.examples.forest()).expected_return
    assert run(*words).split()[-1] == f"{truth:.3g}"
    assert f"&= {truth:.3g}\n" in run(*words, "--latex")


@pytest.mark.parametrize("exact", [[], ["--exact"]], ids=["float", "exact"])
def test_an_unavailable_action_has_no_value(exact):
    words = "evaluate", "puterman", "--quantity", "action_value", *exact
    printed = as_json(*words)["action_value"]
    assert [[entry is None for entry in row] for row in printed] == [[False, False], [False, True]]
    assert run(*words).count("Q(") == run(*words, "--latex").count("Q(") == 3


@pytest.mark.parametrize("typed", ["0.9", "0.9999999999", "0.999999999999123456789", "1/3"])
def test_the_discount_is_the_number_typed(typed):
    Path("m.csv").write_text(f"{HEADER}\na,go,a,1.0,1.5\n")
    printed = as_json("evaluate", "m.csv", "--discount", typed, "--quantity", "value")
    assert Fraction(str(printed["discount"])) == Fraction(typed)
    truth = Fraction(3, 2) / (1 - Fraction(typed))
    assert isinstance(value := printed["value"][0], float)
    assert abs(Fraction(value) - truth) <= printed["error_bound"]["value"]


def test_columns_are_explained_or_named_as_ignored():
    Path("m.csv").write_text(f"{HEADER},over,remark\na,go,a,1,1,true,hello\n")
    words = "evaluate", "m.csv", "--discount", "0.9", "--quantity", "value"
    assert "over" in run(*words, status=2)
    assert as_json(*words, "--columns", "ignore=over")["value"] == [10]
    words += "--columns", "terminated=over"
    assert (as_json(*words)["value"], as_json(*words)["ignored_columns"]) == ([1], ["remark"])
    assert "ignored columns  remark" in run(*words)
    assert "Ignored columns: remark" in run(*words, "--latex")


@posix_only
@pytest.mark.parametrize(
    "words",
    [
        "optimize optima.csv -o optima.csv",
        "optimize optima.csv -o link.csv",
        "optimize link.csv -o folder/../optima.csv",
        "optimize optima.csv -o new.png --plot new.png",
        "evaluate optima.csv --policy policy.csv --plot policy.png",
        "check optima.csv --plot link.png",
        "frontier optima.csv --plot link.png",
        "study optima optima.csv --folder .",
    ],
)
def test_no_output_replaces_an_input(words):
    Path("folder").mkdir()
    Path("optima.csv").write_text(f"{HEADER}\na,go,a,1,1\n")
    mv.save_policy(mv.load("optima.csv", 0.9), [0], "policy.csv")
    for link, file in ("link.csv", "optima"), ("link.png", "optima"), ("policy.png", "policy"):
        Path(link).symlink_to(f"{file}.csv")
    before = {file: file.read_bytes() for file in Path().glob("*.*")}
    assert "would replace" in run(*words.split(), "--discount", "0.9", status=2)
    assert {file: file.read_bytes() for file in Path().glob("*.*")} == before


@pytest.mark.parametrize("command", ["evaluate", "check", "optimize", "frontier", "prove"])
def test_a_missing_argument_is_asked_for(command):
    assert "Missing argument" in run(command, status=2)


@posix_only
@pytest.mark.parametrize("word", ["--help", "claims"])
def test_a_closed_pipe_ends_the_program_quietly(word):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*PROGRAM, word], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


@posix_only
def test_output_that_cannot_be_written_is_not_a_failed_check():
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0)); "
    with open("out.txt", "w") as full:
        command = [sys.executable, "-B", "-c", limit + PROGRAM[-1], "--version"]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 4
    assert done.stderr.startswith("Error: the command could not finish")
    assert len(done.stderr.splitlines()) == 1


@posix_only
@pytest.mark.campaign
def test_workers_end_when_the_study_is_terminated():
    """Each worker holds the output pipe, so that closes only when all of them have ended."""
    command = [*PROGRAM, "study", "optima", "--workers", "2", "--runs", "5000"]
    study = subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True)
    journal, deadline = Path("study/optima.csv.journal"), time.monotonic() + 150
    try:
        while not journal.exists() or "\n" not in journal.read_text():
            assert study.poll() is None and time.monotonic() < deadline
            time.sleep(0.1)
        study.terminate()
        study.communicate(timeout=30)
    except BaseException:
        os.killpg(study.pid, signal.SIGKILL)
        raise
    assert study.returncode == -signal.SIGTERM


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
