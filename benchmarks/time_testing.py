"""Default checks against the time that a user should have to wait: 2 s to pass, 10 s to fail."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

from benchmarks.harness import Comparison, best_time
from mvexact import testing
from tests.testing import implementations as user

CHECKS = [
    (testing.check_evaluation, user.value, "transposed"),
    (testing.check_gradient, user.policy_gradient, "no discount"),
    (testing.check_optimal, user.policy_iteration, "myopic"),
    (testing.check_td_update, user.td_update, "termination"),
    (testing.check_advantages, user.gae, "flags late"),
    (testing.check_estimator, user.monte_carlo, "termination"),
]


def fail(check: Callable, fn: Callable) -> None:
    with suppress(testing.Mismatch):
        check(fn)
        raise RuntimeError(f"{check.__name__} missed the bug")


def comparisons() -> Iterator[Comparison]:
    for check, fn, bug in CHECKS:
        passing, _ = best_time(partial(check, fn))
        yield Comparison(f"{check.__name__}, passing", "the allowance", 2, passing, 1)
        failing, _ = best_time(partial(fail, check, partial(fn, bug=bug)))
        yield Comparison(f"{check.__name__}, failing", "the allowance", 10, failing, 1)
