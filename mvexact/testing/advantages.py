"""`check_advantages`: GAE, λ-returns and n-step returns, across the ends of episodes."""

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np
from hypothesis import strategies as st

from mvexact.arithmetic.systems import Array, Floats, Mask, show
from mvexact.errors import InvalidArgument
from mvexact.model.validation import read_choice, read_flag
from mvexact.testing import rollout as recorded
from mvexact.testing.calls import call, read_answer
from mvexact.testing.diagnosis import ALSO, COMMON_BUGS, TERMINATION_IGNORED, KnownBug, known_bug
from mvexact.testing.options import (
    DEFAULT_TOLERANCE,
    documented_check,
    read_tolerance,
    require_function,
)
from mvexact.testing.rollout import Rollout, without_ends
from mvexact.testing.search import run_check
from mvexact.testing.trials import Arguments, Trial

Change = Callable[[Rollout], Rollout]

_QUANTITIES = ("advantage", "lambda_return", "n_step_return")
_STEPS = (1, 2, 3, 5, 20)
_TRUNCATION_IGNORED = "truncation ignored: the sum runs on into the next episode"


@documented_check
def check_advantages(
    fn: Callable[..., object],
    quantity: str = "advantage",
    *,
    rollouts: Rollout | Iterable[Rollout] | st.SearchStrategy[Rollout] | None = None,
    termination: bool = True,
    truncation: bool = True,
    tolerance: float = DEFAULT_TOLERANCE,
    examples: int = 100,
    seed: int = 0,
) -> None:
    """Check that a function computes GAE, λ-returns or n-step returns across the ends of episodes.

    Parameters
    ----------
    fn : callable
        `fn(rewards, values, next_values, terminated, truncated, discount, trace_decay)` gives (T,)
        numbers; see `Rollout`. For n-step returns its last argument is n.
    quantity : {"advantage", "lambda_return", "n_step_return"}
        What it gives.
    rollouts : Rollout, list of Rollout or strategy, optional
        The cases to try, in place of the default ones.
    termination, truncation : bool
        Whether the code handles such ends of episodes. If not, they are taken out of drawn
        rollouts, and a listed rollout that has one is refused.
    $tolerance
    $search

    $raises
    """
    __tracebackhide__ = True
    require_function(fn)
    quantity, tolerance = read_choice(quantity, "quantity", _QUANTITIES), read_tolerance(tolerance)

    def compare(arguments: Arguments) -> Trial:
        expected = _answer(quantity, arguments)
        found = read_answer(call(fn, arguments), expected.shape)
        terms = [arguments[name] for name in ("rewards", "values", "next_values")]
        scale = float(np.abs([expected, *terms]).max()) or 1.0
        return Trial(quantity, arguments, expected, found, tolerance * scale)

    sources = _sources(
        rollouts, read_flag(termination, "termination"), read_flag(truncation, "truncation")
    )
    if quantity == "n_step_return":
        cases = [st.builds(_with_steps, source, st.sampled_from(_STEPS)) for source in sources]
    else:
        cases = [source.map(Rollout._asdict) for source in sources]
    run_check(cases, compare, _bugs(quantity), examples, seed)


def _sources(
    given: object, termination: bool, truncation: bool
) -> list[st.SearchStrategy[Rollout]]:
    """One strategy, or one for each listed rollout, with only the ends that the code handles."""
    if given is None:
        return [recorded.rollouts(termination=termination, truncation=truncation)]
    if isinstance(given, st.SearchStrategy):
        return [given.map(lambda each: without_ends(_read(each), not termination, not truncation))]
    several = given if isinstance(given, Iterable) and not isinstance(given, Rollout) else [given]
    listed = [_read(each) for each in several]
    if not listed:
        raise InvalidArgument("rollouts is empty; give at least one, or leave it out.")
    for index, rollout in enumerate(listed):
        for option, is_handled, flags in (
            ("termination", termination, rollout.terminated),
            ("truncation", truncation, rollout.truncated),
        ):
            if flags.any() and not is_handled:
                raise InvalidArgument(
                    f"{option} is False, but rollouts[{index}] has a {option} at step "
                    f"{flags.argmax()}. Leave out the option or that rollout."
                )
    return [st.just(rollout) for rollout in listed]


def _with_steps(rollout: Rollout, steps: int) -> Arguments:
    """The arguments of an n-step return: n takes the place of the trace decay."""
    return dict(zip(Rollout._fields[:-1], rollout, strict=False), steps=steps)


def _read(rollout: object) -> Rollout:
    if not isinstance(rollout, Rollout):
        raise InvalidArgument(f"rollouts holds {show(rollout)}; give a strategy or Rollouts.")
    return rollout.checked()


