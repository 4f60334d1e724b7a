"""PRISM, JANI and DRN files give exact Storm's answer, or are refused by name."""

import json
import pickle
import random
from collections import Counter
from fractions import Fraction

import pytest

import mvexact as mv
from mvexact.errors import (
    InvalidArgument,
    InvalidFile,
    InvalidModel,
    LimitExceeded,
    MissingExtra,
    Undefined,
)
from mvexact.io import prism, prism_storm

stormpy = pytest.importorskip("stormpy")

GAMBLE = """mdp
const int N; const double p = 0.4;
module gambler
  coins : [0..N] init 1;
  [timid] coins>0 & coins<N -> p:(coins'=coins+1) + 1-p:(coins'=coins-1);
  [bold] coins>0 & 2*coins<=N -> p:(coins'=2*coins) + 1-p:(coins'=0);
endmodule
label "rich" = coins=N;
label "over" = coins=0 | coins=N;
rewards "fees" [timid] true : 1; [bold] true : 3; coins=2 : 1/2; endrewards
rewards "bets" true : 1; endrewards
"""
RICH = 'Pmax=? [F "rich"]'
COUNTDOWN = """dtmc
module m x : [0..3]; [] x>0 -> 1/2:(x'=x-1) + 1/2:true; endmodule
init x>0 endinit
"""


@pytest.fixture
def read_apart(tmp_path):
    def read(text, query, constants=None, exact=True, name="model.prism", **options):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return mv.from_prism(tmp_path / name, query, constants, exact=exact, **options)

    return read


@pytest.fixture
def read(read_apart, monkeypatch):
    """With Storm in this process, which saves a start for each file."""
    monkeypatch.setattr(prism, "_explore_apart", prism_storm.explore)
    return read_apart


def answer(mdp):
    return mv.optimize(mdp).expected_return


def drn(states, kind="MDP"):
    """Each state is (labels, reward, choices), and each choice (reward, {successor: chance})."""
    lines = [f"@type: {kind}", "@parameters", "", "@reward_models", "r", "@nr_states", len(states)]
    lines += ["@nr_choices", sum(len(choices) for *_, choices in states), "@model"]
    for state, (labels, reward, choices) in enumerate(states):
        lines.append(f"state {state} [{reward}] {labels}".strip())
        for action, (paid, row) in enumerate(choices):
            lines.append(f"\taction {action} [{paid}]")
            lines += [f"\t\t{successor} : {row[successor]}" for successor in sorted(row)]
    return "".join(f"{line}\n" for line in lines)


def random_states(rng, max_choices):
    """Most rewards are 0 and most rows short, so that free loops and traps are common."""
    size = rng.randint(2, 7)
    labels = [["init"] * (state == 0 or rng.random() < 0.1) for state in range(size)]
    for state in {size - 1, *rng.sample(range(size), rng.randint(0, 1))}:
        labels[state].append("goal")
    for state in rng.sample(range(size), size - 1):
        labels[state].append("safe")

    def choice():
        drawn = Counter(rng.choices(range(size), k=rng.choice([1, 1, 2, 3])))
        row = {state: Fraction(count, drawn.total()) for state, count in drawn.items()}
        return rng.choice([0, 0, 0, 1, Fraction(5, 2)]), row

    counts = rng.choices(range(1, max_choices + 1), k=size)
    rewards = [*rng.choices([0, 2], [5, 1], k=size - 1), 2]  # Storm refuses rewards that are all 0
    return [
        (" ".join(own), reward, [choice() for _ in range(count)])
        for own, reward, count in zip(labels, rewards, counts, strict=True)
    ]


def storm_answers(model, query):
    result = stormpy.model_checking(model, query, environment=stormpy.environments.exact())
    spelled = (str(result[state].value) for state in range(model.nr_states))
    return [None if "inf" in each else Fraction(each) for each in spelled]


