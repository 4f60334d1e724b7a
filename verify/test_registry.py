"""Every row of the registry has the tests that its verdict and tightness call for."""

from collections import defaultdict
from importlib import import_module
from pathlib import Path

import pytest

from mvexact.theory.claims import CLAIMS, ROWS, Tightness, Verdict
from verify import table


@pytest.fixture(scope="module")
def marked():
    """mark -> the claims that some test in verify/ names in it, whichever tests were selected."""
    names = defaultdict(set)
    for path in Path(__file__).parent.glob("test_*.py"):
        for name, test in vars(import_module(f"verify.{path.stem}")).items():
            for mark in getattr(test, "pytestmark", []) if name.startswith("test_") else []:
                if mark.name in ("claim", "counterexample", "tightening"):
                    names[mark.name].update(mark.args)
    return names


def named(condition):
    return {name for name, claim in CLAIMS.items() if condition(claim)}


def test_names_are_distinct():
    assert len(CLAIMS) == len(ROWS)


def test_every_claim_is_tested_or_cited(marked):
    unmatched = marked["claim"] ^ named(lambda claim: claim.verdict is not Verdict.CITED)
    assert not unmatched, "each needs a row, and a test marked `claim` unless it is only cited"
    unmatched = marked["claim"] ^ named(lambda claim: claim.methods)
    assert not unmatched, "a claim lists its `methods` exactly if it is tested"


def test_every_false_claim_has_a_counterexample(marked):
    assert named(lambda claim: claim.verdict is Verdict.FALSE) <= marked["counterexample"]
    assert marked["counterexample"] <= CLAIMS.keys()


def test_every_attained_bound_has_a_tightening_test(marked):
    assert marked["tightening"] == named(lambda claim: claim.tightness is Tightness.ATTAINED)


def test_whatever_does_not_simply_hold_has_a_note():
    doubtful = named(lambda c: c.verdict is not Verdict.HOLDS or c.tightness is Tightness.LOOSE)
    assert not doubtful - named(lambda claim: claim.note), "these need a `note`"


def test_the_recorded_ratios_fit_each_claims_tightness():
    for claim in CLAIMS.values():
        if ratios := claim.tightest_ratios.values():
            is_attained = claim.tightness is Tightness.ATTAINED
            # A loose bound's row may also record the exact quantity behind it, which is tight.
            assert max(ratios) > 0.9 if is_attained else min(ratios) <= 0.9, claim.name


def test_the_table_in_the_docs_is_current():
    is_current = table.PAGE.read_text(encoding="utf-8") == table.current_page()
    assert is_current, "run python -m verify.table"
