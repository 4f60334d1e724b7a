"""Transition tables, as they are published and as people save them."""

import random
import re
from fractions import Fraction

import pytest
import sympy
from hypothesis import given

import mvexact as mv
from mvexact.errors import InvalidFile, LimitExceeded, MvexactError
from mvexact.io import load_with_ignored
from mvexact.testing import mdps

HEADER = "idstatefrom,idaction,idstateto,probability,reward\n"
ROWS = "10,1,2,0.25,-1200.5\n10,1,2,0.75,3\n2,1,10,1,0\n2,3,7,1,0.5\n"
TABLE = HEADER + ROWS
MODEL = mv.MDP.from_outcomes(
    {
        2: {1: [(1, 10, 0)], 3: [(1, 7, 0.5)]},
        7: {1: [(1, 7, 0)]},
        10: {1: [(0.25, 2, -1200.5), (0.75, 2, 3)]},
    },
    0.9,
)
EUROPEAN = TABLE.replace(",", ";").replace(".", ",")


def each_line(change, text=TABLE):
    return "".join(change(line) + "\n" for line in text.splitlines())


SAME = {
    "plain": TABLE,
    "byte order mark and CRLF": "\ufeff" + TABLE.replace("\n", "\r\n"),
    "CR": TABLE.replace("\n", "\r").strip(),
    "semicolons": TABLE.replace(",", ";"),
    "tabs": TABLE.replace(",", "\t"),
    "spaces": TABLE.replace(",", "   "),
    "spaces after commas": TABLE.replace(",", ", "),
    "numpy.savetxt": "# " + TABLE.replace(",", " "),
    "markdown": each_line(lambda line: f"| {line} |", TABLE.replace(",", " | ")),
    "decimal commas": EUROPEAN,
    "decimal commas and thousands": EUROPEAN.replace("1200", "1.200"),
    "quoted decimal commas": re.sub(r"[^;\n]+", r'"\g<0>"', EUROPEAN).replace(";", ","),
    "thousands": TABLE.replace("-1200.5", '"-1,200.5"'),
    "accounting": TABLE.replace("-1200.5", "(1 200.5)"),
    "minus sign": TABLE.replace("-", "−"),
    "percent": TABLE.replace("0.25", "25%"),
    "exponent": TABLE.replace("0.25", "2.5E-01"),
    "ids with points": TABLE.replace("10,1,2,0.75", "10.0,1.0,2.0,0.75"),
    "title": "Machine, 2024,,,\n,,,,\n# by, me\n" + TABLE,
    "sep line": "sep=;\n" + EUROPEAN,
    "empty rows": HEADER + "-,-,-,-,-\n\n" + ROWS.replace("3\n", "3\n,,,,\n  \n# note\n") + "\n",
    "a row commented out": TABLE + "#10,1,2,1,99\n# one, or two\n",
    "header twice": TABLE.replace("3\n", "3\n" + HEADER),
    "header case": '"IdStateFrom",IDACTION ,id_state_to,Probability,"reward"\n' + ROWS,
    "other names": "State,Action,Next state,Prob,Reward\n" + ROWS,
    "column order": each_line(lambda line: ",".join(reversed(line.split(",")))),
    "index and remarks": f",{HEADER.strip()},note\n" + each_line(lambda x: f"0,{x},ok", ROWS),
    "trailing separator": each_line(lambda line: line + ","),
}