@pytest.mark.parametrize("count", [60, pytest.param(500, marks=pytest.mark.campaign)])
@pytest.mark.parametrize("direction", ["", "min", "max"])
@pytest.mark.parametrize(
    "form", ['P{}=? [F "goal"]', 'P{}=? ["safe" U "goal"]', 'R{}=? [F "goal"]', 'T{}=? [F "goal"]']
)
def test_each_state_of_random_models_has_storms_answer(read, tmp_path, form, direction, count):
    query, seen = form.format(direction), Counter()
    rng, sign = random.Random(query), -1 if direction == "min" else 1
    for trial in range(count * (5 if query.startswith("Rmin") else 1)):
        states = random_states(rng, 3 if direction else 1)
        text, exact = drn(states, "MDP" if direction else "DTMC"), trial % 4 > 0
        (tmp_path / "peer.drn").write_text(text)
        model = stormpy.build_model_from_drn[stormpy.Rational](tmp_path / "peer.drn")
        truth = storm_answers(model, stormpy.parse_property(query))
        if any(truth[start] is None for start in model.initial_states):
            with pytest.raises(Undefined, match="is infinite"):
                read(text, query, None, exact, "model.drn")
            continue
        mdp = read(text, query, None, exact, "model.drn")
        ours = dict(zip(mdp.states, sign * mv.optimize(mdp).value, strict=True))
        finite = {state: value for state, value in enumerate(truth) if value is not None}
        added = [ours.pop(label) for label in mdp.states if isinstance(label, str)]
        assert ours == (finite if exact else pytest.approx(finite, rel=1e-12, abs=1e-20)), text
        assert [mdp.states[at] for at in mdp.initial.nonzero()[0]] == list(model.initial_states)
        seen.update(answered=1, rebuilt=bool(added), trapped=None in truth)
    assert seen["answered"] > count / 6
    if query.startswith("Rmin"):
        assert min(seen["rebuilt"], seen["trapped"]) >= 5


@pytest.mark.parametrize(
    "query",
    [
        RICH,
        'Pmin=? [coins!=3 U "rich"]',
        'R{"fees"}min=? [F "over"]',
        'R{"fees"}max=? [F "over" | coins=N-2]',
        'Tmax=? [F "over"]',
        "Pmin=? [F coins=1]",
        "Pmax=? [F false]",
        "Tmin=? [F coins=1]",
    ],
)
def test_a_program_and_its_exports_have_storms_answer(read, tmp_path, query):
    mdp, sign = read(GAMBLE, query, "N=7"), -1 if "min" in query else 1
    program = stormpy.parse_prism_program(tmp_path / "model.prism")
    parsed = stormpy.parse_properties(f'"asked": {query}', program)
    jani, properties = program.to_jani(parsed)
    stormpy.io.export_jani_to_file(tmp_path / "model.jani", jani, properties)
    program, (parsed,) = stormpy.instantiate_constants(program, "N=7", parsed)
    truth = sign * storm_answers(stormpy.build_model[stormpy.Rational](program, parsed), parsed)[0]
    assert answer(mdp) == truth
    assert answer(read(GAMBLE, query, {"N": 7}, exact=False)) == pytest.approx(truth, rel=1e-12)
    for asked in "asked", query:
        assert answer(mv.from_prism(tmp_path / "model.jani", asked, "N=7", exact=True)) == truth


def test_labels_name_the_variables_and_the_commands(read):
    mdp = read(GAMBLE, RICH, "N=4")
    assert sorted(mdp.states) == [f"coins={count}" for count in range(5)]
    assert mdp.actions == ("bold", "timid")
    timid = [int(mdp.available[state, 1]) for state in range(5)]
    ratio = Fraction(3, 2)
    assert mv.evaluate(mdp, timid).expected_return == (1 - ratio) / (1 - ratio**4)
    assert answer(mdp.replace(start="coins=2")) == Fraction(2, 5)
    assert pickle.loads(pickle.dumps(mdp)) == mdp
    assert read(GAMBLE.replace("[bold]", "[timid]"), RICH, "N=4").actions == (0, 1)


def test_steps_into_decided_states_terminate(read):
    mdp = read(GAMBLE, RICH, "N=2")
    assert (mdp.termination == mdp.available).all()


