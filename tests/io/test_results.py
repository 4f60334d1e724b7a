"""Results as frames and as CSV files."""

import csv
import sys
from collections import namedtuple
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import sympy

from mvexact.errors import MissingExtra
from mvexact.io.results_csv import write_csv
from mvexact.model.frames import frame, labels_at
from mvexact.model.labelled import by_label

Cell = namedtuple("Cell", "row column")


@pytest.mark.parametrize(
    "labels",
    [
        (3, 1, 2),
        ("b", "a", "c"),
        (None, 0, "0"),
        ((1, 0), (0, 1), (0, 0)),
        ((1, 0), "end", (0,)),
        ((1, None), (0, 1), (0, 0)),
        (2**70, 2**70 + 1, 0.5),
        (frozenset([1]), frozenset(), frozenset([2])),
    ],
)
def test_a_frame_is_indexed_by_the_labels_and_reads_back(labels):
    table = frame({"value": np.array([10, 20, 30])}, state=labels)
    assert list(table.index) == list(labels)
    assert by_label(table["value"].iloc[::-1], "value", labels).tolist() == [10, 20, 30]
    pairs = frame({"q": np.arange(6).reshape(3, 2)}, state=labels, action=("x", "y"))
    assert pairs["q"].tolist() == list(range(6))
    assert pairs.index[-1] == (labels[-1], "y")
    assert labels_at(labels, [2, 2, 0]).tolist() == [labels[2], labels[2], labels[0]]


def test_cells_of_a_grid_unstack_to_the_grid():
    table = frame({"value": [1, 2, 3, 4]}, state=[Cell(r, c) for r in (0, 1) for c in (0, 1)])
    assert table.index.names == ["row", "column"]
    assert table["value"].unstack().to_numpy().tolist() == [[1, 2], [3, 4]]


def test_a_file_keeps_every_digit_and_holds_no_formula(tmp_path):
    columns = {
        "=float": np.ma.array([0.1 + 0.2, -1e-300, 5], mask=[0, 0, 1]),
        "exact": np.ma.array([Fraction(-1, 3), Fraction(2), Fraction(0)], mask=[0, 0, 1]),
        "symbol": [-sympy.Symbol("g"), 1, 2],
        "flag": True,
    }
    write_csv(path := tmp_path / "out.csv", columns, state=["=1+1", (0, 1), "\t@x"])
    assert list(csv.reader(path.read_text().splitlines())) == [
        ["state", "'=float", "exact", "symbol", "flag"],
        ["'=1+1", "0.30000000000000004", "-1/3", "'-g", "True"],
        ["(0, 1)", "-1e-300", "2", "1", "True"],
        ["'@x", "", "", "2", "True"],
    ]
    assert pd.isna(frame(columns).iloc[2, :2]).all()


def test_only_the_frame_needs_pandas(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    write_csv(tmp_path / "out.csv", {"a": [1]})
    with pytest.raises(MissingExtra, match="pip install pandas"):
        frame({"a": [1]})
