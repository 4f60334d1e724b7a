"""A quantity that is added as docs/architecture.md says works in every tool at once."""

import json
from fractions import Fraction
from functools import partial

import pytest
from typer.testing import CliRunner

import mvexact as mv
from mvexact.cli.app import app
from mvexact.core.formulas import Formulas
from mvexact.core.quantities import ALL_QUANTITIES, QUANTITIES, SCALAR, Quantity
from mvexact.testing import Mismatch, check_evaluation, write_vectors
from tests.testing import implementations as user


@pytest.fixture(autouse=True)
def third_moment(monkeypatch):
    def formula(formulas):
        cubes = formulas.process.expect(lambda step: step.reward**3)
        return (formulas.occupancy * cubes).sum()

    quantity = Quantity("m3", "E R³", SCALAR, lambda reward, horizon, risk_aversion: reward**3)
    for registry in (QUANTITIES, ALL_QUANTITIES):
        monkeypatch.setitem(registry, "third_moment", quantity)
    monkeypatch.setattr(Formulas, "third_moment", property(formula), raising=False)
    monkeypatch.setattr(mv.Evaluation, "third_moment", quantity, raising=False)
    quantity.__set_name__(mv.Evaluation, "third_moment")


def by_hand(mdp, policy, bug=None):
    values = user.solved(mdp, policy, *user.arrays(mdp, bug, lambda reward: reward**3))
    return (1 - mdp.discount) * mdp.initial @ values


def test_it_can_be_checked_and_its_bugs_are_named():
    check_evaluation(by_hand, "third_moment", examples=10)
    with pytest.raises(Mismatch, match="Likely cause: termination ignored"):
        check_evaluation(partial(by_hand, bug="termination"), "third_moment")


def test_it_is_in_the_vectors(tmp_path):
    write_vectors(tmp_path / "vectors.json", count=2)
    case = json.loads((tmp_path / "vectors.json").read_text())["models"][1]
    mdp = mv.MDP.from_outcomes(*(case["model"][key] for key in ("outcomes", "discount", "initial")))
    assert case["answers"]["third_moment"] == pytest.approx(by_hand(mdp, case["policy"]))


def test_it_is_in_the_json_of_the_command_line(tmp_path):
    mv.save(mv.MDP([[[0, 1]], [[1, 0]]], [2, 0], discount="1/2", start=0), tmp_path / "swap.json")
    run = CliRunner().invoke(app, ["evaluate", str(tmp_path / "swap.json"), "--json"])
    assert float(Fraction(json.loads(run.stdout)["third_moment"])) == pytest.approx(16 / 3)
