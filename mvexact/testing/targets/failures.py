"""Try every case; shrink a failure, find the conditions that it needs, and look for others."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from mvexact.testing.calls import UnusableAnswer
from mvexact.testing.diagnosis import diagnose
from mvexact.testing.targets.subjects import Condition, Subject, fingerprint, has_integers
from mvexact.testing.trials import (
    Arguments,
    Mismatch,
    Trial,
    conditions_note,
    no_answer,
    with_others,
    wrong_answer,
)

_MOST_REPORTED, _MOST_SHRUNK = 3, 8
# In calls, of which a large one counts as several. Unlike a time limit, this is repeatable.
_SHRINKING_BUDGET, _ENTRIES_IN_A_CALL = 1500, 50
# A further failure that starts with more entries gets less effort, and leads to no others.
_LARGE = 2500


class _Failure(NamedTuple):
    """A shrunk case. Its `needs` are `general` if no case fails in this way without them."""

    case: Arguments
    kind: str
    needs: list[Condition]
    general: list[Condition]
    cause: str | None


def check_cases(subject: Subject, *stages: Iterable[Arguments]) -> None:
    """The cases of a stage are tried only if all earlier ones pass."""
    __tracebackhide__ = True
    failing: dict[str, list[Arguments]] = {}
    trials = []
    for cases in stages:
        for case in cases:
            if isinstance(outcome := subject.outcome(case), Trial):
                trials.append(outcome)
            if kind := _kind(subject, case):
                failing.setdefault(kind, []).append(case)
        if failing:
            found = _failures(subject, failing, trials)
            first, *others = (_report(subject, each, trials) for each in found[:_MOST_REPORTED])
            raise with_others(first, others)
    subject.warn_of_overwritten_inputs(stacklevel=3)


def _kind(subject: Subject, case: Arguments) -> str | None:
    """The way in which the case fails, if it does."""
    outcome = subject.outcome(case)
    if isinstance(outcome, UnusableAnswer):
        return outcome.kind
    return None if outcome is None or outcome.passed else "wrong"


def _is_cured(subject: Subject, case: Arguments, kind: str) -> bool:
    """Whether the case shows that it does not fail in that way. With no answer, it may be wrong."""
    left = _kind(subject, case)
    return subject.outcome(case) is not None and (left is None or kind not in (left, "wrong"))


def _size(case: Arguments) -> int:
    return int(case["rewards"].size)


def _failures(
    subject: Subject, failing: dict[str, list[Arguments]], trials: Sequence[Trial]
) -> list[_Failure]:
    """A case that still fails once the need of a failure is removed leads to the next failure."""
    for cases in failing.values():
        cases.sort(key=_size)
    queue = [(kind, failing[kind][0]) for kind in sorted(failing, key=lambda kind: kind != "wrong")]
    bugs = subject.bugs()
    found: dict[object, _Failure] = {}
    for kind, start in queue:  # which grows
        is_costly = bool(found) and _size(start) > _LARGE
        case = _shrunk(subject, start, kind, _SHRINKING_BUDGET // (5 if is_costly else 1))
        needs, general, outcome = _needs(subject, case, kind), [], subject.outcome(case)
        # Code may have one bug that only integers show, and another.
        alike = [each for each in trials if has_integers(each.arguments) == has_integers(case)]
        cause = diagnose(outcome, alike.copy, bugs) if isinstance(outcome, Trial) else None
        identity = cause or (kind, *(need.topic for need in needs))
        if identity in found and _size(found[identity].case) <= _size(case):
            continue
        for need in needs:
            without = map(need.remove, failing[kind])
            survivor = next((each for each in without if _kind(subject, each) == kind), None)
            if survivor is None:
                general.append(need)
            elif (
                len(queue) < _MOST_SHRUNK
                and not is_costly
                and (not cause or has_integers(survivor))
            ):
                queue.append((kind, survivor))
        found[identity] = _Failure(case, kind, needs, general, cause)
    # Lost digits end in NaN, so the conditions of a wrong number must hold for those cases too.
    overflows = [each.case for each in found.values() if each.kind == "not finite"]
    for failure in found.values():
        for case in overflows if failure.kind == "wrong" else ():
            failure.general[:] = [n for n in failure.general if not _kind(subject, n.remove(case))]
    return list(found.values())


def _needs(subject: Subject, case: Arguments, kind: str) -> list[Condition]:
    needs: dict[str, Condition] = {}
    for condition in subject.conditions(case):
        if condition.topic not in needs and _is_cured(subject, condition.remove(case), kind):
            needs[condition.topic] = condition
    return list(needs.values())


def _shrunk(subject: Subject, case: Arguments, kind: str, budget: int) -> Arguments:
    def removals(case: Arguments) -> Iterator[Arguments]:
        broadest_first = list(subject.conditions(case))[::-1]
        return (each.remove(case) for each in broadest_first if not each.enlarges)

    seen, stages = {fingerprint(case)}, [subject.smaller, removals]
    # Each stage runs dry before the next, and a second pass takes what the later ones opened up.
    for stage in chain.from_iterable([[*stages, subject.plainer]] * 2):
        candidates = stage(case)
        while budget > 0 and (candidate := next(candidates, None)) is not None:
            if (key := fingerprint(candidate)) not in seen:
                seen.add(key)
                budget -= 1 + min(_size(candidate) // _ENTRIES_IN_A_CALL, 5)
                if _kind(subject, candidate) == kind:
                    case, candidates = candidate, stage(candidate)
    return case


def _report(subject: Subject, failure: _Failure, trials: Sequence[Trial]) -> Mismatch:
    outcome = subject.outcome(failure.case)
    assert outcome is not None
    difference = subject.difference(outcome, trials) if isinstance(outcome, Trial) else None
    conditions = tuple(f"only {need.text}" for need in failure.general)
    notes = [conditions_note(conditions)]
    if isinstance(outcome, UnusableAnswer):
        # An error has no formula or cause to tell it from another of its kind.
        if own := [need.text for need in failure.needs if need not in failure.general]:
            notes.append(f"The case below fails {', and '.join(own)}.")
        mismatch = no_answer(
            subject.as_given(failure.case), outcome, "\n".join(filter(None, notes))
        )
    else:
        if difference is None:
            notes.append(_unrepeatable(subject, outcome) or subject.remark(outcome))
        elif subject.legend:
            notes.insert(0, subject.legend)
        note = "\n".join(filter(None, notes))
        mismatch = wrong_answer(subject.as_returned(outcome), failure.cause, note, difference)
    mismatch.conditions = conditions
    return mismatch


def _unrepeatable(subject: Subject, trial: Trial) -> str:
    try:
        if subject.compare(trial.arguments).matches(trial.found):
            return ""
    except UnusableAnswer:
        pass
    return "A second call gave another answer: the function keeps state, or draws at random."