@pytest.mark.parametrize("text", SAME.values(), ids=SAME)
def test_every_way_of_saving_gives_the_same_model(write, text):
    assert mv.load(write(text), 0.9) == MODEL
    assert mv.load(write(text), 0.9, exact=True) == MODEL.exact()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        (HEADER, "no rows"),
        (ROWS, "no header.*'10,1,2,0.25,-1200.5'"),
        (TABLE.replace("reward", "cost"), "'cost' holds numbers.*no column reward"),
        (each_line(lambda line: line + "," + line.split(",")[-1]), "two columns.*'reward'"),
        ("3,1,2,1,0\n" + TABLE, "line 1.*above the header"),
        (TABLE.replace("0.75", "n/a"), "line 3, column 'probability' is 'n/a'"),
        (TABLE.replace(",3\n", ",nan\n"), "line 3, column 'reward' is 'nan'"),
        (TABLE.replace(",3\n", "\n"), "line 3, column 'reward' is ''"),
        (TABLE.replace(",3\n", ",10²\n"), "line 3, column 'reward' is '10²'"),
        (TABLE.replace(",3\n", ",1_0\n"), "line 3, column 'reward' is '1_0'"),
        (TABLE.replace(",3\n", ",1 1/2\n"), "line 3, column 'reward' is '1 1/2'"),
        (TABLE.replace(",3\n", ",1e999999999\n"), "line 3.*'1e999999999': exponents"),
        (TABLE.replace(",3\n", ",1e-400\n"), "line 3.*outside the range of floats"),
        (TABLE.replace(",3\n", f",0.{'0' * 400}1\n"), "line 3.*outside the range of floats"),
        (TABLE.replace(",0.5", ",0,5"), "line 5 has 6 cells"),
        (each_line(lambda line: line + ",").replace("1,0.5,", "1,0,5"), "line 5 has 6 cells"),
        (TABLE.replace(",3\n", ',"3\n'), "line 3.*quotes"),
        (EUROPEAN.replace("0,75", "0.75"), "'0,25', but line 3.*'0.75'.*one decimal mark"),
        (HEADER + '0,0,0,1,"1,500"\n', "line 2.*may mean 1500 or 1.500"),
        (HEADER.replace(",", ";") + "0;0;0;1;1.500\n", "line 2.*may mean 1.500 or 1500"),
        (TABLE.replace(",7,", ",,"), "line 5, column 'idstateto' is ''.*missing"),
        (TABLE.replace(",7,", ",#REF!,"), "line 5.*'#REF!'.*missing"),
        (TABLE + "#REF!,1,2,1,0\n", "line 6.*'#REF!'.*missing"),
        (HEADER + "10,0,1e1,1,0\n", "'1e1', the same number as '10'"),
        (HEADER + "+1,0,+1,1,0\n1,1,1,1,0\n", "line 3.*'1', the same number as '.1'"),
        (HEADER + "a,go,a,1,0\n#b,go,a,1,0\n", "line 3.*'#b'.*double quotes.*delete"),
        (f"note,{HEADER}#12 fix,a,go,a,1,5\nok,a,stay,a,1,1\n", "line 2.*'#12 fix'.*quotes"),
        ("state,action,prob,reward,to\na,go,1,5,a # loop\n", "line 2.*'a # loop'.*comment"),
        ("state,to,prob,reward,action\na,a,1,5,go#fast\n", "line 2.*'go#fast'.*comment"),
        (TABLE.replace(",7,", ",7\0,"), "line 5 has the byte 0x00"),
        (TABLE.replace(",7,", ",7?,"), "line 5.*only numbers or only names"),
        (HEADER + "low,go,Low,1,0\n", "line 2.*'Low', which is nearly 'low'"),
        (HEADER + "1.1,0,1.1,1,0\n1.10,1,1.1,1,0\n", "'1.10', the same number as '1.1'"),
        (HEADER + "1.1,0,1.10,1,0\n", "'1.10', the same number as '1.1'"),
        (TABLE.replace("0.75", "0.25"), "state 10, action 1 sums to 0.5"),
        (HEADER + "0,0,0,-1,0\n0,0,0,2,0\n", "-1.0; it must not be negative"),
        (TABLE.encode("utf-16"), "line 1 has the byte 0xff.*UTF-8"),
    ],
    ids=lambda value: repr(value[-24:]),
)
def test_a_fault_is_named(write, text, message):
    with pytest.raises(MvexactError, match=f"model.csv: .*{message}"):
        mv.load(write(text), 0.9)


def test_missing_file_and_discount(write):
    with pytest.raises(InvalidFile, match="No such file"):
        mv.load(write().with_name("absent.csv"), 0.9)
    with pytest.raises(InvalidFile, match="not a regular file"):
        mv.load(write().parent, 0.9)
    with pytest.raises(InvalidFile, match="no discount"):
        mv.load(write(TABLE))