WAIT = (0, {0: 1})
GOAL = ("goal", 0, [(0, {1: 1})])


def test_a_free_loop_is_no_way_to_avoid_the_cost(read):
    text = drn([("init", 0, [WAIT, (1, {1: 1})]), GOAL])
    assert answer(read(text, 'Rmin=? [F "goal"]', name="m.drn")) == -1
    with pytest.raises(Undefined, match="infinite: from the start 0, some policy may miss"):
        read(text, 'Rmax=? [F "goal"]', name="m.drn")


@pytest.mark.parametrize("trap_pays", [0, 1])
def test_a_minimum_never_risks_a_trap(read, trap_pays):
    trap = ("", trap_pays, [(0, {2: 1})])
    text = drn([("init", 0, [(0, {1: "1/2", 2: "1/2"}), (1, {1: 1})]), GOAL, trap])
    mdp = read(text, 'Rmin=? [F "goal"]', name="m.drn")
    assert (answer(mdp), mdp.states) == (-1, (0, 1))


def test_a_large_free_component_adds_no_actions(read):
    ring = """mdp
    module m x : [0..300];
      [] x<300 -> (x'=mod(x+1, 300));
      [out] x<300 -> (x'=300);
    endmodule
    rewards [out] true : 7 + pow(x-200, 2); endrewards"""
    mdp = read(ring, "Rmin=? [F x=300]")
    assert (answer(mdp), mdp.n_actions) == (-7, 2)


@pytest.mark.parametrize(("over", "value"), [("max", 6), ("min", -2), ("avg", 4)])
def test_a_filter_combines_the_starts(read, over, value):
    assert answer(read(COUNTDOWN, f'filter({over}, T=? [F x=0], "init")')) == value


def test_a_min_filter_passes_over_an_infinite_start(read):
    text = "mdp module m s:[0..2]; [] s=0->(s'=2); [] s>0->true; endmodule init s<2 endinit"
    assert answer(read(text, 'filter(min, Tmin=? [F s=2], "init")')) == -1


def test_without_a_filter_each_start_has_its_answer(read):
    mdp = read(COUNTDOWN, "T=? [F x=0]")
    assert sorted(mv.optimize(mdp).value[mdp.initial > 0]) == [2, 4, 6]
    with pytest.raises(InvalidArgument, match="optimises the other way"):
        read(COUNTDOWN.replace("dtmc", "mdp"), 'filter(max, Tmin=? [F x=0], "init")')


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ('Pmax=? [F<=3 "rich"]', "bound on steps"),
        ('Pmax=? [F{"fees"}<=3 "rich"]', "bound on steps"),
        ('R{"fees"}max=? [C<=3]', "bound on steps"),
        ('R{"fees"}max=? [C]', "no F or U"),
        ('R{"fees"}max=? [LRA]', "long-run"),
        ('LRAmax=? ["rich"]', "long-run"),
        ('Pmax=? [G !"rich"]', "uses G"),
        ('Pmax=? [X "rich"]', "no F or U"),
        ('Pmax=? [F "rich" || F "over"]', "conditional"),
        ('Pmax=? [F G "rich"]', "nests"),
        ('Pmax=? [F (coins=2 & X "rich")]', "nests"),
        ('Pmax=? [F (coins=2 & P>0.1 [F "rich"])]', "nests"),
        ('Pmax=? [(F "rich") U "over"]', "nests"),
        ('P>0.5 [F "rich"]', "threshold"),
        ('P=? [F "rich"]', "no min or max"),
        ('multi(Pmax=? [F "rich"], Pmax=? [F "over"])', "several objectives"),
        ("coins=1", "no P, R or T"),
        (f"filter(max, {RICH}, coins=2)", "filter for the maximum of the states"),
        (f'filter(sum, {RICH}, "init")', "filter for the sum"),
        (f"{RICH}; {RICH}", "2 properties"),
        ("Pmax=? [F rich]", "cannot parse.*double quotes"),
        ('Pmax=? [F "poor"]', "poor"),
        ('R{"tax"}max=? [F "over"]', "tax"),
        ('Rmax=? [F "over"]', "ambiguous"),
        ("const int k; Pmax=? [F coins=k]", "no value is given for k"),
        (None, "query is None"),
    ],
)
def test_other_queries_are_refused_by_name(read, query, message):
    with pytest.raises(InvalidArgument, match=message):
        read(GAMBLE, query, "N=4")


