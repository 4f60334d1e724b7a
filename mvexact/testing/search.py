"""Look for a failing case, shrink it, and explain it."""

import pickle
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from hashlib import sha256
from itertools import cycle, islice
from random import Random
from typing import Any, TypeAlias

from hypothesis import HealthCheck, Phase, Verbosity, find, settings
from hypothesis import strategies as st
from hypothesis.errors import Flaky, NoSuchExample

from mvexact.errors import InvalidArgument, NotUnique, Undefined
from mvexact.model.validation import read_count
from mvexact.testing.calls import Misbehaved
from mvexact.testing.trials import Arguments, Slip, Trial, diagnose, no_answer, wrong_answer

Cases: TypeAlias = st.SearchStrategy[Arguments]
Judge: TypeAlias = Callable[[Arguments], Trial]
"""Raises `Misbehaved`, or `Undefined` or `NotUnique` if the case has no true answer."""

# After ten examples Hypothesis mostly varies earlier ones. Fresh rounds cover far more ground.
ROUND = 10
_SHRINK_STEPS = 1200
_WITNESS_ROUNDS = 3

_SETTINGS = settings(
    settings.get_profile("default"),
    max_examples=ROUND,
    phases=[Phase.generate, Phase.shrink],
    suppress_health_check=list(HealthCheck),
    verbosity=Verbosity.quiet,
    deadline=None,
    database=None,
)


class _SmallEnough(BaseException):
    """Ends shrinking after a count of steps, which unlike a time limit is repeatable."""


def draw_round(strategy: st.SearchStrategy[Any], random: Random) -> list[Any]:
    """Up to a round of examples, the simplest first."""
    drawn: list[Any] = []
    with suppress(NoSuchExample):
        find(strategy, lambda each: bool(drawn.append(each)), settings=_SETTINGS, random=random)  # type: ignore[func-returns-value]
    return drawn


def run_check(
    sources: Sequence[Cases], judge: Judge, slips: Iterable[Slip], examples: int, seed: int
) -> None:
    """Take rounds from the sources in turn, at least one from each, and raise at a failure."""
    __tracebackhide__ = True
    random = Random(read_count(seed, "seed", 0))
    rounds = max(-(-read_count(examples, "examples") // ROUND), len(sources))
    searches = [_Search(source, judge) for source in sources]
    for search in islice(cycle(searches), rounds):
        search.run_round(random)
        if isinstance(search.failure, Misbehaved):
            raise no_answer(search.arguments, search.failure)
        if search.failure is not None:
            witnesses = _witnesses([search.source, *reversed(sources)], judge, random)
            others = [search.first_failure, *witnesses]
            raise wrong_answer(search.failure, diagnose(search.failure, others, slips))
    for search in searches:
        if not search.compared:
            raise InvalidArgument(
                f"nothing could be compared, as the truth does not exist: {search.obstacle}"
            )


def _witnesses(sources: Sequence[Cases], judge: Judge, random: Random) -> list[Trial]:
    trials = []
    for source in islice(cycle(sources), _WITNESS_ROUNDS):
        for arguments in draw_round(source, random):
            with suppress(Misbehaved, Undefined, NotUnique):
                trials.append(judge(arguments))
    return trials


class _Search:
    """The state of the search in one source. `failure` is the smallest one so far."""

    def __init__(self, source: Cases, judge: Judge) -> None:
        self.source, self._judge = source, judge
        self.failure: Trial | Misbehaved | None = None
        self.first_failure: Any = None
        self.arguments: Arguments = {}
        self.compared = self._tried = 0
        self.obstacle = "the strategy gave no example."
        self._steps_left = _SHRINK_STEPS
        self._outcomes: dict[bytes, Trial | Misbehaved] = {}

    def run_round(self, random: Random) -> None:
        # A function with hidden state may not fail twice on one case. Once is enough.
        with suppress(NoSuchExample, Flaky, _SmallEnough):
            find(self.source, self._fails, settings=_SETTINGS, random=random)

    def _fails(self, arguments: Arguments) -> bool:
        self._tried += 1
        if self.failure is not None:
            self._steps_left -= 1
            if self._steps_left < 0:
                raise _SmallEnough
        # Many draws give the same case, and the user's function may be slow.
        key = sha256(pickle.dumps(arguments)).digest()
        if key not in self._outcomes:
            try:
                self._outcomes[key] = self._judge(arguments)
            except (Undefined, NotUnique) as error:
                self.obstacle = str(error)
                return False
            except Misbehaved as fault:
                self._outcomes[key] = fault
        outcome = self._outcomes[key]
        self.compared += 1
        if isinstance(outcome, Trial) and outcome.passed:
            return False
        if self.failure is None:
            self.first_failure = outcome
        elif getattr(outcome, "kind", None) != getattr(self.failure, "kind", None):
            return False
        self.failure, self.arguments = outcome, arguments
        if self._tried == 1:  # Hypothesis begins with the simplest case of all
            raise _SmallEnough
        return True
