"""`check_advantages`: GAE, λ-returns and n-step returns, across the ends of episodes."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
from hypothesis import strategies as st

from mvexact.arithmetic.systems import Array, Floats, Mask, show
from mvexact.errors import InvalidArgument
from mvexact.model.validation import read_choice
from mvexact.testing import rollout as recorded
from mvexact.testing.calls import call, read_answer, require_function
from mvexact.testing.rollout import Rollout
from mvexact.testing.search import Cases, run_check
from mvexact.testing.slips import TERMINATION_IGNORED
from mvexact.testing.trials import (
    COMMON_SLIPS,
    DEFAULT_TOLERANCE,
    Arguments,
    Slip,
    Trial,
    read_tolerance,
    slip,
)

Change = Callable[[Rollout], Rollout]

_QUANTITIES = ("advantage", "lambda_return", "n_step_return")
_STEPS = (1, 2, 3, 5, 20)


def check_advantages(
    fn: Callable[..., Any],
    quantity: str = "advantage",
    *,
    rollouts: Any = None,
    termination: bool = True,
    truncation: bool = True,
    tolerance: float = DEFAULT_TOLERANCE,
    examples: int = 100,
    seed: int = 0,
) -> None:
    """Raise `Mismatch` unless `fn` gives the (T,) generalised advantage estimates of a rollout.

    It is called as `fn(rewards, values, next_values, terminated, truncated, discount,
    trace_decay)`; see `Rollout`. With `quantity` "lambda_return" it gives λ-returns. With
    "n_step_return" it gives those, and its last argument is n. `rollouts` is a strategy or a list;
    without it, `termination` and `truncation` say which ends the code handles.
    """
    __tracebackhide__ = True
    require_function(fn)
    quantity, tolerance = read_choice(quantity, "quantity", _QUANTITIES), read_tolerance(tolerance)

    def judge(arguments: Arguments) -> Trial:
        expected = _answer(quantity, arguments)
        found = read_answer(call(fn, arguments), expected.shape)
        terms = [arguments[name] for name in ("rewards", "values", "next_values")]
        scale = float(np.abs([expected, *terms]).max()) or 1.0
        return Trial(quantity, arguments, expected, found, tolerance * scale)

    def cases(source: st.SearchStrategy[Any]) -> Cases:
        named = source.map(lambda rollout: _read(rollout)._asdict())
        if quantity != "n_step_return":
            return named
        return st.tuples(named, st.sampled_from(_STEPS)).map(
            lambda drawn: (
                {name: drawn[0][name] for name in Rollout._fields[:-1]} | {"steps": drawn[1]}
            )
        )

    if rollouts is None:
        rollouts = recorded.rollouts(termination=termination, truncation=truncation)
    if isinstance(rollouts, st.SearchStrategy):
        sources = [rollouts]
    else:
        alone = isinstance(rollouts, Rollout) or not isinstance(rollouts, Iterable)
        sources = [st.just(_read(each)) for each in ([rollouts] if alone else rollouts)]
    if not sources:
        raise InvalidArgument("rollouts is empty; give at least one, or leave it out.")
    run_check([cases(source) for source in sources], judge, _slips(quantity), examples, seed)


def _read(rollout: Any) -> Rollout:
    if not isinstance(rollout, Rollout):
        raise InvalidArgument(f"rollouts holds {show(rollout)}; give a strategy or Rollouts.")
    return rollout.checked()


def _answer(quantity: str, arguments: Arguments, change: Change = lambda same: same) -> Floats:
    given: Arguments = {"trace_decay": 1, **arguments}
    steps = given.pop("steps", None)
    rollout = change(Rollout(**given))
    if quantity == "n_step_return":
        return rollout.n_step_returns(steps).astype(float)
    return (rollout.advantages() if quantity == "advantage" else rollout.lambda_returns()).astype(
        float
    )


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


def _last_next_value(rollout: Rollout, last: Any, earlier: Array | None = None) -> Rollout:
    earlier = rollout.next_values[:-1] if earlier is None else earlier
    return rollout._replace(next_values=np.append(earlier, last))


_MISTAKES: dict[str, list[Change]] = {
    "truncation treated as termination: a truncated step still bootstraps from its next value": [
        lambda r: _ending(r, _ended(r), _ended(r))
    ],
    TERMINATION_IGNORED: [
        lambda r: _ending(r, False, _ended(r)),
        lambda r: _ending(r, False, r.truncated),
        lambda r: _ending(r, False, False),
    ],
    "truncation ignored: the sum runs on into the next episode": [
        lambda r: _ending(r, r.terminated, r.terminated)
    ],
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


def _slips(quantity: str) -> list[Slip]:
    def making(change: Change, trial: Trial) -> Floats:
        return _answer(quantity, trial.arguments, change)

    def miscounting(by: int, trial: Trial) -> Floats:
        return _answer(quantity, trial.arguments | {"steps": trial.arguments["steps"] + by})

    slips = list(COMMON_SLIPS)
    for cause, changes in _MISTAKES.items():
        slips += slip(cause, *(partial(making, change) for change in changes))
    if quantity == "advantage":
        cause = 'these are λ-returns; subtract the values, or pass quantity="lambda_return"'
        return slips + slip(cause, lambda trial: trial.expected + trial.arguments["values"])
    if quantity == "n_step_return":
        slips += slip("n is off by one", partial(miscounting, 1), partial(miscounting, -1))
    cause = "these are advantages; add the values"
    return slips + slip(cause, lambda trial: trial.expected - trial.arguments["values"])
