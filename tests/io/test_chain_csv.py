"""A chain's square matrix, as people and programs save it."""

import random
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mvexact as mv
from mvexact.errors import InvalidFile, MvexactError
from tests.io.test_hostile_files import attempt, damaged, many

NAMES = "sun", "rain"
LABELLED = ",sun,rain\nsun,0.5,0.5\nrain,0.25,0.75\n"


@pytest.mark.parametrize(
    ("text", "states"),
    [
        ("0.5,0.5\n0.25,0.75\n", (0, 1)),
        ("# P, by row\n5.0e-01 5.0e-01\n2.5e-01 7.5e-01\n", (0, 1)),
        ("0,5;0,5\n0,25;0,75", (0, 1)),
        ("Weather\nYear,2024\n\n50%,50%,\n25%,75%,\n,,\n", (0, 1)),
        ("1/2\t1/2\n1/4\t3/4\n", (0, 1)),
        (LABELLED, NAMES),
        ("Weather, daily\n" + LABELLED.replace(",sun,rain", "from\\to,sun,rain"), NAMES),
        ("state,rain,sun\nsun,0.5,0.5\nrain,0.75,0.25\n", NAMES),
        ("from, Sun, Rain, note\nsun, .5, .5, dry\nrain, .25, .75,\n", NAMES),
        (",state,sun,rain\n0,sun,0.5,0.5\n1,rain,0.25,0.75\n", NAMES),
        ("rain,sun,from\n0.5,0.5,sun\n0.75,0.25,rain\n", NAMES),
        (",0.5,1.5\n0.5,0.5,0.5\n1.5,0.25,0.75\n", (0.5, 1.5)),
        ("sun,rain\n0.5,0.5\n0.25,0.75\n", NAMES),
        ("sun,0.5,0.5\nrain,0.25,0.75\n", NAMES),
        ("| | sun | rain |\n|-|-|-|\n| sun | 0.5 | 0.5 |\n| rain | 0.25 | 0.75 |\n", NAMES),
        ('"sun" "rain"\n"sun" 0.5 0.5\n"rain" 0.25 0.75\n', NAMES),  # R's write.table
        ('"","V1","V2"\n"1",0.5,0.5\n"2",0.25,0.75\n', (1, 2)),  # R's write.csv
        ('"","V1","V2"\n"sun",0.5,0.5\n"rain",0.25,0.75\n', NAMES),
        ('"","sun","rain"\n"1",0.5,0.5\n"2",0.25,0.75\n', NAMES),
        (",AA,Aa\nAA,0.5,0.5\nAa,0.25,0.75\n", ("AA", "Aa")),
        (",NA,EU\nNA,0.5,0.5\nEU,0.25,0.75\n", ("NA", "EU")),
        (",0,end\n0,0.5,0.5\nend,0.25,0.75\n", (0, "end")),
        (",01,1\n01,0.5,0.5\n1,0.25,0.75\n", ("01", "1")),
        ("state,a,r\na,0.5,0.5\nr,0.25,0.75\n", ("a", "r")),
        ("year,2023,2024\n2023,0.5,0.5\n2024,0.25,0.75\n", (2023, 2024)),
        (",#a,#b\n#a,0.5,0.5\n#b,0.25,0.75\n", ("#a", "#b")),
    ],
)
def test_layouts(write, text, states):
    chain = mv.load(write(text), exact=True)
    assert chain.states == states
    assert mv.evaluate(chain).stationary_distribution.tolist() == [Fraction(1, 3), Fraction(2, 3)]
    assert mv.load(write(text)).exact() == chain


