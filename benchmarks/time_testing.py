"""Default checks against the time that a user should have to wait: 2 s to pass, 10 s to fail."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from tempfile import TemporaryDirectory

from benchmarks.harness import Comparison, best_time
from mvexact import testing
from tests.testing import array_functions
from tests.testing import implementations as user

CHECKS = [
    (testing.check_evaluation, user.value, "transposed"),
    (testing.check_gradient, user.policy_gradient, "no discount"),
    (testing.check_optimal, user.policy_iteration, "myopic"),
    (testing.check_td_update, user.td_update, "termination"),
    (testing.check_advantages, user.gae, "flags late"),
    (testing.check_off_policy_returns, array_functions.v_trace, "shifted"),
    (testing.check_q_target, array_functions.q_target, "min"),
    (testing.check_categorical_projection, array_functions.projection, "grid"),
    (testing.check_estimator, user.monte_carlo, "termination"),
]
FIRST_CHECK = """
from mvexact.testing import check_evaluation
from tests.testing.implementations import value
check_evaluation(value)
"""


def fail(check: Callable, fn: Callable) -> None:
    with suppress(testing.Mismatch):
        check(fn)
        raise RuntimeError(f"{check.__name__} missed the bug")


def first_check() -> None:
    with TemporaryDirectory() as empty:
        environment = os.environ | {"NUMBA_CACHE_DIR": empty}
        subprocess.run([sys.executable, "-c", FIRST_CHECK], env=environment, check=True)


def comparisons() -> Iterator[Comparison]:
    first, _ = best_time(first_check)
    yield Comparison("a first check_evaluation, with its imports", "the allowance", 2, first, 1)
    for check, fn, bug in CHECKS:
        passing, _ = best_time(partial(check, fn))
        yield Comparison(f"{check.__name__}, passing", "the allowance", 2, passing, 1)
        failing, _ = best_time(partial(fail, check, partial(fn, bug=bug)))
        yield Comparison(f"{check.__name__}, failing", "the allowance", 10, failing, 1)
