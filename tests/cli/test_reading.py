"""The options that say how MODEL is read, and what the header says about it."""

import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

import mvexact as mv
from mvexact.cli.app import app

LOG = "state,action,reward,next_state\nNA,x,1,NA\nNA,x,3,NA\nNA,y,9,new\n"


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(command, status=0, piped=None):
    result = CliRunner().invoke(app, command.split(), piped, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return json.loads(result.stdout) if "--json" in command else " ".join(result.output.split())


def test_a_piped_matrix_needs_no_discount():
    printed = run("evaluate - --json", piped="0.5,0.5\n0.25,0.75\n")
    assert printed["stationary_distribution"] == pytest.approx([1 / 3, 2 / 3])
    assert "(none was given)" in run("chain -", piped="s,a,s',p,r\n0,0,0,1,5\n")
    assert "--discount" in run("evaluate -", 2, "s,a,s',p,r\n0,0,0,1,5\n")


def test_a_saved_model_keeps_its_discount_where_none_is_needed():
    mv.save(mv.examples.forest(), "m.json")
    assert run("chain - --json", piped=Path("m.json").read_text())["discount"] == 0.96


def test_rounded_rows_are_announced():
    die = "s,s',p,r\n" + "".join(f"0,0,0.1667,{face}\n" for face in range(1, 7))
    for form in "", "--exact", "--latex":
        assert "miss 1 by up to 0.0002" in run(f"evaluate - --discount 0.9 {form}", piped=die)
    assert run("evaluate - --discount 0.9 --json", piped=die)["mean_reward"] == 3.5
    assert "rounding" not in run("evaluate gym:FrozenLake-v1 --discount 0.9")


def test_a_log():
    command = "optimize - --discount 0.5 --samples"
    assert "--as-written" in run(command, 2, LOG)
    assert "--unexplored" in run(f"{command} --as-written", 2, LOG)
    assert run(f"{command} --as-written --unexplored drop --json", piped=LOG)["value"] == [4]


@pytest.mark.parametrize("start", ["0,1", "(0,1)", "[0,1]"])
def test_a_tuple_as_the_start(start):
    assert "start state (0, 1)" in run(f"evaluate gridworld --start {start}")


def test_options_reach_examples_and_gymnasium():
    printed = run("evaluate forest --option states=5 --option fire=1/3 --exact --json")
    assert printed["value"] == mv.io.to_plain(
        mv.evaluate(mv.examples.forest(5, "1/3", exact=True)).value
    )
    lake = "gym:FrozenLake-v1 --option map_name=8x8 --option is_slippery=False --discount 0.5"
    assert run(f"optimize {lake} --json")["expected_return"] == 0.5**13


def test_the_time_limit_is_named_unless_it_was_thought_of():
    lake = "evaluate gym:FrozenLake-v1 --discount 0.9"
    assert "--horizon 100" in run(lake)
    assert "--horizon 7" in run(f"{lake} --option max_episode_steps=7")
    for command in f"{lake} --horizon 5", f"{lake} --criterion average", "evaluate forest":
        assert "time limit" not in run(command)


def test_a_time_varying_policy_brings_its_horizon():
    best = run("optimize forest --horizon 3 --output best.csv --json")
    again = run("evaluate forest --policy best.csv --json")
    assert (again["horizon"], again["value"]) == (3, pytest.approx(best["value"]))


@pytest.mark.parametrize(
    ("words", "named"),
    [
        ("forest --option size=3", "takes states, fire"),
        ("forest --option states", "NAME=VALUE"),
        ("forest --option states=many", "'many'"),
        ("forest --samples", "--samples is for CSV"),
        ("m.csv --option a=1", "--option is for"),
        ("m.csv --unexplored drop", "with --samples"),
        ("gym:FrozenLake-v1 --option map_name=9x9", "9x9"),
        ("gym:FrozenLake-v1 --option slippery=false", "slippery"),
        ("gym:FrozenLake-v1 --option is_slippery=no", "True or False"),
    ],
)
def test_a_bad_option_is_named(words, named):
    assert named in run(f"evaluate {words} --discount 0.9", 2)


def test_a_state_with_no_rows_is_named():
    assert "end states {'wron'}, given no action" in run("chain -", piped="s,s',p\nworn,wron,1\n")


def test_a_chains_table():
    run("chain - --target b --exact --csv out.csv", piped=",a,b\na,0.5,0.5\nb,0.25,0.75\n")
    assert Path("out.csv").read_text().splitlines()[1] == "a,1/3,1/3,1,2"
