"""Look for a failing case, shrink it, and explain it."""

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from hashlib import sha256
from itertools import cycle, islice
from random import Random
from typing import TypeAlias, TypeVar

from hypothesis import HealthCheck, Phase, Verbosity, find, settings
from hypothesis import strategies as st
from hypothesis.errors import Flaky, NoSuchExample

from mvexact.errors import InvalidArgument, NotUnique, Undefined
from mvexact.model.validation import read_count
from mvexact.testing.calls import UnusableAnswer
from mvexact.testing.diagnosis import KnownBug, diagnose
from mvexact.testing.model_conditions import MODEL_CONDITIONS
from mvexact.testing.options import read_effort
from mvexact.testing.trials import Arguments, Trial, conditions_note, no_answer, wrong_answer

Example = TypeVar("Example")
Cases: TypeAlias = st.SearchStrategy[Arguments]
Compare: TypeAlias = Callable[[Arguments], Trial]
"""Raises `UnusableAnswer`, or `Undefined` or `NotUnique` if the case has no true answer."""

# After ten examples Hypothesis mostly varies earlier ones. Fresh rounds cover far more ground.
ROUND = 10
_SHRINK_STEPS = 1200
_DIAGNOSIS_ROUNDS = 3
_LEAST_CURED = 5
"""Where few cases fail, any change to them may cure them all by chance."""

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


def draw_round(strategy: st.SearchStrategy[Example], random: Random) -> list[Example]:
    """Up to a round of examples, the simplest first."""
    drawn: list[Example] = []
    with suppress(NoSuchExample):
        find(strategy.map(drawn.append), bool, settings=_SETTINGS, random=random)
    return drawn


def run_check(
    sources: Sequence[Cases],
    compare: Compare,
    bugs: Iterable[KnownBug],
    examples: int,
    seed: int,
    difference: Callable[[Trial, Sequence[Trial]], str | None] | None = None,
    last: Sequence[Arguments] = (),
) -> None:
    """Take rounds from the sources in turn, at least one from each, and raise at a failure.

    `difference` gives "yours minus right" from the failure and further trials. The cases in `last`
    are tried once, after all the rounds.
    """
    __tracebackhide__ = True
    random = Random(read_count(seed, "seed", 0))
    rounds = max(-(-read_effort(examples, "examples") // ROUND), len(sources))
    searches = [_Search(source, compare) for source in sources]

    @cache
    def fresh_cases(failing: Cases) -> list[Arguments]:
        chosen = islice(cycle([failing, *reversed(sources)]), _DIAGNOSIS_ROUNDS)
        return [arguments for source in chosen for arguments in draw_round(source, random)]

    @cache
    def more_trials(failing: Cases) -> list[Trial]:
        """Fresh cases, which tell bugs apart soonest, and then all that were tried before."""
        fresh = [_outcome(compare, arguments) for arguments in fresh_cases(failing)]
        earlier = (each for search in searches for each in search.outcomes.values())
        return [each for each in (*fresh, *earlier) if isinstance(each, Trial)]

    fixed = [_Search(st.just(arguments), compare) for arguments in last]
    for search in [*islice(cycle(searches), rounds), *fixed]:
        search.run_round(random)
        if (failure := search.failure) is None:
            continue
        cause = formula = None
        if isinstance(failure, Trial):
            cause = diagnose(failure, partial(more_trials, search.source), bugs)
            formula = difference(failure, more_trials(search.source)) if difference else None
        conditions: tuple[str, ...] = ()
        if not (cause or formula) and "mdp" in search.arguments:
            others = [*fresh_cases(search.source), *last]
            conditions = tuple(_conditions(compare, search.arguments, others))
        note = conditions_note(conditions)
        if isinstance(failure, UnusableAnswer):
            mismatch = no_answer(search.arguments, failure, note)
        else:
            mismatch = wrong_answer(failure, cause, note, formula)
        mismatch.conditions = conditions
        raise mismatch
    for search in searches:
        if not search.outcomes:
            raise InvalidArgument(
                f"nothing could be compared, as the truth does not exist: {search.obstacle}"
            )


def _outcome(compare: Compare, arguments: Arguments) -> Trial | UnusableAnswer | None:
    """None if the case has no truth."""
    try:
        return compare(arguments)
    except UnusableAnswer as fault:
        return fault
    except (Undefined, NotUnique):
        return None


def _conditions(compare: Compare, failing: Arguments, others: Sequence[Arguments]) -> Iterator[str]:
    """Those without which all these cases pass, if enough of them fail as they are."""

    def passes(arguments: Arguments, if_undefined: bool) -> bool:
        outcome = _outcome(compare, arguments)
        return if_undefined if outcome is None else isinstance(outcome, Trial) and outcome.passed

    if len({pickle.dumps(each) for each in others if not passes(each, True)}) < _LEAST_CURED:
        return
    for conditions in MODEL_CONDITIONS:
        for text, remove in conditions.items():
            if (changed := remove(failing)) is not failing and passes(changed, False):
                if all(passes(remove(each), True) for each in others):
                    yield f"only {text}"
                break


class _Search:
    """The state of the search in one source. `failure` is the smallest one so far."""

    def __init__(self, source: Cases, compare: Compare) -> None:
        self.source, self._compare = source, compare
        self.failure: Trial | UnusableAnswer | None = None
        self.arguments: Arguments = {}
        self._tried = 0
        self.obstacle = "the strategy gave no example."
        self._steps_left = _SHRINK_STEPS
        self.outcomes: dict[bytes, Trial | UnusableAnswer] = {}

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
        if key not in self.outcomes:
            try:
                self.outcomes[key] = self._compare(arguments)
            except (Undefined, NotUnique) as error:
                self.obstacle = str(error)
                return False
            except UnusableAnswer as fault:
                self.outcomes[key] = fault
        outcome = self.outcomes[key]
        if isinstance(outcome, Trial) and outcome.passed:
            return False
        kind = getattr(outcome, "kind", None)
        if self.failure is not None and kind != getattr(self.failure, "kind", None):
            return False
        self.failure, self.arguments = outcome, arguments
        if self._tried == 1:  # Hypothesis begins with the simplest case of all
            raise _SmallEnough
        return True
