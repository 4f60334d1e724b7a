"""A study gives one table, however it is run, stopped or resumed."""

import csv
import json
import os
import re
import signal
import subprocess
import sys
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import nullcontext
from fractions import Fraction
from functools import partial, singledispatch
from operator import itemgetter

import numpy as np
import pytest

import mvexact as mv
from mvexact import estimators
from mvexact.errors import Diverged, InvalidArgument, InvalidFile, LimitExceeded
from mvexact.studies import Table, run
from mvexact.studies.fingerprints import fingerprint

WALK = mv.examples.chain_walk()
SWEEP = estimators.monte_carlo_mean_reward, {"episodes": [2, 20], "horizon": [5, 30]}


def noisy(size, seed, shift=0):
    return {"mean": np.random.default_rng(seed).normal(shift, size=size).mean()}


def logged(size, seed, log):
    with open(log, "a") as file:
        file.write(".")
    return noisy(size, seed)


def test_each_row_can_be_redone_from_its_seed():
    table = run(noisy, {"size": [3, 5]}, fixed={"shift": 2}, runs=3, seed=7)
    assert list(table) == ["size", "run", "seed", "mean"]
    assert table["size"].tolist() == [3, 3, 3, 5, 5, 5]
    assert table["seed"][:3].tolist() == table["seed"][3:].tolist()
    assert len(set(table["seed"]) | set(run(noisy, {"size": [3]}, runs=3, seed=8)["seed"])) == 6
    for size, _, seed, mean in zip(*table.values(), strict=True):
        assert noisy(size, seed, 2) == {"mean": mean}
    sizes, means = table.pivot("mean", "size")
    assert (sizes.tolist(), means[:, 1].tolist()) == ([3, 5], table["mean"][3:].tolist())


def test_our_estimators_are_set_beside_their_target():
    fixed = {"mdp": WALK, "horizon": 9, "episodes": 8, "path": [2, 8]}
    table = run(estimators.monte_carlo_mean_reward, fixed=fixed)
    alone = estimators.monte_carlo_mean_reward(**fixed, seed=table["seed"][0])
    assert table["time"].tolist() == [2, 8]
    assert table["estimate"].tolist() == alone.path[0].tolist()
    assert table["squared_error"] == pytest.approx((alone.path[0] + 0.8) ** 2)


def test_settings_show_by_name_and_the_file_keeps_every_digit(tmp_path):
    grid = {"f": [min], "model": {"=walk": WALK}, "x": [Fraction(1, 2)]}
    run(lambda **_: {"x": [0.1 + 0.2, np.nan], "note": "a,b"}, grid, path=tmp_path / "t.csv")
    header, *rows = csv.reader((tmp_path / "t.csv").read_text().splitlines())
    assert header == ["f", "model", "x", "run", "seed", "result_x", "note"]
    assert rows[0][:3] + rows[0][5:] == ["min", "'=walk", "0.5", "0.30000000000000004", "a,b"]
    assert rows[1][5] == ""


def test_a_run_that_diverges_is_a_row():
    def learn(step, seed):
        if step > 1:
            raise Diverged("too large")
        return step

    table = run(learn, {"step": [0.5, 2]})
    assert table["diverged"].tolist() == [False, True]
    assert table["result"].tolist() == pytest.approx([0.5, np.nan], nan_ok=True)


def test_a_dask_cluster_gives_the_serial_table():
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    sweep = partial(run, *SWEEP, fixed={"mdp": WALK}, runs=5)
    serial = sweep()
    cluster = distributed.LocalCluster(
        n_workers=2, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}, **options
    )
    with cluster, distributed.Client(cluster) as client:
        assert sweep(executor=client.get_executor()) == serial
    assert serial != sweep(seed=1)


def test_many_calls_go_to_threads_in_bundles():
    with ThreadPoolExecutor(3) as threads:
        table = run(lambda seed: seed % 7, runs=4500, executor=threads)
    assert table["result"].tolist() == (table["seed"] % 7).tolist()


