"""Tables, dumps, policies and pipes that people really have."""

import gzip
import io
import json
import os
import pickle
import threading

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mvexact as mv
from mvexact.errors import InvalidFile, MvexactError
from tests.io.test_hostile_files import attempt, damaged, many

HEADER = "state,action,next_state,probability,reward"
FOREST = mv.examples.forest()


@pytest.mark.parametrize(
    "header",
    ["s,a,s',p,r", "S,A,S’,P,R", "states,actions,next,probabilities,rewards", "from,a,to,prob,r"],
)
def test_short_and_plural_headers(write, header):
    rows = "\n0,x,1,1,5\n1,x,0,1,7\n"
    assert mv.load(write(header + rows), 0.9) == mv.load(write(HEADER + rows), 0.9)


def test_a_list_of_edges_needs_no_action_reward_or_discount(write):
    edges = "from,to,probability\na,a,0.5\na,b,0.5\nb,a,0.25\nb,b,0.75\n"
    expected = mv.MDP.from_chain([[0.5, 0.5], [0.25, 0.75]], states="ab")
    assert mv.load(write(edges)) == expected
    numbered = pd.read_csv(io.StringIO(edges)).to_csv()
    assert mv.load(write(numbered)) == expected


@pytest.mark.parametrize("nowhere", ["-1", "-1.0", "", "None", "NA", "nan", "-"])
@pytest.mark.parametrize("ids", [(0, 1), ("a", "b")])
def test_a_terminated_row_needs_no_successor(write, nowhere, ids):
    text = f"{HEADER},done\n{ids[0]},x,{ids[1]},1,2,N\n{ids[1]},x,{nowhere},1,4,Y\n"
    mdp = mv.load(write(text), 0.5)
    assert (mdp.states, mv.evaluate(mdp).value.tolist()) == (ids, [4, 4])


def test_a_state_with_no_action_is_saved_so(write):
    mdp = mv.MDP.from_outcomes({0: {"x": [(1, 1, 1)]}, 1: {}, 2: {}}, 0.9)
    mv.save(mdp, path := write())
    assert (loaded := mv.load(path, 0.9)) == mdp
    assert loaded.actionless[1]


def test_minus_one_with_rows_of_its_own_is_a_state(write):
    mdp = mv.load(write(f"{HEADER},done\n-1,x,0,1,2,F\n0,x,-1,1,4,T\n"), 0.5)
    assert (mdp.states, mdp.outcomes[1][0][0].next_state) == ((-1, 0), 0)


def cycle(cells):
    return HEADER + "".join(f"\n{s},x,{cells[at - 1]},1,{at}" for at, s in enumerate(cells))


@pytest.mark.parametrize(
    "ids", [("AA", "Aa", "aa"), ("NA", "EU"), (1.1, "1.10"), (0, "T"), (1, "1.0"), (0, "unknown")]
)
def test_ids_that_look_like_slips_can_be_taken_as_written(write, ids):
    if ids != (1, "1.0"):
        with pytest.raises(InvalidFile, match="as_written=True"):
            mv.load(write(cycle(ids)), 0.9)
    assert mv.load(write(cycle(ids)), 0.9, as_written=True).states == ids


def test_a_word_among_numbers_is_a_state(write):
    mv.save(mdp := mv.load(write(cycle((0, 1, "end"))), 0.9, start=0), path := write())
    assert mv.load(path, 0.9, start=0) == mdp
    assert mdp.states == (0, 1, "end")


@pytest.mark.parametrize(
    "comment",
    ["# first, then", "# a,b,c,d,e,f,g", '# the so-called, "best" one', '# 5 ,"', f"# {HEADER}"],
)
def test_a_comment_may_hold_commas_and_quotes(write, comment):
    header, *rows = cycle(("a", "b")).splitlines()
    text = "\n".join([comment, header.title(), comment, rows[0], comment, rows[1], comment])
    assert mv.load(write(text), 0.9) == mv.load(write(cycle(("a", "b"))), 0.9)


def test_a_line_is_counted_past_a_cell_that_spans_lines(write):
    rows = "".join(f'{s},x,0,1,1,"two\nlines"\n' for s in range(900))
    with pytest.raises(InvalidFile, match="line 1802, column 'reward' is 'oops'"):
        mv.load(write(f"{HEADER},note\n{rows}900,x,0,1,oops,\n"), 0.9)


@pytest.mark.parametrize("name", ["FrozenLake-v1", "CliffWalking-v1"])
@pytest.mark.parametrize("exact", [None, True])
def test_a_dump_of_gymnasiums_table(write, name, exact):
    import gymnasium

    path = write(json.dumps(gymnasium.make(name).unwrapped.P, default=int), "P.json")
    assert mv.load(path, 0.9, start=0, exact=exact) == mv.from_gymnasium(
        name, 0.9, start=0, exact=exact
    )