def _answer(quantity: str, arguments: Arguments, change: Change = lambda same: same) -> Floats:
    given: Arguments = {"trace_decay": 1, **arguments}
    steps = given.pop("steps", None)
    rollout = change(Rollout(**given))
    if quantity == "n_step_return":
        return rollout.n_step_returns(steps).astype(float)
    answer = rollout.advantages() if quantity == "advantage" else rollout.lambda_returns()
    return answer.astype(float)


def _ending(rollout: Rollout, bootstrap_cut: Mask | bool, sum_cut: Mask | bool) -> Rollout:
    """The rollout as read by code that drops the next value here, and ends its sums there."""
    never = np.zeros_like(rollout.terminated)
    return rollout._replace(
        next_values=rollout.next_values * ~(never | bootstrap_cut),
        terminated=never,
        truncated=never | sum_cut,
    )


def _ended(rollout: Rollout) -> Mask:
    return rollout.terminated | rollout.truncated


def _shifted(flags: Mask, by: int, edge: str) -> Mask:
    padded: Mask = np.pad(flags, 1, edge)  # type: ignore[call-overload]
    return padded[1 - by : len(flags) + 1 - by]


def _shifts(by: int, edge: str) -> list[Change]:
    move = partial(_shifted, by=by, edge=edge)
    return [
        lambda r: _ending(r, move(r.terminated), move(_ended(r))),
        lambda r: _ending(r, r.terminated, move(_ended(r))),
        lambda r: _ending(r, move(r.terminated), move(r.terminated) | r.truncated),
        lambda r: _ending(r, move(_ended(r)), move(_ended(r))),
    ]


def _last_next_value(rollout: Rollout, last: float, earlier: Array | None = None) -> Rollout:
    earlier = rollout.next_values[:-1] if earlier is None else earlier
    return rollout._replace(next_values=np.append(earlier, last))


_MISTAKES: dict[str, list[Change]] = {
    "truncation treated as termination: a truncated step still bootstraps from its next value": [
        lambda r: _ending(r, _ended(r), _ended(r))
    ],
    TERMINATION_IGNORED: [
        lambda r: _ending(r, False, _ended(r)),
        lambda r: _ending(r, False, r.truncated),
    ],
    _TRUNCATION_IGNORED: [lambda r: _ending(r, r.terminated, r.terminated)],
    "the sum runs on past the end of an episode": [
        lambda r: _ending(r, r.terminated, False),
        lambda r: _ending(r, r.terminated, r.truncated),
    ],
    "a step that is both terminated and truncated bootstraps; termination wins": [
        lambda r: _ending(r, r.terminated & ~r.truncated, _ended(r))
    ],
    "the terminated and truncated flags are swapped": [
        lambda r: _ending(r, r.truncated, _ended(r))
    ],
    "flags shifted a step: terminated[t] and truncated[t] say that step t was the last": [
        change
        for by in (-1, 1)
        for edge in ("constant", "edge", "wrap")
        for change in _shifts(by, edge)
    ],
    "the last bootstrap is taken one state early, from values[-1] and not next_values[-1]": [
        lambda r: _last_next_value(r, r.values[-1])
    ],
    "the last step does not bootstrap, though its episode goes on": [
        lambda r: _last_next_value(r, 0)
    ],
    "a truncated step bootstraps from the next episode's first value, not from next_values": [
        lambda r: _last_next_value(r, r.next_values[-1], r.values[1:])
    ],
    "the trace decay is ignored": [
        lambda r: r._replace(trace_decay=1),
        lambda r: r._replace(trace_decay=0),
    ],
    "the sum decays by the trace decay alone, without the discount": [
        lambda r: r._replace(next_values=r.discount * r.next_values, discount=1)
    ],
    "the discount and the trace decay are swapped": [
        lambda r: r._replace(discount=r.trace_decay, trace_decay=r.discount)
    ],
}


def _bugs(quantity: str) -> list[KnownBug]:
    def making(change: Change, trial: Trial) -> Floats:
        return _answer(quantity, trial.arguments, change)

    def miscounting(by: int, trial: Trial) -> Floats:
        return _answer(quantity, trial.arguments | {"steps": trial.arguments["steps"] + by})

    bugs = list(COMMON_BUGS)
    for cause, changes in _MISTAKES.items():
        bugs.append(known_bug(cause, *(partial(making, change) for change in changes)))
    both, endless = (TERMINATION_IGNORED, _TRUNCATION_IGNORED), lambda r: _ending(r, False, False)
    bugs.append(known_bug(ALSO.join(both), partial(making, endless), parts=both))
    if quantity == "advantage":
        cause = 'these are λ-returns; subtract the values, or pass quantity="lambda_return"'
        return [*bugs, known_bug(cause, lambda trial: trial.expected + trial.arguments["values"])]
    if quantity == "n_step_return":
        bugs.append(known_bug("n is off by one", partial(miscounting, 1), partial(miscounting, -1)))
    cause = "these are advantages; add the values"
    return [*bugs, known_bug(cause, lambda trial: trial.expected - trial.arguments["values"])]