SCRIPT = """
import dataclasses, enum, functools, os, signal, sys, typing
from random import gauss
import numpy as np
import mvexact as mv

@dataclasses.dataclass
class Settings:
    scale: float = 2
    names: frozenset = dataclasses.field(default_factory=lambda: frozenset("abcd"))

T, normal = typing.TypeVar("T"), np.random.normal

class Kind(enum.Enum):
    PLAIN = 1

@functools.cache
def one():
    return Kind.PLAIN.value

def trial(size, seed, mdp, tags, settings=Settings(), ufunc=functools.partial(np.add, 1)):
    assert "a" in {"a", "b", "c"} and one() and T and gauss and normal
    print(".", end="", flush=True)
    if size == 5 and os.environ.get("KILL"):
        os.kill(os.getpid(), signal.SIGKILL)
    return np.random.default_rng(seed).random(size).sum()

fixed = {"mdp": mv.examples.gridworld(), "tags": {"a", "b", "c", "d"}}
mv.studies.run(trial, {"size": [3, 5]}, fixed=fixed, runs=4, path=sys.argv[1])
"""


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_a_killed_study_resumes_to_the_same_table(tmp_path):
    def launch(name, **environment):
        command = [sys.executable, "-c", SCRIPT, tmp_path / name]
        done = subprocess.run(command, env=os.environ | environment, capture_output=True)
        return done.returncode, len(done.stdout)

    assert launch("cut.csv", KILL="1", PYTHONHASHSEED="1") == (-signal.SIGKILL, 5)
    assert not (tmp_path / "cut.csv").exists()
    journal = tmp_path / "cut.csv.journal"
    journal.write_bytes(journal.read_bytes()[:-7])  # as if killed while writing the fourth run
    assert launch("cut.csv", PYTHONHASHSEED="2") == (0, 5)
    assert launch("whole.csv") == (0, 8)
    assert (tmp_path / "cut.csv").read_text() == (tmp_path / "whole.csv").read_text()


def test_a_study_may_grow_and_shrink(tmp_path):
    log = tmp_path / "log"
    study = partial(run, logged, fixed={"log": str(log)}, path=tmp_path / "t.csv")
    study({"size": [3]}, runs=2)
    assert study({"size": [5, 3]}, runs=3) == run(noisy, {"size": [5, 3]}, runs=3)
    assert study({"size": [5]}) == run(noisy, {"size": [5]})
    assert log.read_text() == "." * 6