@pytest.mark.parametrize(
    ("constants", "message"),
    [
        (None, "no value is given for N"),
        ("N=4,M=2", "M.*leaves open: N"),
        ("N=4,p=0.5", "p.*leaves open: N"),
        ("N=4.5", "4.5"),
        ("N=4,N=5", "twice"),
        ("N", "constants N"),
        (4, "constants is 4"),
    ],
)
def test_wrong_constants_are_named(read, constants, message):
    with pytest.raises(InvalidArgument, match=message):
        read(GAMBLE, RICH, constants)


@pytest.mark.parametrize("p", [0.1, Fraction(1, 10), "1e-1"])
def test_a_constant_keeps_its_digits(read, p):
    text = GAMBLE.replace("p = 0.4;", "p; const bool b;")
    assert answer(read(text, RICH, {"N": 2, "p": p, "b": True})) == Fraction(1, 10)


def program(kind, command, variable="[0..2]"):
    return f"{kind}\nmodule m x : {variable} init 0; {command}; endmodule\n"


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize(
    ("text", "error", "message"),
    [
        (program("ctmc", "[] x=0 -> 3:(x'=2)"), InvalidModel, "type is CTMC"),
        (program("ma", "<> x=0 -> 3:(x'=2)"), InvalidModel, "type is MA"),
        ("pta module m x : [0..2]; c : clock; endmodule", InvalidModel, "type is PTA"),
        (program("dtmc", "[] x=0 -> (x'=x+6)"), InvalidFile, "out-of-bounds.*'x'"),
        (program("dtmc", "[] x=0 -> 0.4999:(x'=1) + 0.5:(x'=2)"), InvalidArgument, "sum to"),
        (
            program("dtmc", "[] x=0 -> (x'=2)") + "rewards true : -1; endrewards",
            InvalidModel,
            "neg",
        ),
        (program("dtmc", "[] x=0 -> (x=2)"), InvalidFile, "Parsing error at 2"),
        (program("dtmc", "[] true -> (x'=x-1)", "int"), LimitExceeded, "over 50 states"),
        (" \n", InvalidFile, "empty"),
        (GAMBLE.encode("utf-16"), InvalidFile, "UTF-8"),
    ],
)
def test_other_programs_are_refused_by_name(read, text, error, message, exact):
    query = "R=? [F x=2]" if "endrewards" in str(text) else "Pmax=? [F x=2]"
    with pytest.raises(error, match=rf"model\.prism: .*{message}"):
        read(text, query, exact=exact, max_states=50)


def test_rounding_adds_no_step(read):
    rest = "[] x=0 -> (x+7)/10:(x'=1) + 0.3:(x'=1) + 1-(x+7)/10-0.3:(x'=2)"
    mdp = read(program("dtmc", rest), "T=? [F x=1]", exact=False)
    assert (answer(mdp), mdp.system.value) == (1, "float")
    root = "[] x=0 -> pow(1e-30, 0.5):(x'=1) + 1-pow(1e-30, 0.5):(x'=2)"
    mdp = read(program("dtmc", root), "P=? [F x=1]", exact=False)
    assert answer(mdp) == pytest.approx(1e-15, rel=1e-12, abs=0)


def test_floats_may_miss_one_by_rounding_and_a_label_may_be_storms_own(read):
    tenths = " + ".join(f"0.1:(x'={x})" for x in range(1, 11))
    text = program("dtmc", f"[] x=0 -> {tenths}", "[0..10]") + 'label "out_of_bounds" = x>7;'
    assert answer(read(text, "P=? [F x>7]", exact=False)) == pytest.approx(0.3, rel=1e-15)
    assert answer(read(text, 'P=? [F "out_of_bounds"]')) == Fraction(3, 10)