@pytest.mark.parametrize("seed", range(60))
def test_what_pandas_saves_comes_back(write, seed):
    draw, size = random.Random(seed), 2 + seed % 4
    matrix = np.random.default_rng(seed).multinomial(draw.choice([1, 8]), [1 / size] * size, size)
    matrix = matrix / matrix.sum(axis=1, keepdims=True)
    labels = draw.choice([range(5), range(1, 6), [1, 0, 5, -3, 9], "abcde", ["x y", "z,", *"uvw"]])
    frame = pd.DataFrame(matrix, list(labels[:size]), list(labels[:size]))
    for index in False, True:
        for header in False, True:
            marks = draw.choice([(",", "."), (";", ","), ("\t", ".")])
            text = frame.to_csv(
                index=index, header=header, sep=marks[0], decimal=marks[1], float_format="%g"
            )
            chain = mv.load(write(text))
            assert chain.states == (tuple(frame.index) if index or header else tuple(range(size)))
            assert np.array_equal(chain.transitions[:, 0], matrix), text


def test_a_matrix_longer_than_the_search_for_its_header(write):
    matrix = np.random.default_rng(0).dirichlet(np.ones(120), 120)
    for index, header in (True, True), (False, True), (True, False), (False, False):
        text = pd.DataFrame(matrix).to_csv(index=index, header=header)
        assert mv.load(write(text)) == mv.MDP.from_chain(matrix)


def test_blanks_are_zeros_between_labels(write):
    chain = mv.load(write(",a,b,c\na,,1,\nb,-,,1\nc,,1\n"))
    assert chain.transitions[:, 0].tolist() == [[0, 1, 0], [0, 0, 1], [0, 1, 0]]


def test_a_column_of_rewards_needs_a_discount(write):
    text = ",sun,rain,reward\nsun,0.5,0.5,0\nrain,0.25,0.75,2\n"
    for path, columns in (
        (write(text), None),
        (write(text.replace("reward", "pay"), "pay.csv"), "pay"),
    ):
        chain = mv.load(path, 0.9, columns=columns and {"reward": columns})
        assert mv.evaluate(chain).value == pytest.approx([360 / 31, 440 / 31])
    with pytest.raises(InvalidFile, match="no discount"):
        mv.load(write(text))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0.5,0.25\n0.5,0.75\n", "Transpose it"),
        (",a,b\na,1,1\nb,0,0\n", "Transpose it"),
        ("0.5,0.5\n0.25,0.75\n0.5,0.5\n", "3 rows of 2 numbers"),
        ("0.5,0.5\n0.25,x\n", "line 2, column 2 is 'x'"),
        ("0.5,0.5\n0.25,\n", "line 2, column 2 is ''"),
        ("n/a,0.5\n0.25,0.75\n", "line 1, column 1 is 'n/a'"),
        ("from,a,b\n,0,1\n,1,0\n", "first column has an empty cell"),
        (",X2,X1\n1,0.9,0.1\n2,0.6,0.4\n", "different orders"),
        ("90,10\n50,50\n", "state 0, action 0 sums to 100"),
        ("1,0\n0,0\n", "state 1.*sums to 0.*diagonal"),
        (LABELLED.replace("rain,0", "snow,0"), "row 'snow' has no column"),
        (LABELLED.replace("rain", "sun"), "repeats 'sun'"),
        (",A,B,D\nA,0.9,0.1,0\nB,0.1,0.8,0.1\n", "column 'D' has no row.*diagonal"),
        (",a,b,sum\na,0,1,1\nb,1,0,1\n", "'sum' has no row.*ignore"),
    ],
)
def test_a_fault_is_named(write, text, message):
    with pytest.raises(MvexactError, match=f"model.csv: .*{message}"):
        mv.load(write(text))


MATRICES = [LABELLED, "0.5 0.5\n1 0\n", "0;1;reward\n0;1;5\n1;0;2\n", "1", "a,0,1\nb,1,0\n"]


@many
@given(st.sampled_from(MATRICES).flatmap(damaged), st.booleans())
def test_damaged_matrices_are_refused_or_are_chains(write, text, exact):
    if chain := attempt(mv.load, write(text), 0.9, exact=exact):
        assert chain.transitions.sum(axis=2).astype(float) == pytest.approx(1)
        assert not chain.actionless.any()
