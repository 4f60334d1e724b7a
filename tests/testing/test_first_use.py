"""A user's first property test meets no compilation or import while Hypothesis is timing it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

PRELUDE = """
import sys
from contextlib import suppress
from hypothesis import given, settings, strategies as st
import mvexact as mv
from mvexact.core.quantities import QUANTITIES
from mvexact.testing import mdps, policies, softmax_policies

def read_everything(mdp, policy):
    mdp.transitions, mdp.termination, mdp.expected_rewards
    result = mv.evaluate(mdp, policy, risk_aversion=0.5)
    for name in QUANTITIES:
        with suppress(mv.MvexactError):
            getattr(result, name)
"""

NOTHING_LEFT_TO_LOAD = """
from numba.core.dispatcher import Dispatcher

def loaded():
    ours = [module for name, module in sys.modules.items() if name.startswith("mvexact")]
    members = [each for module in ours for each in vars(module).values()]
    kernels = [each for each in members if isinstance(each, Dispatcher)]
    heavy = ("mvexact.arithmetic", "mvexact.solvers", "scipy", "numba", "flint", "sympy")
    return {(kernel.__name__, str(types)) for kernel in kernels for types in kernel.signatures} | {
        name for name in sys.modules if name.startswith(heavy)
    }

before = loaded()

@settings(max_examples=40, deadline=None, derandomize=True)
@given(mdps() | mdps(exact=True) | mdps(discount=1) | mdps(structure="hostile"), st.data())
def test(mdp, data):
    read_everything(mdp, data.draw(policies(mdp)))

@settings(max_examples=40, deadline=None, derandomize=True)
@given(mdps() | mdps(exact=True), st.data())
def test_control(mdp, data):
    mv.gradient(mdp, data.draw(softmax_policies(mdp)))
    mv.optimize(mdp).value

test()
test_control()
assert loaded() == before, loaded() - before
"""

DEFAULT_SETTINGS = """
settings.load_profile("default")  # Hypothesis drops its deadline on CI machines
assert settings().deadline is not None

@given(mdps())
def test(mdp):
    read_everything(mdp, None)

@given(st.data())
def test_drawn_inside(data):
    mdp = data.draw(mdps())
    read_everything(mdp, data.draw(policies(mdp)))
    mv.gradient(mdp, data.draw(softmax_policies(mdp)))

test()
test_drawn_inside()
"""


def run(script, folder, prelude=PRELUDE, **environment):
    (folder / "first.py").write_text(prelude + script)
    finished = subprocess.run(
        [sys.executable, "first.py"],
        cwd=folder,
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    assert finished.returncode == 0, finished.stderr


def test_importing_a_strategy_loads_all_that_evaluation_needs(tmp_path):
    run(NOTHING_LEFT_TO_LOAD, tmp_path)


DEFAULT_CHECKS = """
from functools import partial
from numba.core import event
from mvexact import testing
from tests.testing import array_functions, implementations as user
from tests.testing.test_agents import q_learning

with event.install_recorder("numba:compile") as compilations:
    testing.check_evaluation(user.value, examples=10)
    testing.check_gradient(user.policy_gradient, examples=10)
    testing.check_optimal(user.policy_iteration, examples=10)
    testing.check_td_update(user.td_update, examples=10)
    testing.check_estimator(user.monte_carlo)
    testing.check_advantages(user.gae)
    testing.check_q_target(array_functions.q_target)
    testing.check_categorical_projection(array_functions.projection, examples=10)
    testing.check_agent(partial(q_learning, steps=300), probes=["rewards"])
assert not compilations.buffer, compilations.buffer[0][1].data
"""


def test_a_default_check_compiles_nothing(tmp_path):
    root = str(Path(__file__).parents[2])
    run(DEFAULT_CHECKS, tmp_path, "", NUMBA_CACHE_DIR=str(tmp_path / "empty"), PYTHONPATH=root)


@pytest.mark.campaign
def test_default_settings_with_nothing_compiled(tmp_path):
    run(DEFAULT_SETTINGS, tmp_path, NUMBA_CACHE_DIR=str(tmp_path / "empty"))
    assert any((tmp_path / "empty").rglob("*.nbi"))