def test_the_number_system_follows_the_file(write):
    assert mv.load(write(TABLE), "9/10") == MODEL.replace(discount="9/10")
    fractions = write(TABLE.replace("0.25", "1/4"))
    assert mv.load(fractions, 0.9) == MODEL.exact()
    assert mv.load(fractions, 0.9, exact=False) == MODEL
    assert mv.load(write(TABLE), sympy.Symbol("gamma")).system.value == "symbolic"


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("0.33333333333333337", Fraction(1, 3)),
        ("1.000000000000000056e-01", Fraction(1, 10)),
        ("0.3333", Fraction(3333, 10000)),
        ("0.10000000000000000000001", Fraction(10**22 + 1, 10**23)),
        ("9007199254740993", 2**53 + 1),
        ("1.5e400", 15 * 10**399),
    ],
    ids=lambda value: str(value)[:20],
)
def test_an_exact_model_reads_a_printed_float_as_meant_and_the_rest_as_written(write, text, number):
    assert mv.load(write(f"{HEADER}0,0,0,1,{text}\n"), 0.9, exact=True).table.reward[0] == number


def test_huge_ids_stay_apart_and_cost_nothing(write):
    ids = (-5, 2**53, 2**53 + 1, 10**30)
    text = HEADER + "".join(f"{label},{10**15},{label},1,0\n" for label in ids)
    assert mv.load(write(text), 0.9).states == ids


def test_names_keep_their_order_and_termination_is_read(write):
    text = "state,action,next_state,probability,reward,done\nz,go,a,1,2,FALSE\na,go,z,1,3,True\n"
    mdp = mv.load(write(text), 1, start="a")
    assert mdp.states == ("z", "a")
    assert mv.evaluate(mdp).value.tolist() == [5, 3]
    with pytest.raises(InvalidFile, match=r"line 3.*'maybe'"):
        mv.load(write(text.replace("True", "maybe")), 1)


def with_column(name, cell):
    return f"{HEADER.strip()},{name}\n0,0,0,1,1,{cell}\n"


@pytest.mark.parametrize("name", ["is_terminal", "dones", "termination"])
def test_the_usual_names_of_the_flag_are_read(write, name):
    assert mv.evaluate(mv.load(write(with_column(name, "True")), 0.9)).value.tolist() == [1]


@pytest.mark.parametrize("cell", ["True", "1", "1.0", "yes", "T", "y"])
def test_a_column_of_flags_is_refused_until_it_is_named(write, cell):
    path = write(with_column("Game over", cell))
    with pytest.raises(InvalidFile, match=r"'Game over' looks like true and false.*columns="):
        mv.load(path, 0.5)
    for meaning, value, ignored in ("terminated", 1, []), ("ignore", 2, ["Game over"]):
        mdp, unread = load_with_ignored(path, 0.5, columns={meaning: "game over"})
        assert (mv.evaluate(mdp).value.tolist(), unread) == ([value], ignored)


def with_cells(name, cells):
    rows = (f'"{cell}",{state},0,0,1,1\n' for state, cell in enumerate(cells.split("/")))
    return f"{name},{HEADER}{''.join(rows)}"


@pytest.mark.parametrize("name", ["is_done", "over"])
@pytest.mark.parametrize(
    "cells",
    ["TRUE/NA", "True/nan", "x/", "WAHR/FALSCH", "tensor(True)", "-1/0", "1,0/0,0", "1/0/?"],
)
def test_odd_flags_are_refused_too(write, name, cells):
    path = write(with_cells(name, cells))
    with pytest.raises(InvalidFile, match=f"'{name}' looks like true and false"):
        mv.load(path, 0.9)
    assert load_with_ignored(path, 0.9, columns={"ignore": name})[1] == [name]


@pytest.mark.parametrize(
    ("name", "cells"),
    [("note", "ok/"), ("note", "no/see above/new"), ("index", "0/1"), ("n", "0/1/2"), ("a", "NA")],
)
def test_notes_and_row_numbers_are_not_flags(write, name, cells):
    assert load_with_ignored(write(with_cells(name, cells)), 0.9)[1] == [name]


def test_columns_may_have_any_names_and_the_others_are_reported(write):
    path = write(",s,a,s',p,r,reward,done\n" + each_line(lambda row: f"0,{row},7,1", ROWS))
    names = {"state": "s", "idaction": "a", "next_state": "s'", "probability": "p", "reward": "r"}
    found = load_with_ignored(path, 0.9, columns=names | {"ignore": ["done"]})
    assert found == (MODEL, ["column 1", "reward", "done"])


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"terminated": "over"}, "has no column 'over'"),
        ({"ignore": "over"}, "has no column 'over'"),
        ({"end": "terminated"}, "the key 'end'; choose among"),
        ({"terminated": "end", "ignore": "end"}, "'end' twice"),
        ({"terminated": 5}, "by text"),
        ("end", "give a dict"),
    ],
)
def test_a_bad_choice_of_columns_is_refused(write, columns, message):
    with pytest.raises(InvalidFile, match=message):
        mv.load(write(with_column("end", 1)), 0.9, columns=columns)


