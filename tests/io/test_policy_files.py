"""Policies in CSV and .npy files."""

import io
from fractions import Fraction

import numpy as np
import pytest
import sympy
from hypothesis import given
from hypothesis import strategies as st

import mvexact as mv
from mvexact.errors import InvalidFile, InvalidPolicy, MvexactError
from mvexact.model.policies import read_policy
from mvexact.testing import mdps, policies


def model(states=(1, 2, 3), actions=("go on", "stop"), **options):
    moves = np.full((len(states), len(actions), len(states)), 1 / len(states))
    return mv.MDP(moves, np.zeros(len(states)), 0.9, states=states, actions=actions, **options)


MIXED, CHOSEN = [[0.25, 0.75], [1, 0], [0, 1]], [[0, 1], [1, 0], [0, 1]]


def npy(array, **options):
    np.save(buffer := io.BytesIO(), array, **options)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("state,action,probability\n3,stop,1\n1,go on,1/4\n1,STOP,75%\n2,go on,1\n", MIXED),
        ("Best action\nidstate;idaction\n2;go on\n1.0;stop\n3;stop\n", CHOSEN),
        ("action\nstop\ngo on\nstop\n", CHOSEN),
        (",state,action\n0,3,stop\n1,2,go on\n2,1,stop\n", CHOSEN),
        (",action\n3,stop\n2,go on\n1,stop\n", CHOSEN),
        ("State,stop,go on\n2,0,1\n1,0.75,0.25\n3,1,0\n", MIXED),
        (",go on,stop\n1,0.25,0.75\n2,1,0\n3,0,1\n", MIXED),
        ("stop;go on\n0,75;0,25\n0;1\n1;0\n", MIXED),
        ("0.25,0.75\n1,0\n0,1\n", MIXED),
        ("\ufeffMy policy,\r\n\r\n0.25,0.75,\r\n1,0,\r\n0,1,\r\n,,\r\n", MIXED),
        ("# saved by numpy\n2.5e-01 7.5e-01\n1.0e+00 0.0e+00\n0.0e+00 1.0e+00\n", MIXED),
        ("0,25;0,75\n1;0\n0;1\n", MIXED),
        ("stop\ngo on\nstop\n", CHOSEN),
        ("stop,\ngo on,\nstop,\n", CHOSEN),
        ("stop,go on,stop\n", CHOSEN),
        ("stop,checked\ngo on,\nstop,checked\n", CHOSEN),
    ],
)
@pytest.mark.parametrize("exact", [False, True])
def test_layouts(write, text, expected, exact):
    policy = mv.load_policy(write(text, "policy.csv"), model(exact=exact))
    assert policy.tolist() == expected
    assert isinstance(policy[0, 0], Fraction if exact else float)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0,1\n1,0\n0,1\n", CHOSEN),
        ("0,1\n0.25,0.75\n1,0\n0,1\n", MIXED),
        ("1,0\n0.75,0.25\n0,1\n1,0\n", MIXED),
        (",0,1\n0,0.25,0.75\n1,1,0\n2,0,1\n", MIXED),
        ("1.000000000000000000e+00\n0.000000000000000000e+00\n1.0\n", CHOSEN),
    ],
)
def test_the_number_of_rows_tells_a_numeric_header_from_data(write, text, expected):
    assert mv.load_policy(write(text, "policy.csv"), model((0, 1, 2), (0, 1))).tolist() == expected


def test_csv_goes_by_label_and_npy_by_position(write):
    mdp = model(actions=(1, 2))
    assert mv.load_policy(write("2\n1\n2\n", "policy.csv"), mdp).tolist() == CHOSEN
    assert mv.load_policy(write(npy([1, 0, 1]), "policy.npy"), mdp).tolist() == CHOSEN
    with pytest.raises(InvalidFile, match=r"line 2.*'0'.*\{1, 2\}.*by label"):
        mv.load_policy(write("1\n0\n1\n", "policy.csv"), mdp)


def test_json_goes_by_position(write):
    def load(text, **options):
        return mv.load_policy(write(text, "policy.json"), model(**options)).tolist()

    printed = '{"states": [1, 2, 3], "policy": [["1/4", 0.75], [1, 0], ["0", "1"]]}'
    assert load(printed) == load(printed, exact=True) == MIXED
    assert load("[1, 0, 1]") == CHOSEN
    with pytest.raises(InvalidFile, match=r"its states are \[1, 2, 3\]"):
        load(printed, states=(3, 2, 1))
    with pytest.raises(InvalidFile, match=r"policy\[1, 0\] is 'None'"):
        load(printed.replace("[1, 0]", "[null, 1]"))


