"""At the command line, a message names options where the library's names keywords."""

import re
import shlex
from pathlib import Path

import pytest

from mvexact.cli.messages import in_options
from tests.cli.test_commands import as_json, empty_folder, run  # noqa: F401


@pytest.mark.parametrize(
    "header", ["Profit", "Net profit", "Ann's $HOME", "a width=3 b", "a\\b", "λ" + " long" * 30]
)
def test_the_offered_options_can_be_pasted(header):
    Path("m.csv").write_text(f"state,action,next_state,probability,{header}\ns,go,s,1,3\n")
    words = "evaluate", "m.csv", "--discount", 0.5
    offers = re.search("Give (.*) to read it so, or else (.*)\\.", run(*words, status=2)).groups()
    means = [as_json(*words, *shlex.split(offer))["mean_reward"] for offer in offers]
    assert means == [3, 0]


@pytest.mark.parametrize(
    ("python", "options"),
    [
        (
            "give columns={'ignore': ['a', 'b c']}.",
            "give --columns ignore=a --columns ignore='b c'.",
        ),
        ("Give columns={'reward': 'Profit'} to", "Give --columns reward=Profit to"),
        ("the log's end: pass unexplored='drop' to", "the log's end: pass --unexplored drop to"),
        ("Pass tolerance=9.4e-17 to", "Pass --tolerance 9.4e-17 to"),
        ("pass as_written=True.", "pass --as-written."),
        ("pass width=, such as width=0.01.", "pass --width, such as --width 0.01."),
        ("use MDP.from_samples.", "use --samples."),
        (
            "in discount=0.9.csv, the state 'a start= b'",
            "in discount=0.9.csv, the state 'a start= b'",
        ),
    ],
)
def test_keywords_become_options_but_the_users_text_stays(python, options):
    assert in_options(python) == options
