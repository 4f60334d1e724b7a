"""What all estimators promise: repeatable runs, paths, flat memory, and clear refusals."""

import _thread
import pickle
import signal
import tracemalloc
from dataclasses import replace
from functools import partial
from itertools import count

import numpy as np
import pytest

import mvexact as mv
from mvexact import estimators
from mvexact.errors import Diverged, InvalidArgument, LimitExceeded, Undefined
from mvexact.estimators import Decay
from mvexact.simulation import runner
from tests.estimators.cases import FEATURES, MODEL, POLICY, SOFTMAX

CENTRING = {"mean_reward_episodes": 3, "mean_reward_horizon": 4}
CRITIC = {"critic_step_size": 0.1, "critic_batch_size": 3, "critic_updates": 2, "batch_size": 5}


def prediction(estimator, **options):
    return partial(estimator, MODEL, POLICY, FEATURES, 0.2, **options)


LEARNERS = {
    "Ĵ": ("episodes", partial(estimators.monte_carlo_mean_reward, MODEL, POLICY, horizon=9)),
    "TD": ("steps", prediction(estimators.td, step_size=Decay(0.3), trace_decay=0.5, batch_size=3)),
    "residual": ("episodes", prediction(estimators.residual_gradient, step_size=0.1)),
    "LSTD": ("steps", prediction(estimators.lstd, pathwise=True, horizon=4)),
    "Monte Carlo": ("episodes", partial(estimators.monte_carlo, MODEL, POLICY, horizon=4)),
    "direct": ("steps", prediction(partial(estimators.direct, estimators.lstd), **CENTRING)),
    "factored": ("steps", prediction(partial(estimators.factored, estimators.lstd), **CENTRING)),
    "SARSA": (
        "steps",
        partial(estimators.sarsa, MODEL, step_size=0.1, exploration=Decay(1, per_visit=True)),
    ),
    "REINFORCE": (
        "episodes",
        partial(estimators.reinforce, MODEL, SOFTMAX, step_size=0.1, baseline_step_size=0.1),
    ),
    "natural": (
        "episodes",
        partial(
            estimators.natural_actor_critic,
            MODEL,
            SOFTMAX,
            **dict.fromkeys(["step_size", "critic_step_size", "compatible_step_size"], 0.1),
        ),
    ),
    "MVAC": (
        "iterations",
        partial(
            estimators.mvac, MODEL, SOFTMAX, FEATURES, 0.2, step_size=0.1, **CRITIC, **CENTRING
        ),
    ),
}


def final(found):
    return found.parameters if isinstance(found, estimators.LearnedPolicy) else found.estimates


@pytest.mark.parametrize("name", LEARNERS)
def test_runs_do_not_depend_on_threads_slices_or_each_other(name, monkeypatch):
    unit, learner = LEARNERS[name]
    run = partial(learner, seed=5, **{unit: 90})
    monkeypatch.setattr(runner, "thread_count", lambda: 1)
    alone = run(runs=7)
    monkeypatch.setattr(runner, "thread_count", lambda: 2)
    for limit, size in [
        ("_WORK_WORTH_A_THREAD", 0),
        ("_WORK_IN_A_SLICE", 200),
        ("_RUNS_AT_ONCE", 3),
    ]:
        monkeypatch.setattr(runner, limit, size)
    shared = run(runs=8, path=4)
    assert (final(shared)[:7] == final(alone)).all()
    assert (shared.samples[:7] == alone.samples).all()
    assert len(np.unique(final(alone), axis=0)) == 7


@pytest.mark.parametrize("name", LEARNERS)
def test_a_path_holds_what_shorter_runs_give_and_pickles(name):
    unit, learner = LEARNERS[name]
    original = learner(runs=2, path=3, **{unit: 30})
    found = pickle.loads(pickle.dumps(original))
    assert found.times.tolist() == [10, 20, 30]
    for position, time in enumerate(found.times):
        assert (found.path[:, position] == final(learner(runs=2, **{unit: time}))).all()
    assert np.array_equal(found.target, original.target)
    assert len(repr(found)) < 120


def test_memory_does_not_grow_with_the_steps():
    peaks = []
    for steps in (100, 100, 3_000_000):
        tracemalloc.start()
        estimators.td(MODEL, steps=steps, step_size=0.1, trace_decay=0.5, batch_size=steps)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < peaks[1] + 50_000


def test_a_table_of_many_states_takes_no_square():
    mdp = mv.examples.garnet(20_000, 2, 1)
    logits = mv.SoftmaxPolicy.tabular(np.zeros((20_000, 2)))
    sizes = {"episodes": 100, "horizon": 100, "step_size": 0.1}
    assert estimators.td(mdp, trace_decay=0.9, batch_size=2, **sizes).estimates.shape == (1, 20_000)
    assert estimators.actor_critic(mdp, logits, critic_step_size=0.1, **sizes).parameters.any()


