"""A PRISM file as MODEL."""

import json

import pytest
from typer.testing import CliRunner

from mvexact.cli.app import app
from mvexact.io import prism, prism_storm

pytest.importorskip("stormpy")

RETRY = """mdp
const double p; const int N;
module m
  left : [0..N];
  [slow] left>0 -> p:(left'=left-1) + 1-p:true;
  [sure] left>0 -> (left'=left-1);
endmodule
init left=N | (left=1 & N=3) endinit
rewards [slow] true : 1; [sure] true : 3; endrewards
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setattr(prism, "_explore_apart", prism_storm.explore)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "retry.nm").write_text(RETRY)

    def run(*words, command="optimize", query="Rmin=? [F left=0]", constants="p=0.4,N=2"):
        asked = ["--query", query] * bool(query)
        result = CliRunner().invoke(
            app, [command, "retry.nm", *asked, "--constants", constants, *words]
        )
        return result.output if "--json" in words else " ".join(result.output.split())

    return run


def test_the_answer_is_printed_with_its_sign_put_right(run):
    assert run().endswith("answer 5")
    assert "Rmin=? [F left=0] (a minimum" in run()
    assert run(query="Rmax=? [F left=0]").endswith("answer 6")
    assert run("--exact", "--start", "left=1").endswith("answer 5/2")
    assert run("--constants", "N=2", constants="p=1").endswith("answer 2")
    assert run(query="Pmin=? [F false]").endswith("answer 0")


def test_the_search_stops_at_max_states(run):
    assert run("--max-states", "3").endswith("answer 5")
    assert "over 2 states" in run("--max-states", "2")


def test_json_has_the_answer_beside_the_usual_fields(run):
    fields = json.loads(run("--json"))
    assert (fields["answer"], fields["expected_return"]) == pytest.approx((5, -5), rel=1e-12)
    assert fields["error_bound"]["answer"] < 1e-11
    assert len(fields["policy"]) == len(fields["value"]) == 3


def test_several_starts_give_a_range_unless_a_filter_combines_them(run):
    assert run(constants="p=0.4,N=3").endswith("smallest answer 2.5 largest answer 7.5")
    mean = 'filter(avg, Rmin=? [F left=0], "init")'
    assert run(constants="p=0.4,N=3", query=mean).endswith("answer 5")


@pytest.mark.parametrize(
    "words", [["--discount", "0.9"], ["--horizon", "2"], ["--criterion", "average"]]
)
def test_another_question_is_not_called_the_answer(run, words):
    printed = run(*words)
    assert "answer" not in printed
    assert "rewards are negated" in printed


def test_other_commands_take_the_file(run):
    assert "-5.71428571429" in run(command="evaluate")  # each of 2 steps costs 2 and works at 0.7


def test_options_that_do_not_fit_are_refused(run):
    assert "needs a query" in run(query=None)
    assert "--samples is for CSV files" in run("--samples")
    assert "no value is given for N" in run(constants="p=1")
    refused = CliRunner().invoke(app, ["optimize", "chain-walk", "--query", "P=? [F true]"])
    assert "--query is for PRISM" in refused.output