def test_a_chain_in_json(write):
    chain = mv.MDP.from_chain([[0.5, 0.5], [1, 0]], states="ab")
    assert mv.load(write('{"a": {"a": 0.5, "b": 0.5}, "b": {"a": 1}}', "P.json")) == chain
    assert mv.load(write("[[0.5, 0.5], [1, 0]]", "P.json")).outcomes == chain.outcomes
    numbered = mv.load(write('{"1": {"1": 0.5, "0": 0.5}, "0": [0, 1]}', "P.json"))
    assert (numbered.states, numbered.outcomes) == ((1, 0), chain.outcomes)
    with pytest.raises(InvalidFile, match=r"a probability of state 1.* is 'None'"):
        mv.load(write("[[0.5, 0.5], [1, null]]", "P.json"))
    with pytest.raises(InvalidFile, match="no square matrix"):
        mv.load(write("[[0.5, 0.5], [1, 0], [1, 0]]", "P.json"))


DUMP = '{"0": {"0": [[0.5, 1, 2.0, false], [0.5, null, 0, true]]}, "1": {}}'


@many
@given(damaged(DUMP) | damaged("[[0.5, 0.5], [1, 0]]"), st.booleans())
def test_damaged_dumps_are_refused_or_are_models_that_save(write, text, exact):
    if mdp := attempt(mv.load, path := write(text, "P.json"), 0.9, exact=exact):
        mv.save(mdp, path)
        assert mv.load(path) == mdp


def saved_by(save):
    save(buffer := io.BytesIO())
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("m.npz", saved_by(lambda file: np.savez(file, P=np.eye(2)))),
        ("m.npy", saved_by(lambda file: np.save(file, np.eye(2)))),
        ("m.arrow", b"ARROW1\0\0\xff\xff"),
        ("m.arrows", b"\xff\xff\xff\xff\x78\0\0\0"),
        ("m.pkl", pickle.dumps([1])),
        ("m.csv", gzip.compress(b"1")),
        ("m.tra", "3 3\n0 1 0.5\n0 2 0.5\n1 1 1\n"),
        ("m.tra", "2 2 2\n0 0 1 1\n1 0 1 1\n"),
        ("m.prism", "mdp\nmodule m\n  s : [0..1];\n  [] s=0 -> 0.5:(s'=1) + 0.5:true;\nendmodule"),
        ("m.pomdp", "discount: 0.95\nvalues: reward\nstates: 2\nT: a\n0.5 0.5\n0.5 0.5\n"),
        ("m.txt", "discount: 0.95\nvalues: reward\nstates: 2\nactions: 1\nT: 0 : 0 : 1 1.0\n"),
    ],
    ids=lambda value: str(value)[:8],
)
def test_another_format_is_told_which_we_read(write, name, content):
    with pytest.raises(InvalidFile, match=r"It reads CSV.*and JSON") as caught:
        mv.load(write(content, name), 0.9)
    assert not {"Excel:", "header"} & set(str(caught.value).split())


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
@pytest.mark.parametrize("name", ["model.csv", "model.json"])
def test_a_pipe_is_known_by_its_content(tmp_path, name):
    mv.save(FOREST, tmp_path / name)
    os.mkfifo(pipe := tmp_path / "pipe")
    content = (tmp_path / name).read_bytes()
    threading.Thread(target=pipe.write_bytes, args=[content], daemon=True).start()
    assert mv.load(pipe, 0.96) == FOREST


CHOSEN = pd.Series(["cut", "wait", "cut"])


@pytest.mark.parametrize(
    "text",
    [
        CHOSEN.to_csv(),
        CHOSEN[::-1].to_csv(header=False),
        CHOSEN.to_csv(index=False),
        CHOSEN.rename("policy").rename_axis("state")[::-1].to_csv(sep=";"),
        '"","x"\n"1","cut"\n"2","wait"\n"3","cut"\n',
        '"","x"\n"2","cut"\n"1","wait"\n"0","cut"\n',
        '"","state","action"\n"1",1,"wait"\n"2",0,"cut"\n"3",2,"cut"\n',
        '"","V1","V2"\n"1",0,1\n"2",1,0\n"3",0,1\n',
        ",x2,x1,note\n1.0,1,0,ok\n2.0,0,1,\n3.0,1,0,\n",
        '"V1","V2"\n0,1\n1,0\n0,1\n',
        '"","cut","wait"\n"1",1,0\n"2",0,1\n"3",1,0\n',
        ",0,1\n0,0,1\n1,1,0\n2,0,1\n",
        "state,action,value,discounted_distribution\n0,cut,0,0.9\n1,wait,1,0.1\n2,cut,2,0\n",
    ],
)
def test_policies_from_pandas_and_r(write, text):
    assert mv.load_policy(write(text, "policy.csv"), FOREST).argmax(axis=1).tolist() == [1, 0, 1]


