"""Whatever a file holds, the answer is a result or one of our errors, within bounded resources."""

import io
import json
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mvexact as mv
from mvexact.errors import MvexactError
from mvexact.io.reading import MAX_FILE_BYTES

HEADER = "idstatefrom,idaction,idstateto,probability,reward\n"
TABLE = HEADER + "0,0,1,0.25,-2.5\n0,0,0,0.75,3\n0,1,0,1,0\n1,0,0,1,0\n1,1,1,1,1\n"
MODEL = mv.MDP(np.full((2, 2, 2), 0.5), [0, 1], 0.9)
JSON = Path(__file__).with_name("version_1.json").read_text()
POLICIES = ["state,action,probability\n0,0,0.5\n0,1,0.5\n1,1,1\n", ",0,1\n0,1,0\n1,0,1\n"]
POLICIES += ["0.5,0.5\n1,0\n", "1\n0\n", "1 0"]
TOKENS = [*",;|\t \n\r\"'#-+.e/%()[]{}:019\0\x0c\u00a0\u2028٣²", "", "nan", "inf", "true", "null"]
TOKENS += ["1e999999999", "1e-999", "9" * 30, "9" * 5000, "1/0", "[" * 2000, "action", "```"]
many = settings(max_examples=5 * settings().max_examples)


@st.composite
def damaged(draw, text, pieces=None):
    for _ in range(draw(st.integers(1, 3))):
        start, length = draw(st.integers(0, len(text))), draw(st.sampled_from([0, 0, 1, 2, 9, 99]))
        piece = draw(st.sampled_from(TOKENS) if pieces is None else pieces)
        text = text[:start] + piece + text[start + length :]
    return text


def attempt(read, *arguments, **options):
    with suppress(MvexactError):
        return read(*arguments, **options)


@many
@given(st.sampled_from(",;\t ").flatmap(lambda mark: damaged(TABLE.replace(",", mark))))
def test_damaged_tables_read_alike_with_quotes_and_as_fractions(write, text):
    floats = attempt(mv.load, write(text), 0.9)
    exact = attempt(mv.load, write(text), 0.9, exact=True)
    if floats:
        assert floats == mv.load(write(text + '\n""\n'), 0.9)
    if floats and exact:
        assert (floats.states, floats.actions) == (exact.states, exact.actions)
        assert floats.table.reward.astype(float) == pytest.approx(exact.table.reward.astype(float))


@many
@given(st.text("0123456789.eE+-_ ", max_size=8) | st.floats().map(repr))
def test_a_number_is_read_as_python_reads_it_or_refused(write, cell):
    mdp = attempt(mv.load, write(f"{HEADER}0,0,0,1,{cell}\n"), 0.9)
    if mdp:
        digits = cell.replace(" ", "")
        assert mdp.table.reward[0] == float(f"-{digits[:-1]}" if digits[-1] == "-" else digits)


json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(TOKENS),
    lambda parts: st.lists(parts, max_size=4) | st.dictionaries(st.just("fraction"), parts),
    max_leaves=5,
)


@st.composite
def with_one_value_replaced(draw):
    data = holder = json.loads(JSON)
    key = draw(st.sampled_from([*data, "outcomes", "outcomes"]))
    while isinstance(holder[key], list) and holder[key] and draw(st.integers(0, 4)):
        holder, key = holder[key], draw(st.integers(0, len(holder[key]) - 1))
    holder[key] = draw(json_values)
    return json.dumps(data)


@many
@given(damaged(JSON) | with_one_value_replaced(), st.sampled_from(["exact", "float"]))
def test_damaged_json_is_refused_or_is_a_model_that_saves(write, text, system):
    path = write(text.replace("exact", system), "model.json")
    if mdp := attempt(mv.load, path):
        mv.save(mdp, path)
        assert mv.load(path) == mdp


def assert_refused_or_a_policy(path, mdp):
    policy = attempt(mv.load_policy, path, mdp)
    if policy is not None:
        assert policy.shape == (2, 2)
        assert policy.min() >= 0
        assert policy.sum(axis=1).astype(float) == pytest.approx([1, 1], abs=1.1e-4)


@many
@given(st.sampled_from(POLICIES).flatmap(damaged), st.sampled_from([MODEL, MODEL.exact()]))
def test_damaged_policy_text(write, text, mdp):
    assert_refused_or_a_policy(write(text, "policy.csv"), mdp)


@pytest.mark.filterwarnings("ignore:Reading `.npy`")
@many
@given(st.data())
def test_damaged_policy_arrays(write, data):
    np.save(buffer := io.BytesIO(), np.eye(2))
    pieces = st.binary(max_size=2) | st.sampled_from(TOKENS).map(str.encode)
    content = data.draw(damaged(buffer.getvalue(), pieces))
    assert_refused_or_a_policy(write(content, "policy.npy"), MODEL)


CAPPED = """
import resource, sys
from pathlib import Path
import mvexact as mv

mdp = mv.examples.puterman()
pages = int(Path("/proc/self/statm").read_text().split()[0])
resource.setrlimit(resource.RLIMIT_AS, (pages * resource.getpagesize() + 2**28,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
for path in Path(sys.argv[1]).iterdir():
    for read in lambda: mv.load(path, 0.9), lambda: mv.load_policy(path, mdp):
        try:
            read()
        except mv.MvexactError as error:
            assert len(str(error)) < 1000, path
        else:
            sys.exit(f"{path} was accepted")
"""


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory through /proc")
def test_input_past_a_limit_is_refused_under_a_cap_on_memory_and_time(tmp_path):
    files = {
        "pairs.csv": HEADER + "".join(f"{i},{i},0,1,0\n" for i in range(14_000)),
        "denominators.csv": HEADER + "".join(f"0,0,0,1/{10**3900 + i},0\n" for i in range(200)),
        "exponent.csv": HEADER + "0,0,0,1/1,1e999999999\n",
        "digits.csv": HEADER + "0,0,0,1," + "1" * 10**5 + "x\n",
        "cell.csv": HEADER + '0,0,0,1,"' + "1" * 10**6,
        "wide.csv": HEADER.strip() + ",x" * 20_000 + "\n" + "0,0,0,1,0\n" * 20_000,
        "line.csv": "1," * 10**5,
        "nested.json": '{"a":' * 10**6,
        "digits.json": JSON.replace('"7"', "0." + "3" * 10**6),
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    subprocess.run([sys.executable, "-c", CAPPED, tmp_path], check=True)
