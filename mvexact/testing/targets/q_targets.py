"""`check_q_target`: the one-step targets of Q-learning and its relatives."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.random import Generator

from mvexact.arithmetic.systems import Floats, Mask, show
from mvexact.errors import InvalidArgument, Undefined
from mvexact.model.validation import read_choice, read_flag, read_positive
from mvexact.testing.diagnosis import KnownBug, known_bug
from mvexact.testing.options import DEFAULT_TOLERANCE, documented_check
from mvexact.testing.polynomials import by_termination, regress
from mvexact.testing.targets.batches import BatchSubject
from mvexact.testing.targets.conditions import number_conditions
from mvexact.testing.targets.failures import check_cases
from mvexact.testing.targets.next_values import RIGHT, NextValues, mistakes
from mvexact.testing.targets.rollout_cases import draw_rewards
from mvexact.testing.targets.subjects import Condition, changing, parts, plainer_entries
from mvexact.testing.trials import Arguments, Trial

_VALUES = ("next_action_values", "next_target_values")
_ACTIONS, _SIZES = (3, 2, 4, 1, 3, 6), (1, 1, 30, 1, 1e3, 1e-3, 1, 1)
_MOST_ACTIONS = 300
_LEAST_GAP = 1e-4
"""Actions tie if their values differ by a smaller share, which float32 may not show."""
_REGRESSION_SHAPES = [(32, actions) for actions in (2, 3, 4, 6)] * 5


@documented_check
def check_q_target(
    fn: Callable[..., object],
    quantity: str = "q_learning",
    *,
    temperature: float | None = None,
    unavailable_actions: bool = False,
    discount: float | None = None,
    termination: bool = True,
    tolerance: float = DEFAULT_TOLERANCE,
    examples: int = 200,
    seed: int = 0,
) -> None:
    """Check that a function computes the target r + γ·V' of each transition, or r if terminated.

    Parameters
    ----------
    fn : callable
        `fn(rewards, terminated, discount, next_action_values, next_target_values, next_policy)`
        gives (B,) targets. The last three are (B, A), for the state reached: the online network's
        values, the target network's values Q, and the policy's probabilities π.
    quantity : {"q_learning", "double_q", "expected_sarsa", "soft", "log_sum_exp"}
        V' is max Q; Q at the online network's best action; Σ πQ; Σ π(Q − α log π), as in soft
        actor-critic; or α log Σ exp(Q/α), as in soft Q-learning. Where the online network's best
        actions tie, any of them is right, and so is a mixture.
    temperature : float, optional
        α of the last two, by default 1; `fn` is not passed it.
    unavailable_actions : bool
        Whether `fn` takes a seventh argument, (B, A) booleans that mark the next state's available
        actions. The others have probability 0 and arbitrary values.
    $transitions
    $tolerance
    $arrays

    $raises

    Examples
    --------
    >>> def target(rewards, terminated, discount, online, target, policy):
    ...     return rewards + discount * ~terminated * target.max(axis=1)
    >>> check_q_target(target)
    """
    __tracebackhide__ = True
    quantity = read_choice(quantity, "quantity", list(RIGHT))
    if temperature is not None and quantity not in ("soft", "log_sum_exp"):
        raise InvalidArgument(
            f"temperature is {show(temperature)}, but {quantity} has none. Leave it out."
        )
    subject = _QTarget(fn, quantity, discount, termination, tolerance)
    subject.temperature = 1 if temperature is None else read_positive(temperature, "temperature")
    subject.masks = read_flag(unavailable_actions, "unavailable_actions")
    cases = list(subject.cases(examples, seed))
    # Ties come last, since they would hide which action a buggy function picks.
    tied = map(changing(["next_action_values"], np.sign), cases) if quantity == "double_q" else ()
    check_cases(subject, cases, tied)


class _QTarget(BatchSubject):
    legend = "γ is the discount, and π the next policy; `online` and `target` are the next values."
    temperature: float
    masks: bool

    def draw(self, random: Generator, index: int, width: int) -> Arguments:
        size = _SIZES[index % len(_SIZES)]
        actions = _MOST_ACTIONS if index % 50 == 44 else _ACTIONS[index % len(_ACTIONS)]
        case = self._case(random, (width, actions), size)
        if index % 11 == 10 and self.name != "soft":  # whose log π needs a positive policy
            greedy = case["next_policy"] == case["next_policy"].max(axis=1, keepdims=True)
            case["next_policy"] = greedy.astype(float)
        if index % 13 == 12:  # two actions tie
            case["next_target_values"][:, 0] = case["next_target_values"].max(axis=1)
        return case | {"rewards": draw_rewards(random, (width,), size, index)}

    def _case(self, random: Generator, shape: tuple[int, int], size: float) -> Arguments:
        online, target = size * random.normal(random.choice([0, -6, 6]), 3, (2, *shape))
        available = (random.random(shape) < 0.6) | (not self.masks)
        available[np.arange(shape[0]), random.integers(shape[1], size=shape[0])] = True
        case = {
            "rewards": random.normal(0, 3, shape[0]),
            "terminated": np.zeros(shape[0], dtype=bool),
            "discount": random.uniform(0.1, 1),
            "next_action_values": online,
            "next_target_values": target,
            "next_policy": np.exp(random.normal(size=shape)),
        }
        return _normalised(
            case | self.fixed | ({"next_available": available} if self.masks else {})
        )

    def truth(self, case: Arguments) -> tuple[Floats, float]:
        later = NextValues.of(case, self.temperature)
        if not later.available.any(axis=1).all():
            raise Undefined("a state has no action.")
        expected = _targets(case, RIGHT[self.name](later))
        scale = max(abs(each).max() for each in (expected, case["rewards"], later.target))
        if self.name in ("soft", "log_sum_exp"):
            scale = max(scale, self.temperature)
        return expected, float(scale) or 1.0

    def compare(self, case: Arguments) -> Trial:
        trial = super().compare(case)
        if self.name != "double_q":
            return trial
        best, values = _best_actions(case), case["next_target_values"]
        lowest = _targets(case, values.min(axis=1, where=best, initial=np.inf))
        highest = _targets(case, values.max(axis=1, where=best, initial=-np.inf))
        return replace(trial, expected=trial.found.clip(lowest, highest))

    def bugs(self) -> list[KnownBug]:
        def making(value: Callable[[NextValues], Floats], trial: Trial) -> Floats:
            return _targets(
                trial.arguments, value(NextValues.of(trial.arguments, self.temperature))
            )

        return super().bugs() + [
            known_bug(cause, *(partial(making, each) for each in values))
            for cause, values in mistakes(self.name).items()
        ]

    def conditions(self, case: Arguments) -> Iterator[Condition]:
        yield from super().conditions(case)
        if (count := case["next_policy"].shape[1]) > 1:
            text = f"past {count - 1} actions" if count > 2 else "with several actions"
            yield Condition("actions", text, partial(_actions, slice(count - 1)))
        if self.masks and not case["next_available"].all():
            offered = changing(["next_available"], np.ones_like)
            text = "when an action is unavailable"
            yield Condition("mask", text, lambda case: _normalised(offered(case), floor=0.1))
        elif not case["next_policy"].all():
            yield Condition("policy", "when a probability is 0", partial(_normalised, floor=0.1))
        if self.name == "double_q" and _best_actions(case).sum(axis=1).max() > 1:
            yield Condition("tie", "when the online network's best actions tie", _untied, True)
        yield from number_conditions(case, "value", _VALUES)

    def smaller(self, case: Arguments) -> Iterator[Arguments]:
        yield from super().smaller(case)
        yield from (_actions(part, case) for part in parts(case["next_policy"].shape[1]))

    def plainer(self, case: Arguments) -> Iterator[Arguments]:
        yield _normalised(case | {"next_policy": np.ones_like(case["next_policy"])})
        yield from super().plainer(case)
        for name in _VALUES:
            yield from plainer_entries(case, name, 0, 1, -1)

    def difference(self, failure: Trial, trials: Sequence[Trial]) -> str | None:
        """A regression on the usual summaries of the next values, over fresh transitions."""
        random, formulas = np.random.default_rng(0), {}
        for ends in sorted(
            {bool(flag) for each in trials for flag in each.arguments["terminated"]}
        ):
            cases = [
                self._case(random, shape, 1) | {"terminated": np.full(shape[0], ends)}
                for shape in _REGRESSION_SHAPES
            ]
            tried = [each for each in map(self.outcome, cases) if isinstance(each, Trial)]
            # The formula must also hold for every transition that the check itself tried.
            rows = [self._rows_of(each, ends) for each in (*tried, failure, *trials)]
            joined = {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}
            gaps, scales, discounts = (joined.pop(name) for name in ("gap", "scale", "γ"))
            formulas[ends] = regress(gaps, scales, joined, discounts)
        return by_termination(formulas)

    def _rows_of(self, trial: Trial, ends: bool) -> dict[str, Floats]:
        case = trial.arguments
        expected, scale = self.truth(case)
        gaps = trial.found - expected
        columns = {
            "gap": gaps,
            "scale": max(scale, abs(gaps).max()),
            "γ": case["discount"],
            "reward": case["rewards"],
            **NextValues.of(case, self.temperature).summaries(self.masks),
            "": 1,
        }
        chosen = case["terminated"] == ends
        return {name: np.broadcast_to(each, gaps.shape)[chosen] for name, each in columns.items()}


def _targets(case: Arguments, later: Floats) -> Floats:
    return np.asarray(case["rewards"] + case["discount"] * ~case["terminated"] * later)


def _best_actions(case: Arguments) -> Mask:
    """(B, A), by the online network."""
    online = NextValues.of(case, 1).masked(case["next_action_values"])
    largest = online.max(axis=1, keepdims=True)
    return np.asarray(largest - online <= _LEAST_GAP * abs(largest))


def _untied(case: Arguments) -> Arguments:
    best, online = _best_actions(case), case["next_action_values"]
    is_first = best & (best.cumsum(axis=1) == 1)
    return case | {"next_action_values": online + is_first * (1 + abs(online))}


def _normalised(case: Arguments, floor: float = 0) -> Arguments:
    """With a policy that sums to 1 over the available actions."""
    weights = np.maximum(case["next_policy"], floor)
    weights = (weights + ~weights.any(axis=1, keepdims=True)) * case.get("next_available", True)
    totals = weights.sum(axis=1, keepdims=True)
    return case | {"next_policy": weights / np.where(totals, totals, 1)}


def _actions(part: slice, case: Arguments) -> Arguments:
    names = [*_VALUES, "next_policy", "next_available"]
    return _normalised(changing(names, lambda array: array[:, part])(case))
