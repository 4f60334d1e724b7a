"""Marks that tie tests to claims, and the campaign: its time budget and its record of ratios."""

import json
import time

import flint
import pytest
from hypothesis import is_hypothesis_test, settings

from mvexact.theory.claims import CLAIMS
from mvexact.theory.claims.record import MEASURED, measured_ratios
from verify import inequalities

EXAMPLES_IN_A_ROUND = 100
_STARTED = pytest.StashKey[float]()


def pytest_addoption(parser):
    parser.addoption(
        "--budget",
        type=float,
        metavar="SECONDS",
        help="with --campaign: repeat the claims' properties on fresh examples for about this long",
    )
    parser.addoption(
        "--record",
        action="store_true",
        help="with --campaign: if all passes, write the tightest ratios to the package and docs",
    )


@pytest.hookimpl(trylast=True)
def pytest_configure(config):
    for mark in (
        "claim(*names): checks these rows of mvexact.theory.CLAIMS",
        "counterexample(*names): refutes these rows as they were printed",
        "tightening(*names): shows that cutting these rows' bounds by 10% is caught",
    ):
        config.addinivalue_line("markers", mark)
    budget, record = config.getoption("budget", None), config.getoption("record", None)
    is_serial_campaign = config.getoption("campaign") and not config.getoption("numprocesses", None)
    if (budget or record) and not is_serial_campaign:
        raise pytest.UsageError("--budget and --record need --campaign, in one process")
    if budget:
        settings.register_profile("round", settings(max_examples=EXAMPLES_IN_A_ROUND))
        settings.load_profile("round")
    config.stash[_STARTED] = time.monotonic()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    with flint.ctx.workprec(inequalities.PRECISION):
        deadline = _end_of_share(item)
        result = yield
        while time.monotonic() < deadline:
            item.runtest()
        return result


def _end_of_share(item):
    """Each property gets an equal share of the budget that is left, and at least one round."""
    budget = item.config.getoption("budget", None)
    if not budget or not _is_property(item):
        return 0
    items, now = item.session.items, time.monotonic()
    waiting = sum(map(_is_property, items[items.index(item) :]))
    return now + (item.config.stash[_STARTED] + budget - now) / waiting


def _is_property(item):
    return bool(item.get_closest_marker("claim")) and is_hypothesis_test(item.obj)


def pytest_sessionfinish(session, exitstatus):
    if session.config.getoption("record", None) and exitstatus == pytest.ExitCode.OK:
        from verify.table import write_table

        ratios = json.loads(MEASURED.read_text(encoding="utf-8")) | inequalities.closest
        ratios = {name: parts for name, parts in ratios.items() if name in CLAIMS}
        text = json.dumps(ratios, indent=1, sort_keys=True, ensure_ascii=False)
        MEASURED.write_text(text + "\n", encoding="utf-8")
        measured_ratios.cache_clear()
        write_table()