@pytest.mark.parametrize("ids", [("01", "1"), ("00", "01", "10", "11"), ("007", "08", "100")])
def test_ids_with_leading_zeros_are_named_as_written(write, ids):
    text = HEADER + "".join(f"{label},0,{label},1,0\n" for label in ids)
    mv.save(mdp := mv.load(write(text), 0.9), path := write())
    assert mdp.states == ids
    assert mv.load(path, 0.9) == mdp


def test_a_state_may_begin_with_a_hash_if_it_is_reached(write):
    mdp = mv.load(write(HEADER + "# a note\n#1,go,#2,1,5\n#2,go,#2,1,6\n"), 0.9)
    assert (mdp.states, mdp.table.reward.tolist()) == (("#1", "#2"), [5, 6])


@pytest.mark.parametrize(
    ("text", "states", "rewards"),
    [
        (HEADER + "#start,0,a,1.0,5.0\na,0,a,1.0,1.0\n", ("#start", "a"), [5, 1]),  # from 0.1.0
        (HEADER + "#a,0,a,1/1,5\na,0,#a,1/1,1\n", ("#a", "a"), [5, 1]),
        (HEADER + '"#a",go,a,1,5\n"# by, me",,,,\na,go,a,1,1\n', ("#a", "a"), [5, 1]),
        (f'note,{HEADER}"#12 fix",a,go,a,1,5\nok,a,stay,a,1,1\n', ("a",), [5, 1]),
        (HEADER + "good,go,worn,1,5\n#good,sell,worn,1,99\n", ("good", "worn"), [5, 0]),
        (HEADER + "a,go,#b,1,5\n# a,sell,a,1.0,99\n", ("a", "#b"), [5, 0]),
        (HEADER + "1,0,1,1,5\n#7,0,1,1.0,99\n", (1,), [5]),
        (
            'state,action,prob,reward,to\na #1,0,1,5,"b #2"\nc,0,1,1,a #1\n',
            ("a #1", "c", "b #2"),
            [5, 1, 0],
        ),
    ],
)
def test_the_other_rows_tell_a_hash_in_an_id_from_a_comment(write, text, states, rewards):
    mdp = mv.load(write(text), 0.9)
    assert (mdp.states, mdp.table.reward.tolist()) == (states, rewards)


@pytest.mark.parametrize("seed", range(30))
def test_a_table_says_what_its_uncommented_rows_say(write, seed):
    draw = random.Random(seed)
    ids = draw.sample(draw.choice([["good", "worn", "new"], ["1", "01", "001", "10"]]), 3)
    lines, expected = [f"{HEADER.strip()},over"], {}
    for state in ids:
        row = draw.choice(ids), draw.randint(-9, 9), draw.random() < 0.5
        expected[state] = [(1, *row)]
        lines += [f"{state},go,{row[0]},1,{row[1]},{row[2]}", f"#{state},sell,{row[0]},1,99,True"]
    text = "\n".join(lines).replace(",", draw.choice(",;\t "))
    mdp = mv.load(write(text), 0.9, columns={"terminated": "over"})
    found = {
        state: [(p, mdp.states[successor], r, end) for p, successor, r, end in outcomes]
        for state, (outcomes,) in zip(mdp.states, mdp.outcomes, strict=True)
    }
    assert found == expected


@pytest.mark.parametrize("exact", [None, False, True])
def test_a_decimal_may_be_rounded_but_not_a_fraction(write, exact):
    rounded = mv.load(write(HEADER + "0,0,0,0.99995,1\n"), 0.9, exact=exact)
    assert rounded.outcomes[0][0][0].probability == 1
    with pytest.raises(MvexactError, match="fractions may not"):
        mv.load(write(HEADER + "0,0,0,19999/20000,0.5\n"), 0.9, exact=exact)