@pytest.mark.parametrize(
    ("states", "kind", "message"),
    [
        ([("init", 0, [(0, {0: 0.3333, 1: 0.6666})]), GOAL], "MDP", "state 0 sum to 0.9999"),
        ([("init", 0, [(0, {0: 1, 1: 0})]), GOAL], "MDP", "probability 0"),
        ([("init", 0, [(0, {0: 2, 1: -1})]), GOAL], "MDP", "probability -1"),
        ([("", 0, [WAIT]), GOAL], "MDP", "init"),
        ([("init", 0, [(0, {7: 1})]), GOAL], "MDP", "target state 7"),
        ([("!1 init", 0, [WAIT]), ("!1 goal", *GOAL[1:])], "CTMC", "CTMC|refuses"),
    ],
)
def test_faulty_explicit_models_are_refused(read, states, kind, message):
    with pytest.raises(InvalidArgument, match=message):
        read(drn(states, kind), 'Pmax=? [F "goal"]', exact=False, name="m.drn")


def test_a_jani_reward_counts_only_as_its_property_says(read):
    def jani(accumulate):
        pay = {"ref": "r", "value": 5}
        edge = {"location": "a", "destinations": [{"location": "a", "assignments": [pay, finish]}]}
        place = {"name": "a", "transient-values": [{"ref": "r", "value": 2}]}
        values = {"op": "Emax", "exp": "r", "accumulate": accumulate, "reach": "done"}
        asked = {"op": "filter", "fun": "values", "states": {"op": "initial"}, "values": values}
        automaton = {"name": "m", "locations": [place], "initial-locations": ["a"], "edges": [edge]}
        variables = [
            {"name": "done", "type": "bool", "initial-value": False},
            {"name": "r", "type": "real", "initial-value": 0, "transient": True},
        ]
        head = {"jani-version": 1, "name": "m", "type": "mdp", "variables": variables}
        system = {"automata": [automaton], "system": {"elements": [{"automaton": "m"}]}}
        return json.dumps({**head, **system, "properties": [{"name": "cost", "expression": asked}]})

    finish = {"ref": "done", "value": True}
    mdp = read(jani(["steps", "exit"]), "cost", name="m.jani")
    assert (answer(mdp), mdp.states) == (7, ("done=false", "done=true"))
    assert answer(read(jani(["steps", "time"]), "cost", name="m.jani")) == 5
    assert answer(read(jani(["exit"]), "cost", name="m.jani")) == 2
    with pytest.raises(InvalidArgument, match="neither on steps nor on exit"):
        read(jani(["time"]), "cost", name="m.jani")
    with pytest.raises(InvalidArgument, match="name one of the file's: cost"):
        read(jani(["steps"]), "price", name="m.jani")


def test_a_file_as_windows_saves_it_is_read_in_silence(read_apart, capfd):
    text = f"// café\n{GAMBLE}const int U = 1;".replace("\n", "\r\n")  # Storm warns about U
    for content in b"\xef\xbb\xbf" + text.encode(), text.encode("cp1252"):
        assert answer(read_apart(content, RICH, "N=2", name="My Model.NM")) == Fraction(2, 5)
    assert capfd.readouterr() == ("", "")


def test_errors_and_crashes_come_back_from_storms_process(read_apart, capfd):
    with pytest.raises(InvalidFile, match=r"crashed.*division by 0"):
        read_apart(drn([("init", 0, [(0, {1: "1/0"})]), GOAL]), RICH, name="m.drn")
    with pytest.raises(InvalidModel, match="CTMC"):
        read_apart(program("ctmc", "[] x=0 -> 3:(x'=2)"), RICH)
    with pytest.raises(InvalidFile, match="cannot read"):
        mv.from_prism("no such file.prism", RICH)
    assert capfd.readouterr() == ("", "")


def test_without_stormpy_the_extra_is_named(read_apart, tmp_path, monkeypatch):
    (tmp_path / "stormpy.py").write_text("raise ModuleNotFoundError")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(MissingExtra, match="'prism' extra"):
        read_apart(GAMBLE, RICH, "N=2")
