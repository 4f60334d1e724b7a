"""A seed fixes the cases, whatever else is imported."""

from pathlib import Path

import pytest

from mvexact.testing.draws import digits, in_range
from tests.testing.test_first_use import run
from tests.testing.test_strategies import reach, simplest

# In a process of its own, since Hypothesis never forgets a literal.
SCRIPT = """
from pathlib import Path
from random import Random
from hypothesis import strategies as st
from hypothesis.vendor.pretty import pretty
from mvexact.testing.evaluations import check_evaluation
from mvexact.testing.rollout import rollouts
from mvexact.testing.search import draw_round
from mvexact.testing.strategies import arrays, mdps
from tests.testing.implementations import value

def drawn(strategy, rounds, describe=repr):
    random = Random(0)
    return [describe(each) for _ in range(rounds) for each in draw_round(strategy, random)]

def cases():
    seen = []
    check_evaluation(lambda *case: seen.append(pretty(case)) or value(*case), examples=30)
    return {
        "check": seen,
        "arrays": drawn(arrays((0, 1, 2), (2,)), 10),
        "rollouts": drawn(rollouts(min_steps=65, max_steps=170), 10, lambda x: list(x.rewards)),
        "models": drawn(mdps(min_states=9, max_states=112, max_actions=1), 10),
        "control": drawn(st.binary(), 10),
    }

before = cases()
literals = [*range(100, 200), *(b"x" * size for size in range(1, 50)), chr(0xE000) * 2]
Path("literals.py").write_text(f"LITERALS = {literals!a}")
import literals
changed = [name for name, after in cases().items() if after != before[name]]
assert changed == ["control"], changed
"""


def test_literals_of_imported_modules_change_no_case(tmp_path):
    run(SCRIPT, tmp_path, "", PYTHONPATH=str(Path(__file__).parents[2]))


@pytest.mark.parametrize("values", [range(3, 103), range(3, 104), range(7, 100_000)])
def test_a_size_shrinks_to_the_least_that_fails(values):
    assert simplest(in_range(values)) == values[0]
    assert simplest(in_range(values), lambda size: size > values[70]) == values[71]


def test_the_largest_values_are_drawn():
    reach(in_range(range(3, 104)), lambda size: size == 103)
    reach(digits(256, 16, 16), lambda drawn: max(drawn) == 255)