def test_ids_that_begin_alike_are_not_cut_short(write):
    for length in range(5, 11):
        ids = "s" * length + "b", "s" * length + "a"
        text = HEADER + "".join(f"{label},0,{label},1,0\n" for label in ids)
        assert mv.load(write(text), 0.9).states == ids


def test_a_long_table_is_read_across_blocks(write):
    mv.save(mdp := mv.examples.garnet(200), path := write())
    assert mv.load(path, 0.9) == mdp
    with pytest.raises(InvalidFile, match="line 4002, column 'reward' is 'x'"):
        mv.load(write(path.read_text() + "0,0,0,0,x\n"), 0.9)


def test_stacked_models_need_a_choice(write):
    path = write("idoutcome," + HEADER + "1,0,0,0,1,5\n2,4,1,4,1,6\n")
    assert mv.load(path, 0.9, outcome="2") == mv.MDP([[[1]]], [6], 0.9, states=[4], actions=[1])
    for outcome, message in (None, "stacks 2 models"), (0, r"labels are \{1, 2\}"):
        with pytest.raises(InvalidFile, match=message):
            mv.load(path, 0.9, outcome=outcome)
    with pytest.raises(InvalidFile, match="no idoutcome"):
        mv.load(write(TABLE), 0.9, outcome=1)


@pytest.mark.parametrize(
    ("name", "start", "expected"),
    [
        ("inventory", 10, (15.9796832089, 157.991528848, 14.3997679204)),
        ("machine", 1, (-1.15911688494, 6.47223785067, -1.22383926345)),
    ],
)
@pytest.mark.parametrize("exact", [False, True])
def test_public_benchmarks(public_data, name, start, expected, exact):
    mdp = mv.load(public_data / f"{name}.csv", 0.9, start=start, exact=exact)
    result = mv.evaluate(mdp, risk_aversion=0.01)
    found = result.mean_reward, result.volatility, result.objective
    assert tuple(float(f"{float(number):.12g}") for number in found) == expected


def test_other_public_files(public_data):
    assert mv.load(public_data / "riverswim.csv", 0.9).table.shape == (6, 2)
    assert mv.load(public_data / "riverswim_stacked.csv", 0.9, outcome=99).table.shape == (20, 2)
    assert mv.load(public_data / "ruin.csv", 0.9).n_states == 11


@given(mdps(termination=False) | mdps(termination=False, exact=True))
def test_saved_outcomes_come_back(write, mdp):
    mv.save(mdp, path := write())
    loaded = mv.load(path, mdp.discount, mdp.initial_weights)
    assert loaded.system is mdp.system
    offered = [mdp.actions.index(action) for action in loaded.actions]
    assert offered == mdp.available.any(axis=0).nonzero()[0].tolist()
    assert loaded.outcomes == [[row[action] for action in offered] for row in mdp.outcomes]


def test_labels_are_not_formulas_and_come_back(write):
    names = ["=1+1", "-x", "@a", "'+", "a,b", 'say "hi"', "# x", "#"]
    table = {name: {"-": [(1, name, 1)]} for name in names}
    mv.save(mdp := mv.MDP.from_outcomes(table, 0.9), path := write())
    assert "\n'=1+1,'-,'=1+1," in path.read_text()
    assert mv.load(path, 0.9) == mdp


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ([[[(1, 0, 1, True)]]], "state 0, action 0 can end the episode"),
        ({1: [[(1, 1, 0)]], "1": [[(1, 1, 0)]]}, "1 and '1' would be the same"),
        ({"1e3": [[(1, "1e3", 0)]]}, "'1e3' would come back as 1000"),
        ({"NA": [[(1, "NA", 0)]]}, "missing value"),
        ({"a\rb": [[(1, "a\rb", 0)]]}, "not printable"),
    ],
)
def test_saving_refuses_to_change_the_model(write, table, message):
    with pytest.raises(InvalidFile, match=f"{message}.*json"):
        mv.save(mv.MDP.from_outcomes(table, 0.9), write())


def test_a_small_file_cannot_ask_for_a_huge_model(write):
    with pytest.raises(LimitExceeded, match="Number the actions"):
        mv.load(write(HEADER + "".join(f"{i},{i},0,1,0\n" for i in range(5000))), 0.9)
    with pytest.raises(LimitExceeded, match="common denominator"):
        mv.load(write(HEADER + "".join(f"0,0,0,1/{10**999 + i},0\n" for i in range(50))), 0.9)