@pytest.fixture
def ctrl_c_interrupts():
    """A shell's background job starts with Ctrl-C ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.usefixtures("ctrl_c_interrupts")
def test_an_endless_run_shows_progress_and_stops_on_ctrl_c(monkeypatch, capsys):
    estimators.td(MODEL, steps=1, step_size=0.1)
    monkeypatch.setattr(runner, "progress", partial(runner.progress, delay=0))
    monkeypatch.setattr(runner, "_WORK_IN_A_SLICE", 2**18)
    monkeypatch.setenv("TTY_COMPATIBLE", "0")
    monkeypatch.setenv("TERM", "xterm")
    estimators.td(MODEL, steps=10**6, step_size=0.1)
    assert not capsys.readouterr().err  # which is no terminal

    calls, map_on_threads = count(), runner.map_on_threads

    def pressed_in_the_third_slice(work, learners):
        if next(calls) == 2:
            _thread.interrupt_main()
        return map_on_threads(work, learners)

    monkeypatch.setattr(runner, "map_on_threads", pressed_in_the_third_slice)
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    with pytest.raises(KeyboardInterrupt):
        estimators.td(MODEL, steps=10**17, step_size=0.1, runs=2)
    assert "sampling" in capsys.readouterr().err


@pytest.mark.parametrize(
    "run",
    [
        partial(estimators.td, MODEL, steps=60, step_size=10),  # huge, but still finite
        partial(estimators.td, MODEL, steps=10**15, step_size=10, trace_decay=0.5),
        partial(estimators.gradient_monte_carlo, MODEL, episodes=1000, step_size=10),
        partial(estimators.q_learning, MODEL, steps=5000, step_size=10),
        partial(
            estimators.actor_critic, MODEL, SOFTMAX, episodes=1000, step_size=1, critic_step_size=10
        ),
        partial(estimators.reinforce, MODEL, SOFTMAX, episodes=100, step_size=1e308),
        partial(estimators.lstd, MODEL, None, FEATURES * 1e200, steps=10),
        partial(
            estimators.linear_sarsa,
            MODEL,
            np.ones((3, 2, 1)),
            steps=9,
            step_size=1e200,
            temperature=1,
            radius=1,
        ),
        partial(estimators.direct, lambda data: [np.nan] * 3, MODEL, episodes=2, shared=True),
    ],
)
def test_divergence_is_an_error(run):
    with pytest.raises(Diverged, match="run 0 diverged"):
        run()


def test_a_run_that_recovers_has_not_diverged():
    found = estimators.td(mv.MDP([[[1.0]]], [1.0], 0), steps=1000, step_size=Decay(40.5), path=True)
    assert abs(found.path).max() > 1e9
    assert found.estimates[0] == pytest.approx([1])


DATA = mv.sample(MODEL, steps=20, seed=1)
TD = partial(estimators.td, MODEL, step_size=0.1)
DIRECT = partial(estimators.direct, estimators.lstd, MODEL, risk_aversion=1)


@pytest.mark.parametrize(
    ("run", "error", "words"),
    [
        (partial(TD, steps=9, step_size=0), InvalidArgument, "step_size is 0"),
        (partial(TD, steps=9, step_size=Decay(1, power=-1)), InvalidArgument, "step_size.power"),
        (
            partial(TD, None, FEATURES, steps=9, step_size=Decay(1, per_visit=True)),
            InvalidArgument,
            "table",
        ),
        (partial(TD, steps=9, trace_decay=2), InvalidArgument, "trace_decay is 2"),
        (partial(TD, steps=9, batch_size=10), InvalidArgument, "nothing would be learnt"),
        (partial(TD, None, FEATURES[:2], steps=9), InvalidArgument, "features has shape"),
        (partial(TD, steps=9, initial_coefficients=[1, 2]), InvalidArgument, r"shape \(3,\)"),
        (partial(TD, steps=9, mean_reward=[1, 2]), InvalidArgument, "mean_reward has shape"),
        (partial(TD, steps=9, path=[5, 10]), InvalidArgument, "up to 9"),
        (partial(TD, steps=10**12, path=True), LimitExceeded, "the path"),
        (partial(TD, steps=9, runs=0), InvalidArgument, "runs is 0"),
        (partial(TD, trajectories=DATA, steps=9), InvalidArgument, "leave out steps"),
        (partial(TD, trajectories=[1]), InvalidArgument, "give Trajectories"),
        (partial(TD, trajectories=DATA[:0]), InvalidArgument, "states has shape"),
        (
            partial(TD, trajectories=replace(DATA, rewards=[1])),
            InvalidArgument,
            "rewards has shape",
        ),
        (
            partial(TD, trajectories=replace(DATA, states=DATA.states + 3)),
            InvalidArgument,
            r"states\[0\]",
        ),
        (
            partial(TD, trajectories=replace(DATA, rewards=DATA.rewards * np.nan)),
            InvalidArgument,
            "finite",
        ),
        (partial(TD, trajectories=DATA[::2]), InvalidArgument, "Mark the last step"),
        (
            partial(estimators.residual_gradient, MODEL, trajectories=DATA, step_size=1),
            InvalidArgument,
            "one successor",
        ),
        (partial(estimators.monte_carlo, MODEL, steps=9), InvalidArgument, "whole episodes"),
        (
            partial(estimators.monte_carlo, MODEL, episodes=9, visits="last"),
            InvalidArgument,
            "first, every",
        ),
        (
            partial(estimators.monte_carlo_mean_reward, MODEL.replace(discount=1), episodes=9),
            Undefined,
            "no mean reward J",
        ),
        (
            partial(estimators.lstd, MODEL.replace(discount=1), risk_aversion=1, steps=9),
            Undefined,
            "no mean reward J",
        ),
        (
            partial(estimators.lstd, mv.examples.garnet(3000, 1, 1), steps=9),
            LimitExceeded,
            "use td",
        ),
        (partial(DIRECT, steps=9, step_size=1, **CENTRING), InvalidArgument, "takes no step_size"),
        (partial(DIRECT, steps=9, shared="no"), InvalidArgument, "True or False"),
        (partial(DIRECT, steps=9), InvalidArgument, "Give mean_reward_episodes.*shared=True"),
        (partial(DIRECT, steps=9, shared=True), InvalidArgument, "whole episodes"),
        (partial(DIRECT, episodes=9, shared=True, **CENTRING), InvalidArgument, "leave out"),
        (
            partial(estimators.direct, lambda data: 1, MODEL, steps=9, **CENTRING),
            InvalidArgument,
            "3 values",
        ),
        (
            partial(estimators.reinforce, MODEL, POLICY, episodes=9, step_size=1),
            InvalidArgument,
            "SoftmaxPolicy",
        ),
        (
            partial(estimators.sarsa, MODEL, steps=9, step_size=1, exploration=2),
            InvalidArgument,
            "between 0 and 1",
        ),
        (lambda: TD(steps=9).standard_error, Undefined, "runs=2"),
    ],
)
def test_bad_arguments(run, error, words):
    with pytest.raises(error, match=words):
        run()


def test_an_unfinished_last_episode_is_left_out_of_the_mean_reward():
    forever = mv.MDP([[[1.0]]], [1.0], 0.5)
    estimate = partial(
        estimators.monte_carlo_mean_reward,
        forever,
        trajectories=mv.sample(forever, steps=7, horizon=3),
    )
    assert (estimate().estimates.tolist(), estimate().samples.tolist()) == ([7 / 8], [6])
    assert estimate(horizon=2).estimates.tolist() == [3 / 4]
    with pytest.raises(InvalidArgument, match="length 3, but horizon is 4"):
        estimate(horizon=4)


@pytest.mark.parametrize(
    "options", [{"steps": 9, "runs": 2**25}, {"steps": 2**26, "path": True}], ids=["runs", "path"]
)
@pytest.mark.parametrize(
    "run",
    [
        partial(estimators.td, step_size=0.1),
        partial(estimators.q_learning, step_size=0.1),
        partial(estimators.direct, estimators.lstd, **CENTRING),
        partial(estimators.factored, estimators.lstd, features=np.ones(15), **CENTRING),
    ],
    ids=["td", "q_learning", "direct", "factored"],
)
def test_too_large_a_result_is_refused_before_it_takes_memory(run, options):
    mdp = mv.examples.chain_walk()
    run(mdp, steps=9)
    tracemalloc.start()
    try:
        with pytest.raises(LimitExceeded, match="fewer runs"):
            run(mdp, **options)
        assert tracemalloc.get_traced_memory()[1] < 2**20
    finally:
        tracemalloc.stop()


def test_the_options_of_a_partial_estimator_hold_unless_given_again():
    wrapped = partial(estimators.td, steps=9, step_size=0.1, seed=3)
    run = partial(estimators.direct, wrapped, MODEL, **CENTRING)
    assert (run().estimates == TD(steps=9, seed=3).estimates).all()
    assert (run(seed=0).estimates == TD(steps=9).estimates).all()