def test_a_state_with_one_action_need_not_be_listed(write):
    mdp = model(available=[[1, 1], [1, 0], [0, 1]])
    assert mv.load_policy(write("state,action\n1,stop\n", "policy.csv"), mdp).tolist() == CHOSEN
    with pytest.raises(InvalidPolicy, match="state 2, action 'stop', which is unavailable"):
        mv.load_policy(write("state,action\n1,stop\n2,stop\n", "policy.csv"), mdp)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("state,action\n1,stop\n2,stop\n", r"no row for \{3\}"),
        ("state,action\n1,stop\n1,go on\n", "line 3.*second row"),
        ("state,action,prob\n1,stop,0.5\n1,stop,0.5\n", "line 3.*second row"),
        ("state,action\n0,stop\n", "line 2, column 'state' is '0'"),
        ("state,go on,stop\n1,1,0\n1,1,0\n", "line 3.*second row"),
        ("0.25,0.25\n1,0\n0,1\n", "state 1 sums to 0.5"),
        ("1/2,9999/20000\n1,0\n0,1\n", "state 1 sums to 0.9999.*fractions may not"),
        ("-1,2\n1,0\n0,1\n", "line 1, column 1 is -1.0"),
        ("nan,1\n1,0\n0,1\n", "line 1, column 1 is 'nan'"),
        (",1\n1,0\n0,1\n", "line 1, column 1 is ''"),
        ("state,action,p\n1,stop,0.3\n2,stop,0.3\n3,stop,0.3\n", "column 'p' would not be read"),
        ("state,go on,stop,pi\n1,1,0,1\n2,1,0,1\n3,1,0,1\n", "column 'pi' would not be read"),
        ("1,0\n0,1\n", "2 rows of 2 cells"),
        ("halt,go\n1,0\n1,0\n0,1\n", "line 1, 'halt,go', does not name"),
        ("action\nstop\n", "1 rows and no state column"),
    ],
)
def test_a_fault_is_named(write, text, message):
    with pytest.raises(MvexactError, match=f"policy.csv: .*{message}"):
        mv.load_policy(write(text, "policy.csv"), model())


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"0.5,0.5\n",
        npy(np.array([None] * 3), allow_pickle=True),
        npy(["1", "0", "1"]),
        npy([1j, 0, 1]),
        npy(MIXED)[:-8],
        npy(MIXED) * 2,
        npy(MIXED).replace(b"(3, 2), }" + b" " * 12, b"(3, 2000000000000), }"),
        npy(MIXED).replace(b"(3, 2), }" + b" " * 20, b"(3, 2" + b"0" * 20 + b"), }"),
        npy(MIXED).replace(b"(3, 2), }", b"(-3, 2),}"),
        npy(MIXED).replace(b"(3, 2)", b"((3, 2"),
    ],
    ids=lambda content: str(len(content)),
)
def test_a_bad_or_lying_array_is_refused(write, content):
    with pytest.raises(InvalidFile, match=r"policy\.npy: "):
        mv.load_policy(write(content, "policy.npy"), model())


@given(st.data(), mdps() | mdps(exact=True), st.sampled_from(["any", "deterministic", "hostile"]))
def test_what_is_saved_comes_back_exactly(write, data, mdp, kind):
    policy = read_policy(mdp, data.draw(policies(mdp, kind=kind)))
    for name in ["policy.csv"] + ["policy.npy"] * (mdp.system.value == "float"):
        mv.save_policy(mdp, policy, path := write(name=name))
        assert mv.load_policy(path, mdp).tolist() == policy.tolist()


def test_a_state_that_begins_with_a_hash_is_no_comment(write):
    text = "state,action\n#1,stop\n#2,go on\n#4,stop\n3,stop\n"
    assert mv.load_policy(write(text, "policy.csv"), model(("#1", "#2", 3))).tolist() == CHOSEN


def test_any_distinct_labels_come_back(write):
    mdp = model([(0, 1), "=A1", None, "", 1.5, -2, "state"], ["a", "A", "action"])
    mv.save_policy(mdp, [0, 1, 2, 0, 1, 2, 2], path := write(name="policy.csv"))
    assert mv.load_policy(path, mdp).argmax(axis=1).tolist() == [0, 1, 2, 0, 1, 2, 2]


def test_saving_refuses_to_change_the_policy(write):
    tiny, p = Fraction(1, 10007), sympy.Symbol("p")
    with pytest.raises(InvalidFile, match="would round"):
        mv.save_policy(model(exact=True), [[tiny, 1 - tiny]] * 3, write(name="policy.npy"))
    with pytest.raises(InvalidPolicy, match="symbols"):
        mv.save_policy(model(), [[p, 1 - p]] * 3, write(name="policy.csv"))
    with pytest.raises(InvalidFile, match="must end in"):
        mv.save_policy(model(), None, write(name="policy.txt"))


def test_a_column_of_remarks_is_no_part_of_the_policy(tmp_path):
    (path := tmp_path / "policy.csv").write_text("state,action,remarks\n0,1,the better one\n")
    assert mv.load_policy(path, mv.MDP([[[1], [1]]], [[0, 1]], 0.5)).tolist() == [[0, 1]]
