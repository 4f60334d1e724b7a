"""The known bugs of code that computes advantages and returns, on policy or off."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import product
from math import inf
from typing import Any, TypeAlias

import numpy as np

from mvexact.arithmetic.systems import Array, Floats
from mvexact.testing.diagnosis import (
    ALSO,
    DISCOUNTED_TWICE,
    LAST_REWARD_DROPPED,
    TERMINATION_IGNORED,
    KnownBug,
    known_bug,
)
from mvexact.testing.steps import Steps, joined
from mvexact.testing.targets.rollout_truth import OFF_POLICY, Target, shifted
from mvexact.testing.trials import Trial

Change: TypeAlias = Callable[[Steps], Steps]

_TRUNCATION_IGNORED = "truncation ignored: the sum runs on into the next episode"


def _ending(steps: Steps, bootstrap_cut: Any, sum_cut: Any) -> Steps:
    """The steps as read by code that drops the next value here, and ends its sums there."""
    never = np.zeros_like(steps.terminated)
    return steps._replace(
        next_values=steps.next_values * ~(never | bootstrap_cut),
        terminated=never,
        truncated=never | sum_cut,
    )


def _with_last(array: Array, last: Any) -> Array:
    changed = array.copy()
    changed[-1] = last
    return changed


def _reading_ahead(steps: Steps) -> Steps:
    """As in a loop that takes `values[t + 1]` for the next value."""
    return steps._replace(next_values=_with_last(shifted(steps.values, -1), steps.next_values[-1]))


def _also_reading_ahead(*changes: Change) -> list[Change]:
    return [*changes, *(partial(lambda c, s: c(_reading_ahead(s)), each) for each in changes)]


def _shifts(by: int, edge: str) -> list[Change]:
    move = partial(shifted, by=by, edge=edge)
    return _also_reading_ahead(
        lambda s: _ending(s, move(s.terminated), move(s.ended)),
        lambda s: _ending(s, s.terminated, move(s.ended)),
        lambda s: _ending(s, move(s.terminated), move(s.terminated) | s.truncated),
        lambda s: _ending(s, move(s.ended), move(s.ended)),
    )


def _carrying_the_bootstrap(steps: Steps) -> Steps:
    carried = steps.discount * steps.trace_decay * steps.next_values * ~steps.ended
    return steps._replace(rewards=_with_last(steps.rewards, (steps.rewards + carried)[-1]))


def _tracing_from_the_mean(steps: Steps) -> Steps:
    gaps = _reading_ahead(steps).next_values - steps.next_values
    return steps._replace(rewards=steps.rewards + steps.carried() * gaps)


def _decaying_by(steps: Steps, discount: Any) -> Steps:
    """With another discount in the sum than in the TD errors."""
    return steps._replace(next_values=steps.discount * steps.next_values, discount=1)._replace(
        traces=steps.traces * discount
    )


_MISTAKES: dict[str, list[Change]] = {
    "truncation treated as termination: a truncated step still bootstraps from its next value": [
        lambda s: _ending(s, s.ended, s.ended)
    ],
    TERMINATION_IGNORED: _also_reading_ahead(
        lambda s: _ending(s, False, s.ended), lambda s: _ending(s, False, s.truncated)
    ),
    _TRUNCATION_IGNORED: _also_reading_ahead(lambda s: _ending(s, s.terminated, s.terminated)),
    "the sum runs on past the end of an episode": [
        lambda s: _ending(s, s.terminated, False),
        lambda s: _ending(s, s.terminated, s.truncated),
    ],
    "a step that is both terminated and truncated bootstraps; termination wins": [
        lambda s: _ending(s, s.terminated & ~s.truncated, s.ended)
    ],
    "the terminated and truncated flags are swapped": [lambda s: _ending(s, s.truncated, s.ended)],
    "flags shifted a step: terminated[t] and truncated[t] say that step t was the last": [
        change
        for by in (-1, 1)
        for edge in ("constant", "edge", "wrap")
        for change in _shifts(by, edge)
    ],
    "the last bootstrap is taken one state early, from values[-1] and not next_values[-1]": [
        lambda s: s._replace(next_values=_with_last(s.next_values, s.values[-1]))
    ],
    "the last step does not bootstrap, though its episode goes on": [
        lambda s: s._replace(next_values=_with_last(s.next_values, 0))
    ],
    "a truncated step bootstraps from the next episode's first value, not from next_values": [
        lambda s: s._replace(
            next_values=np.where(s.truncated, _reading_ahead(s).next_values, s.next_values)
        )
    ],
    "a truncated step bootstraps from the state that it left, not from the one that it reached": [
        lambda s: s._replace(next_values=np.where(s.truncated, s.values, s.next_values))
    ],
    LAST_REWARD_DROPPED: [lambda s: s._replace(rewards=s.rewards * ~s.terminated)],
    DISCOUNTED_TWICE: [lambda s: s._replace(discount=s.discount**2)],
}
_TRACE_MISTAKES: dict[str, list[Change]] = {
    "the trace decay is ignored; if the code has none, pass trace_decay=1": [
        lambda s: s._replace(trace_decay=1)
    ],
    "the trace decay is ignored: nothing is carried from later steps": [
        lambda s: s._replace(trace_decay=0)
    ],
    "the sum decays by the trace decay alone, without the discount": [lambda s: _decaying_by(s, 1)],
    "the discount and the trace decay are swapped": [
        lambda s: s._replace(discount=s.trace_decay, trace_decay=s.discount)
    ],
    "the running sum starts at the last next value, and not at 0": [_carrying_the_bootstrap],
}
_RETRACE_MISTAKES: dict[str, list[Change]] = {
    "the TD error bootstraps from values[t + 1], the next action's Q, and not from next_values": [
        _reading_ahead,
        lambda s: s._replace(next_values=joined(s.values, s.next_values, s.ended)),
    ],
    "the trace subtracts next_values[t], the mean of Q, from the next target, not values[t + 1]": [
        _tracing_from_the_mean
    ],
}
_BATCH_MISTAKES: dict[str, list[Change]] = {
    "the end of one environment's episode cuts the sums of all": [
        lambda s: _ending(s, s.terminated, s.ended.any(1, keepdims=True)),
        lambda s: _ending(s, s.terminated.any(1, keepdims=True), s.ended.any(1, keepdims=True)),
    ],
}
_DISCOUNT_MISTAKES: dict[str, list[Change]] = {
    "a step uses the discount of its neighbour": [
        partial(change, partial(shifted, by=by, edge=edge))
        for change in (
            lambda move, s: s._replace(discount=move(s.discount)),
            lambda move, s: _decaying_by(s, move(s.discount)),
        )
        for by in (-1, 1)
        for edge in ("edge", "wrap")
    ],
}
# These also take the ratios.
_RATIO_MISTAKES: dict[str, list[Callable[[Steps, Floats], Steps]]] = {
    "the importance ratios are ignored": [lambda s, _: s._replace(weights=1, traces=1)],
    "the ratio weights the reward alone, and not the whole TD error": [
        lambda s, _: s._replace(rewards=s.weights * s.rewards, weights=1)
    ],
    "the TD errors are not weighted by their ratios": [lambda s, _: s._replace(weights=1)],
    "the trace is not weighted by the ratios": [lambda s, _: s._replace(traces=1)],
    "a ratio is applied twice": [
        lambda s, _: s._replace(weights=s.weights**2),
        lambda s, _: s._replace(traces=s.traces**2),
        lambda s, _: s._replace(weights=s.weights**2, traces=s.traces**2),
    ],
    "the trace takes the ratio of a neighbouring step": [
        lambda s, _: s._replace(traces=shifted(s.traces, -1)),
        lambda s, _: s._replace(traces=shifted(s.traces, 1)),
        lambda s, _: s._replace(traces=shifted(s.traces, 1, "wrap")),
        lambda s, ratios: s._replace(traces=np.minimum(1, ratios)),
    ],
    "the ratios are clipped from below: max stands where min should": [
        lambda s, ratios: s._replace(weights=np.maximum(1, ratios)),
        lambda s, ratios: s._replace(traces=np.maximum(1, ratios)),
        lambda s, ratios: s._replace(traces=np.maximum(1, shifted(ratios, -1))),
        lambda s, ratios: s._replace(weights=np.maximum(1, ratios), traces=np.maximum(1, ratios)),
    ],
}


def rollout_bugs(target: Target, is_batched: bool, discount_per_step: bool) -> list[KnownBug]:
    def making(change: Change, trial: Trial) -> Floats:
        return target.answer(change(target.steps(trial.arguments)), trial.arguments)

    def as_one_stream(trial: Trial) -> Floats:
        steps = target.steps(trial.arguments)
        stream = Steps(*(each.T.ravel() if np.ndim(each) else each for each in steps))
        return target.answer(stream, trial.arguments).reshape(trial.expected.T.shape).T

    mistakes = _MISTAKES | (_TRACE_MISTAKES if target.quantity != "n_step_return" else {})
    mistakes |= _RETRACE_MISTAKES if target.quantity == "retrace" else {}
    mistakes |= _BATCH_MISTAKES if is_batched else {}
    mistakes |= _DISCOUNT_MISTAKES if discount_per_step else {}
    bugs = [
        known_bug(cause, *(partial(making, change) for change in changes))
        for cause, changes in mistakes.items()
    ]
    both = TERMINATION_IGNORED, _TRUNCATION_IGNORED
    endless = partial(making, lambda s: _ending(s, False, False))
    bugs.append(known_bug(ALSO.join(both), endless, parts=both))
    if is_batched:
        bugs.append(known_bug("the sum leaks from one environment into another", as_one_stream))
    if target.quantity == "advantage":
        return bugs + _ADVANTAGE_BUGS
    cause = "these are advantages; add the values"
    bugs.append(known_bug(cause, lambda trial: trial.expected - trial.arguments["values"]))
    if target.quantity == "n_step_return":
        return bugs + _n_step_bugs(target)
    return bugs + _ratio_bugs(target) if target.quantity in OFF_POLICY else bugs


def _normalised(lost_degrees: int, epsilon: float, least_size: int, trial: Trial) -> Floats:
    if trial.expected.size < least_size:
        return trial.expected
    centred = trial.expected - trial.expected.mean()
    spread = np.sqrt((centred**2).sum() / max(centred.size - lost_degrees, 1))
    return np.asarray(centred / (spread + epsilon))


_ADVANTAGE_BUGS = [
    known_bug(
        'these are λ-returns; subtract the values, or pass quantity="lambda_return"',
        lambda trial: trial.expected + trial.arguments["values"],
    ),
    known_bug(
        "the advantages are normalised; check them before that step",
        *(partial(_normalised, *each) for each in product((0, 1), (1e-8, 1e-6, 1e-5), (1, 2))),
    ),
]


def _n_step_bugs(target: Target) -> list[KnownBug]:
    def miscounting(by: int, trial: Trial) -> Floats:
        return target.steps(trial.arguments).n_step_returns(trial.arguments["steps"] + by)

    def bootstrapping_by(power: Callable[[int], int], trial: Trial) -> Floats:
        steps, count = target.steps(trial.arguments), trial.arguments["steps"]
        paid = steps._replace(next_values=0 * steps.values).n_step_returns(count)
        later = steps._replace(rewards=0 * steps.values, discount=1).n_step_returns(count)
        return np.asarray(paid + steps.discount ** power(count) * later)

    def overrunning(slots: str, trial: Trial) -> Floats:
        """The slots after the newest step hold the oldest ones ("wrap"), or zeros ("constant")."""
        steps, count = target.steps(trial.arguments), trial.arguments["steps"]
        after = [(0, count)] + [(0, 0)] * (steps.rewards.ndim - 1)
        longer = Steps(*(np.pad(x, after, slots) if np.ndim(x) else x for x in steps))  # type: ignore[call-overload]
        return longer.n_step_returns(count)[: len(steps.rewards)]

    return [
        known_bug(
            "the window runs on past the newest step, as across a ring buffer's write position",
            partial(overrunning, "wrap"),
            partial(overrunning, "constant"),
        ),
        known_bug("n is off by one", partial(miscounting, 1), partial(miscounting, -1)),
        known_bug(
            "the bootstrap is discounted once: γ stands where γⁿ should",
            partial(bootstrapping_by, lambda count: 1),
        ),
        known_bug(
            "the bootstrap is discounted by γⁿ even where fewer than n steps are left",
            partial(bootstrapping_by, lambda count: count),
        ),
    ]


def _ratio_bugs(target: Target) -> list[KnownBug]:
    def making(change: Callable[[Steps, Floats], Steps], trial: Trial) -> Floats:
        case = trial.arguments
        return target.answer(change(target.steps(case), case["ratios"]), case)

    def answer(other: Target, trial: Trial, change: Any = np.asarray) -> Floats:
        case = trial.arguments | {"ratios": change(trial.arguments["ratios"])}
        return other.answer(other.steps(case), case)

    def clipping(*levels: tuple[float, float]) -> list[Callable[[Trial], Floats]]:
        return [partial(answer, replace(target, weight_clip=w, trace_clip=c)) for w, c in levels]

    weight, trace = target.weight_clip, target.trace_clip
    swapped = [(trace, weight)] if target.quantity == "v_trace" else []
    ignored = next(iter(_RATIO_MISTAKES))
    return [
        *(
            known_bug(cause, *(partial(making, change) for change in changes), parts=(ignored,))
            for cause, changes in _RATIO_MISTAKES.items()
        ),
        known_bug("a ratio is not clipped", *clipping((inf, trace), (weight, inf), (inf, inf))),
        known_bug("the two clips are swapped", *clipping(*swapped)),
        *(
            known_bug(f"a ratio is clipped at {at}", *clipping((at, trace), (weight, at), (at, at)))
            for at in (1, 10, 100)
        ),
        known_bug("the ratios are inverted", partial(answer, target, change=np.reciprocal)),
        known_bug("the ratios are read as logarithms", partial(answer, target, change=np.exp)),
        *(
            known_bug(f'this is quantity="{name}"', partial(answer, Target(name, 1, 1)))
            for name in ("v_trace", "retrace")
            if (name == "retrace") != (target.quantity == "retrace")
        ),
    ]