@pytest.mark.parametrize("executor", [None, ThreadPoolExecutor(1)], ids=["serial", "thread"])
def test_an_error_names_its_call_and_keeps_the_finished_ones(tmp_path, executor):
    study = partial(run, logged, fixed={"log": str(tmp_path / "log")}, path=tmp_path / "t.csv")
    with pytest.raises(ValueError, match="'size': -1"):
        study({"size": [3, 4, -1]}, executor=executor)
    study({"size": [3, 4]})
    assert (tmp_path / "log").read_text() == "..."


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"seed": 1}, "seed"),
        ({"fixed": {"mdp": WALK.replace(discount=0.5)}}, "the fixed mdp"),
        ({"function": lambda seed, **_: 2}, "the function"),
        ({"grid": {"y": [1]}}, "the grid's names"),
    ],
)
def test_other_settings_are_not_mixed_in(tmp_path, change, named):
    study = {"function": lambda seed, **_: 1, "grid": {"x": [1]}, "fixed": {"mdp": WALK}}
    run(**study, path=tmp_path / "t.csv")
    before = (tmp_path / "t.csv").read_text()
    with pytest.raises(InvalidFile, match=rf"\({named} changed\)"):
        run(**study | change, path=tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text() == before


def test_a_name_that_stands_for_another_value_is_run_again(tmp_path):
    for value in 1, 2:
        table = run(lambda x, seed: x, {"x": {"same": value}}, path=tmp_path / "t.csv")
        assert table["result"].tolist() == [value]


def test_fingerprints_see_what_a_function_reads_and_not_what_is_cached():
    def defined(source):
        exec(source, namespace := {"__name__": "notebook"})
        return fingerprint(namespace["f"])

    source = "K = 1\nclass C:\n def m(self): return 2\ndef g(x=3): return C().m() + K\n"
    source += "def f(): return [g() + f() for _ in 'a']"
    assert defined(source) == defined("\n\n" + source)
    changed = {defined(source.replace(old, "9")) for old in ("1", "2", "3", "'a'")}
    assert len(changed | {defined(source)}) == 5

    mdp, policy = mv.examples.chain_walk(), mv.SoftmaxPolicy.tabular(np.zeros((15, 2)))
    before = fingerprint([mdp, policy])
    assert mv.evaluate(mdp, policy).value.shape == policy.features.shape[:1]
    assert fingerprint([mdp, policy]) == before
    assert fingerprint(np.zeros(5000)) != fingerprint(np.eye(1, 5000, 2500)[0])
    assert fingerprint(partial(noisy, 1)) != fingerprint(partial(noisy, 2))


def test_functions_that_look_alike_get_their_own_results(tmp_path):
    for path in None, tmp_path / "t.csv", tmp_path / "t.csv":
        table = run(lambda x, seed: x(2.0), {"x": [np.sqrt, np.exp]}, path=path)
        assert table["result"].tolist() == [np.sqrt(2), np.exp(2)]


def test_cells_stay_apart_even_if_their_digests_agree(tmp_path, monkeypatch):
    monkeypatch.setattr("mvexact.studies.runner.fingerprint", lambda *_: "same")
    table = run(lambda x, y, seed: x - y, {"x": [1, 2], "y": [1, 2]}, path=tmp_path / "t.csv")
    assert table["result"].tolist() == [0, -1, 1, 0]


class Scaled:
    def __init__(self, function, factor):
        self.__wrapped__, self.factor = function, factor

    def __call__(self, x):
        return self.factor * self.__wrapped__(x)


def test_a_resumed_study_equals_the_direct_calls_or_is_refused(tmp_path):
    ufuncs = [np.sqrt, np.exp, np.log, np.sin]
    kinds = [
        lambda k: ufuncs[k],
        lambda k: partial([np.add, np.subtract, np.divide, np.maximum][k], 7),
        lambda k: partial(lambda pattern, x: len(pattern.pattern), re.compile("a" * k)),
        lambda k: lambda x: x + k,
        lambda k: lambda x, step=k: x - step,
        lambda k: Scaled(abs, k),
        lambda k: np.poly1d([k, 1]),
        lambda k: Fraction(k, 7).__add__,
        lambda k: partial(lambda a, x: a.sum(), np.ma.array([1, 2, 4, 8], mask=np.eye(4)[k])),
        lambda k: partial(lambda get, x: get("1234").count("1") + k, itemgetter(k)),
    ]
    random = np.random.default_rng(0)
    for index, kind in enumerate(kinds):
        for _ in range(4):
            named = dict(zip("ab", map(kind, random.integers(4, size=2).tolist()), strict=True))
            table = run(lambda f, seed: f(2.0), {"f": named}, path=tmp_path / "grid.csv")
            assert table["result"].tolist() == [f(2.0) for f in named.values()]
        first, second = random.permutation(4)[:2].tolist()
        study = partial(run, lambda f, seed: f(2.0), path=tmp_path / f"{index}.csv")
        assert study(fixed={"f": kind(first)}) == study(fixed={"f": kind(first)})
        with pytest.raises(InvalidFile, match="the fixed f changed"):
            study(fixed={"f": kind(second)})


@pytest.mark.parametrize(
    "source",
    [
        "import helpers\ndef f(): return helpers.step()",
        "def f():\n from helpers import step\n return step()",
        "from helpers import step\nimport functools\nf = functools.cache(step)",
        "from helpers import step\nimport numba\nf = numba.njit(step)",
    ],
)
def test_an_edit_to_the_users_own_module_is_noticed(source, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def digest(size):
        helpers = f"SIZE = {size}\nSTREAM = (x for x in 'ab')\ndef step(): return SIZE"
        (tmp_path / "helpers.py").write_text(helpers)
        exec(source, namespace := {"__name__": "notebook"})
        found = fingerprint(namespace["f"])
        del sys.modules["helpers"]
        return found

    assert digest(1) == digest(1) != digest(2)


def test_what_cannot_be_identified_runs_but_gets_no_journal(tmp_path):
    stream = (x for x in "ab")
    study = partial(run, lambda seed: len(next(stream)))
    assert study()["result"].tolist() == [1]
    with pytest.raises(InvalidArgument, match=r"the function .* cannot be pickled"):
        study(path=tmp_path / "t.csv")
    assert not list(tmp_path.iterdir())
    with (tmp_path / "log").open("w") as log:
        run(lambda x, seed: 1, fixed={"x": [threading.Lock(), log]}, path=tmp_path / "t.csv")


@pytest.mark.parametrize(
    ("header", "writer"),
    [({"the function": "ab", "seed": "0x0"}, "0.1.0"), ({"mvexact": "7.1", "settings": {}}, "7.1")],
)
def test_another_versions_journal_is_refused_and_kept(tmp_path, header, writer):
    (journal := tmp_path / "t.csv.journal").write_text(json.dumps(header))
    with pytest.raises(InvalidFile, match=f"written by mvexact '{writer}'"):
        run(noisy, {"size": [3]}, path=tmp_path / "t.csv")
    assert journal.read_text() == json.dumps(header)


def test_a_journal_that_cannot_grow_is_reported_and_resumed(tmp_path):
    resource = pytest.importorskip("resource")
    study = partial(run, noisy, {"size": [3]}, runs=50)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(InvalidFile, match=r"cannot write .*journal"):
            study(path=tmp_path / "t.csv")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert study(path=tmp_path / "t.csv") == study()


def test_no_result_is_lost_or_altered_on_its_way_to_the_table():
    masked = np.ma.array([1.5, 0], mask=[False, True])
    result = {"x": 2, "result_x": 3, "q": masked, "count": [2**60 + 1, 0.5]}
    table = run(lambda x, seed: result, {"x": [Fraction(1, 3)]}).where(x=Fraction(1, 3))
    assert (table["result_result_x"][0], table["result_x"][0]) == (2, 3)
    assert table["q"].tolist() == pytest.approx([1.5, np.nan], nan_ok=True)
    assert table["count"].tolist() == [2**60 + 1, 0.5]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"grid": {"size": 3}}, r"grid\['size'\] is 3"),
        ({"grid": {"size": [3, 3]}}, "distinct"),
        ({"grid": {"size": [float("nan"), float("nan")]}}, "distinct"),
        ({"grid": {"size": [WALK]}}, "gives each value a name"),
        ({"grid": {"seed": [1]}}, "the name 'seed'"),
        ({"fixed": {"seed": 1}}, "its own"),
        ({"executor": 4}, "concurrent.futures"),
        ({"runs": 0}, "runs is 0"),
        ({"function": lambda seed: None}, "returned None"),
        ({"function": lambda seed: {"a": [1, 2], "b": [1, 2, 3]}}, "equally long"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(InvalidArgument, match=message):
        run(**{"function": noisy} | arguments)


def test_a_huge_grid_is_refused_at_once():
    with pytest.raises(LimitExceeded, match="limit"):
        run(noisy, {name: range(100) for name in "abcdef"})


def test_progress_is_shown_on_a_terminal(capsys, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    run(noisy, {"size": [3]}, runs=2, progress=False)
    assert capsys.readouterr() == ("", "")
    run(noisy, {"size": [3]}, runs=2)
    assert "100%" in capsys.readouterr().err


def test_a_table_escapes_its_text_in_a_notebook():
    assert "&lt;b&gt;" in Table.stack([{"name": ["<b>"]}])._repr_html_()


def accumulate(step, total, history, seed):
    total += step
    history["steps"].append(step)
    return {"total": total[0], "steps": len(history["steps"])}


@pytest.mark.parametrize("pool", [None, ThreadPoolExecutor, ProcessPoolExecutor])
def test_no_call_sees_what_another_changed(pool, tmp_path):
    total, grid = np.zeros(1), {"step": [1, 2], "history": {"empty": {"steps": []}}}
    study = partial(run, accumulate, grid, fixed={"total": total}, runs=2, path=tmp_path / "t.csv")
    with pool(1) if pool else nullcontext() as executor:
        table = study(executor=executor)
    assert (table["total"].tolist(), table["steps"].tolist()) == ([1, 1, 2, 2], [1] * 4)
    assert total[0] == 0
    assert study() == table


def test_models_are_shared_and_what_cannot_be_copied_is_refused():
    assert run(lambda mdp, seed: mdp is WALK, fixed={"mdp": WALK})["result"].tolist() == [True]
    with pytest.raises(InvalidArgument, match="their own copy"):
        run(lambda x, seed: next(x), fixed={"x": (x for x in "ab")}, runs=2)


def test_an_environment_counts_with_what_was_set_after_it_was_made(tmp_path):
    utils = pytest.importorskip("gymnasium.utils")

    class Environment(utils.EzPickle):
        def __init__(self):
            super().__init__()
            self.gravity = 0

    for gravity in 1, 2:
        env = Environment()
        env.gravity = gravity
        table = run(lambda env, seed: env.gravity, {"env": {"e": env}}, path=tmp_path / "t.csv")
        assert table["result"].tolist() == [gravity]


@pytest.mark.parametrize("function", [lambda seed: globals()["WALK"], lambda seed: eval("WALK")])
def test_a_function_that_looks_names_up_gets_no_journal(function, tmp_path):
    with pytest.raises(InvalidArgument, match="may reach any variable"):
        run(function, path=tmp_path / "t.csv")


def dispatching(factor):
    function = singledispatch(lambda x: 0)
    function.register(int, lambda x: factor * x)
    return function


@pytest.mark.parametrize("make", [dispatching, lambda k: np.frompyfunc(lambda x: k * x, 1, 1)])
def test_wrapped_helpers_count_by_their_code(make, tmp_path):
    study = partial(run, lambda f, seed: f(3), path=tmp_path / "t.csv")
    for helper in [make(2)] * 2 + [make(2)]:
        assert study(fixed={"f": helper})["result"].tolist() == [6]
    with pytest.raises(InvalidFile, match="the fixed f changed"):
        study(fixed={"f": make(5)})


def test_fractions_stay_exact_in_the_table_the_journal_and_the_file(tmp_path):
    exact = [Fraction(1, 3), 1 - Fraction(1, 10**5000)]
    for _ in "computed", "resumed":
        table = run(lambda k, seed: exact[k], {"k": [0, 1]}, path=tmp_path / "t.csv")
        assert table["result"].tolist() == exact
    assert (tmp_path / "t.csv.journal").read_text().count("\n") == 2
    assert table.where(result=exact[0])["k"].tolist() == [0]
    cells = [row.split(",")[-1] for row in (tmp_path / "t.csv").read_text().splitlines()]
    assert cells == ["result", "1/3", f"{'9' * 5000}/1{'0' * 5000}"]
    assert "1/3" in repr(table)


def test_a_process_pool_takes_a_method_and_its_object():
    with ProcessPoolExecutor(1) as pool:
        table = run(call_with_two, {"f": {"twice": Scaled(abs, 2).__call__}}, executor=pool)
    assert table["result"].tolist() == [4]


def call_with_two(f, seed):
    return f(2)


def test_series_that_share_rows_must_share_an_index():
    values = pytest.importorskip("pandas").Series([1, 2])
    assert run(lambda seed: {"a": values, "b": -values})["b"].tolist() == [-1, -2]
    with pytest.raises(InvalidArgument, match="different indexes"):
        run(lambda seed: {"a": values, "b": values[::-1]})


def test_pivot_does_not_take_other_settings_or_times_for_runs():
    table = run(lambda algo, n, seed: {"error": [algo / n] * 3}, {"algo": [1, 8], "n": [1, 2]})
    with pytest.raises(InvalidArgument, match=r"algo varies.*where\(algo=1\)"):
        table.pivot("error", "n")
    assert table.where(algo=8).pivot("error", "n")[1].tolist() == [[8, 4]] * 3
    paths = run(lambda n, seed: {"time": [5, 9], "error": [n, 0]}, {"n": [1, 2]}, runs=2)
    with pytest.raises(InvalidArgument, match="time varies"):
        paths.pivot("error", "n")
    assert paths.where(n=2).pivot("error", "time")[1].tolist() == [[2, 0]] * 2
