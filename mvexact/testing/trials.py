"""One comparison of a user's answer with the truth, and the report of a failure."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from textwrap import indent
from typing import Any, TypeAlias

import numpy as np

from mvexact.arithmetic.systems import Array, Floats, describe
from mvexact.model.mdp import MDP
from mvexact.testing.calls import UnusableAnswer

Arguments: TypeAlias = dict[str, Any]

_ENTRIES_SHOWN, _OUTCOMES_SHOWN = 200, 150
# A longer array that is made of few runs of equal entries is written by its runs.
_ENTRIES_LISTED, _RUNS_SHOWN = 16, 8


class Mismatch(AssertionError):
    """A function disagrees with the truth.

    `arguments` holds the smallest failing case by name. `expected` and `found` are None if the
    function gave nothing to compare, and `cause` is None unless a known bug reproduces the answers.
    If several do, it names them all. `difference` is "yours minus right" as a formula, if one was
    recovered; `conditions` lists what the failure needs, such as "only past 32 steps"; and `others`
    holds a `Mismatch` for each further way in which the function fails.
    """

    arguments: Arguments
    expected: Floats | None = None
    found: Floats | None = None
    cause: str | None = None
    difference: str | None = None
    conditions: tuple[str, ...] = ()
    others: tuple["Mismatch", ...] = ()


@dataclass(frozen=True)
class Trial:
    """What the function should have given for one case, and what it gave."""

    name: str
    arguments: Arguments
    expected: Floats
    found: Floats
    allowed: Floats | float
    answer: Array | None = None
    """What the function returned, where `found` was computed from that."""

    def distance(self, candidate: Floats) -> float:
        return float(np.abs(candidate - self.found).max())

    def matches(self, candidate: Floats, rounding: float = 0) -> bool:
        gaps = np.abs(candidate - self.found)
        return bool(np.all(gaps <= self.allowed + rounding * np.abs(self.found).max()))

    @property
    def passed(self) -> bool:
        return self.matches(self.expected)


def wrong_answer(
    trial: Trial, cause: str | None, note: str = "", difference: str | None = None
) -> Mismatch:
    allowed = np.broadcast_to(trial.allowed, trial.expected.shape)
    excess = np.abs(trial.found - trial.expected) - allowed
    worst = tuple(map(int, np.unravel_index(excess.argmax(), excess.shape)))
    lines = [
        f"{describe(trial.name, worst)} is wrong: expected {trial.expected[worst]:.12g}, "
        f"found {trial.found[worst]:.12g} (allowed error {allowed[worst]:.2g}).",
        *([f"Likely cause: {cause}."] if cause else []),
        *([f"Yours minus right: {difference}."] if difference else []),
        *([] if cause or difference else ["No known bug was shown to be the cause."]),
        *([note] if note else []),
        _case(trial.arguments),
    ]
    if trial.answer is not None:
        lines.append(f"returned = {_code(trial.answer)}")
    if trial.expected.size > 1:
        lines += [f"expected = {_code(trial.expected)}", f"found    = {_code(trial.found)}"]
    mismatch = Mismatch("\n".join(lines))
    mismatch.arguments, mismatch.cause, mismatch.difference = trial.arguments, cause, difference
    mismatch.expected, mismatch.found = trial.expected, trial.found
    return mismatch


def no_answer(arguments: Arguments, fault: UnusableAnswer, note: str = "") -> Mismatch:
    mismatch = Mismatch("\n".join(filter(None, [str(fault), note, _case(arguments)])))
    mismatch.arguments, mismatch.__cause__ = arguments, fault.__cause__
    return mismatch


def conditions_note(conditions: Sequence[str]) -> str:
    return f"In the cases tried, it fails {', and '.join(conditions)}." if conditions else ""


def with_others(first: Mismatch, others: Sequence[Mismatch]) -> Mismatch:
    first.args = ("\n\nAnother failure: ".join(map(str, [first, *others])),)
    first.others = tuple(others)
    return first


def _case(arguments: Arguments) -> str:
    code = "\n".join(f"{name} = {_code(value)}" for name, value in arguments.items())
    return f"Smallest failing case:\n{indent(code, '    ')}"


def _code(value: object) -> str:
    """Python that rebuilds the value, unless it is large; then `Mismatch.arguments` has it."""
    if isinstance(value, MDP) and len(value.table.reward) <= _OUTCOMES_SHOWN:
        return value.code()
    if not isinstance(value, np.ndarray):
        return repr(value)
    flat = value.ravel()
    starts = np.flatnonzero(np.append(True, flat[1:] != flat[:-1]))
    if value.size > _ENTRIES_LISTED and len(starts) <= _RUNS_SHOWN:
        runs = f"np.repeat({flat[starts].tolist()}, {np.diff(starts, append=flat.size).tolist()})"
        return runs if value.ndim == 1 else f"{runs}.reshape{value.shape}"
    if value.size <= _ENTRIES_SHOWN:
        return f"np.array({value.tolist()})"
    return np.array2string(value, sys.maxsize, separator=", ", threshold=0, edgeitems=2)
