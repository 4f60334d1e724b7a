"""Our JSON format loses nothing."""

import json
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import sympy
from hypothesis import given
from hypothesis import strategies as st

import mvexact as mv
from mvexact.errors import InvalidFile, LimitExceeded, MvexactError
from mvexact.io import model_from_plain, model_to_plain, to_plain
from mvexact.testing import mdps

SAVED = Path(__file__).with_name("version_1.json")
MODEL = mv.MDP.from_outcomes(
    [
        [[("1/3", 1, "-1/2"), ("2/3", 1, 4)], []],
        [[(1, 2, 0)], [(1, 0, 7, True)]],
        [[], [(1, 2, 1)]],
    ],
    "9/10",
    ["1/4", "3/4", 0],
    states=[(0, "low"), 2.5, Fraction(1, 3)],
    actions=["wait", "café"],
)
finite = st.floats(allow_nan=False, allow_infinity=False)
labels = st.recursive(
    st.none() | st.booleans() | st.integers() | finite | st.text() | st.fractions(),
    lambda parts: st.lists(parts, max_size=3).map(tuple),
    max_leaves=4,
)


def round_trip(mdp, write):
    mv.save(mdp, path := write(name="model.json"))
    return mv.load(path)


def test_a_file_of_version_1_is_still_read_and_written(write):
    assert mv.load(SAVED) == MODEL
    mv.save(MODEL, path := write(name="model.JSON"))
    assert path.read_text() == SAVED.read_text()


@given(mdps() | mdps(exact=True) | mdps(structure="hostile", max_states=6))
def test_models_come_back(write, mdp):
    assert round_trip(mdp, write) == mdp
    assert model_from_plain(json.loads(json.dumps(model_to_plain(mdp)))) == mdp


@given(labels, finite)
def test_labels_and_floats_come_back_bit_for_bit(write, label, reward):
    mdp = mv.MDP([[[0.99999]]], [reward], 0.1, [1.00001], states=[label])
    loaded = round_trip(mdp, write)
    assert loaded == mdp
    assert repr(loaded.states) == repr(mdp.states)
    assert loaded.table.reward.tobytes() == mdp.table.reward.tobytes()


def test_arguments_overrule_the_file(write):
    assert mv.load(SAVED, 0.5, start=2.5) == MODEL.replace(discount="1/2", start=2.5)
    assert mv.load(SAVED, initial=[0, 0, 1]).initial.tolist() == [0, 0, 1]
    assert mv.load(SAVED, exact=False) == MODEL.floating()
    mv.save(MODEL.floating(), path := write(name="model.json"))
    assert mv.load(path, exact=True) == MODEL
    assert mv.load(path, "1/2").system.value == "float"
    assert mv.load(path, sympy.Symbol("gamma")).discount == sympy.Symbol("gamma")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format_version": 1', '"format_version": 2', "format_version is 2.*upgrade"),
        ('"discount"', '"discount": 1, "discount"', "'discount' is repeated"),
        ('"initial"', '"inital"', "lacks initial"),
        ('"9/10"', "1e999999999", "discount is '1E\\+999999999': exponents"),
        ('"9/10"', "1e99999999999999999999", "too large an exponent"),
        ('"9/10"', "9" * 5000, "too many digits"),
        ('"9/10"', "NaN", "discount is 'nan'"),
        ('"9/10"', "true", "discount is 'True'"),
        ('"9/10"', "\"__import__('os')\"", "write a number"),
        ('"9/10"', "[" * 100_000, "nest too deeply"),
        ("2.5", "[" * 30 + "]" * 30, "nested up to 20"),
        ('"0"]', '"0",]', "line 7, column 3"),
        (', "0"]', "]", "initial has 2 entries"),
        ('1, "4"', '3, "4"', r"outcomes\[0\]\[0\]\[1\] is .* from 0 to 2"),
        ('1, "4"', '0.5, "4"', "from 0 to 2"),
        ('1, "4"', '4294967297, "4"', "from 0 to 2"),
        ('"7", true', '"7", "false"', "true or false"),
        ('"7"', '"1/0"', r"reward of outcomes\[1\]\[1\]\[0\] is '1/0'"),
        ('"2/3"', '"1/3"', "state .0, 'low'., action 'wait' sums to 2/3"),
    ],
    ids=lambda value: value[:20],
)
def test_a_fault_is_named(write, old, new, message):
    with pytest.raises(MvexactError, match=f"model.json: .*{message}"):
        mv.load(write(SAVED.read_text().replace(old, new), "model.json"))


def test_a_float_that_would_vanish_is_refused(write):
    text = SAVED.read_text().replace("exact", "float").replace('"7"', "1e-400")
    with pytest.raises(InvalidFile, match="outside the range of floats"):
        mv.load(write(text, "model.json"))


@pytest.mark.parametrize(
    ("mdp", "error", "message"),
    [
        (mv.MDP([[[1]]], [1], 0.5, states=[frozenset()]), InvalidFile, "cannot be saved"),
        (mv.MDP([[[1]]], [sympy.Symbol("r")], 0.5), InvalidFile, "symbolic"),
        (mv.MDP([[[1]]], [Fraction(1, 7**6000)], 0.5), LimitExceeded, "up to 4,000"),
    ],
    ids=["label", "symbol", "digits"],
)
def test_what_could_not_be_read_back_is_not_written(write, mdp, error, message):
    path = write("before", "model.json")
    with pytest.raises(error, match=message):
        mv.save(mdp, path)
    assert path.read_text() == "before"


def test_results_as_plain_data():
    gamma = sympy.Symbol("gamma")
    data = {"a": np.array([[0.1, np.nan]]), 2: np.int64(3), "c": (np.array([1 / gamma]), None)}
    assert to_plain(data) == {"a": [[0.1, None]], "2": 3, "c": [["1/gamma"], None]}
    assert to_plain(Fraction(-(10**5000), 21)) == "-1" + "0" * 5000 + "/21"