@pytest.mark.parametrize("names", [[None, None], ["state_0", "state_1"], ["row", "column"]])
def test_a_policy_whose_states_pandas_spread_over_columns(write, names):
    grid, chosen = mv.examples.gridworld(), np.arange(25) % 4
    index = pd.MultiIndex.from_tuples(grid.states, names=names)
    series = pd.Series(np.array(grid.actions)[chosen], index)
    for table in (
        series,
        series.rename("action"),
        pd.DataFrame(np.eye(4)[chosen], index, grid.actions),
    ):
        path = write(table.iloc[::-1].to_csv(), "policy.csv")
        assert mv.load_policy(path, grid).argmax(axis=1).tolist() == chosen.tolist()


def test_a_policy_file_may_leave_end_states_blank(write):
    lake = mv.from_gymnasium("FrozenLake-v1", 0.9)
    series = pd.Series(np.where(lake.end_states, np.nan, 2))
    table = pd.DataFrame(np.outer(~lake.end_states, [0, 0, 1, 0]))
    for text in series.to_csv(), series.dropna().to_csv(), table.to_csv():
        policy = mv.load_policy(write(text, "policy.csv"), lake)
        assert np.array_equal(policy.argmax(axis=1), series.fillna(0))


def test_a_json_object_goes_by_label(write):
    path = write('{"2": "cut", "0": {"wait": 0.25, "cut": 0.75}, "1": "wait"}', "policy.json")
    assert mv.load_policy(path, FOREST).tolist() == [[0.25, 0.75], [1, 0], [0, 1]]


@pytest.mark.parametrize("suffix", [".csv", ".npy", ".json"])
@pytest.mark.parametrize("shape", [(4, 3, 2), (2, 2, 2), (1, 3, 2), (3, 3, 3), (2, 1, 1)])
@pytest.mark.parametrize("exact", [False, True])
def test_a_time_varying_policy_comes_back(write, suffix, shape, exact):
    random, mdp = np.random.default_rng(0), mv.examples.garnet(*shape[1:], exact=exact)
    mixed = random.multinomial(8, np.ones(shape[2]) / shape[2], shape[:2]) / 8
    for rules in mixed, mixed.argmax(axis=2):
        mv.save_policy(mdp, policy := mv.TimeVaryingPolicy(rules), path := write(name=f"p{suffix}"))
        loaded = mv.load_policy(path, mdp)
        assert isinstance(loaded, mv.TimeVaryingPolicy)
        assert np.array_equal(loaded.probabilities, policy.action_probabilities(mdp))
    mv.save_policy(mdp, mixed[0], path)
    assert np.array_equal(mv.load_policy(path, mdp), mixed[0])


def test_a_deterministic_time_varying_policy_is_saved_as_its_actions(write):
    policy = mv.TimeVaryingPolicy([[0, 0, 1], [1, 1, 1]])
    mv.save_policy(FOREST, policy, path := write(name="policy.csv"))
    assert path.read_text().splitlines()[::3] == ["time,state,action", "0,2,cut", "1,2,cut"]
    mv.save_policy(FOREST, policy, array := write(name="policy.npy"))
    assert np.load(array).nbytes == 6
    for old, new, message in ("\n1,", "\n2,", "from 0"), ("1,2,cut\n", "", r"\{2\} at time 1"):
        with pytest.raises(MvexactError, match=message):
            mv.load_policy(write(path.read_text().replace(old, new), "other.csv"), FOREST)


POLICIES = {
    "time,state,action\n0,0,cut\n0,1,cut\n0,2,wait\n": "policy.csv",
    CHOSEN.to_csv(): "policy.csv",
    CHOSEN.to_csv(header=False): "policy.csv",
    '"","V1","V2"\n"1",0,1\n"2",1,0\n"3",0,1\n': "policy.csv",
    "[[0, 1, 0], [1, 1, 0]]": "policy.json",
    '{"0": "cut", "1": [0.5, 0.5], "2": {"cut": 1}}': "policy.json",
}


@many
@given(st.data(), st.sampled_from(list(POLICIES)))
def test_damaged_policies_are_refused_or_are_policies(write, data, text):
    policy = attempt(mv.load_policy, write(data.draw(damaged(text)), POLICIES[text]), FOREST)
    if policy is not None:
        rules = getattr(policy, "probabilities", policy)
        assert rules.shape[-2:] == (3, 2)
        assert rules.sum(axis=-1) == pytest.approx(1, abs=1e-3)
