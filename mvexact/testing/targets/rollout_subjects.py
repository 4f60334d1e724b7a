"""A function of rollouts under test: how its cases are tried, shrunk and described."""

import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from math import log

import numpy as np

from mvexact.arithmetic.systems import Floats
from mvexact.model.validation import read_count
from mvexact.testing.diagnosis import KnownBug
from mvexact.testing.options import SHARE_OF_TERMS, depth
from mvexact.testing.steps import Steps
from mvexact.testing.targets.conditions import flag_condition, number_conditions, rate_conditions
from mvexact.testing.targets.rollout_bugs import rollout_bugs
from mvexact.testing.targets.rollout_cases import RolloutKind
from mvexact.testing.targets.rollout_formulas import FormulaReader
from mvexact.testing.targets.rollout_truth import Target
from mvexact.testing.targets.storage_bugs import storage_bugs
from mvexact.testing.targets.subjects import Condition, Subject, changing, parts, plainer_entries
from mvexact.testing.trials import Arguments, Trial

_RATES = ("discount", "trace_decay", "ratios")
_RATIO_CONDITIONS: list[tuple[str, str, Callable[[Floats], Floats]]] = [
    ("small ratio", "is 0", lambda ratios: np.where(ratios == 0, 0.5, ratios)),
    ("small ratio", "is below 1", lambda ratios: ratios.clip(min=1)),
    *(("large ratio", f"is above {at}", partial(np.minimum, at)) for at in (100, 10, 1)),
]
_SLOWEST_CALL, _STEEPEST_GROWTH = 0.4, 1.5
"""A call of more seconds is left out, if time grows by a higher power of the length."""


class RolloutSubject(Subject):
    legend = "γ is the discount, ℓ the trace decay, ρ a ratio, and δ[t] the TD error of step t."

    def __init__(
        self,
        fn: Callable[..., object],
        target: Target,
        kind: RolloutKind,
        transposed: bool,
        tolerance: float,
    ) -> None:
        super().__init__(fn, target.quantity, tolerance)
        self.target, self.kind, self.transposed = target, kind, transposed

    def cases(self, examples: int, seed: int, spares_slow_code: bool) -> Iterator[Arguments]:
        examples = read_count(examples, "examples")
        random, rounds = np.random.default_rng(read_count(seed, "seed", 0)), range(depth())
        for _ in rounds:
            yield from self.kind.short_cases(random, examples)
        seconds: dict[int, float] = {}
        for length in self.kind.long_lengths():
            if spares_slow_code and _would_stall(seconds, length):
                warnings.warn(
                    f"the function's time grows faster than the length, so rollouts past "
                    f"{max(seconds)} steps were left out. Pass max_steps= to choose the longest.",
                    stacklevel=4,
                )
                return
            for case in (each for _ in rounds for each in self.kind.long_cases(random, length)):
                start = time.process_time()
                yield case
                spent = time.process_time() - start
                # The first call of a length may compile, and an episode's end may shorten a call.
                if not (case["terminated"] | case["truncated"]).any():
                    seconds[length] = min(spent, seconds.get(length, spent))

    def truth(self, case: Arguments) -> tuple[Floats, float]:
        steps = self.target.steps(case)
        expected = self.target.answer(steps, case)
        rewards, values, next_values = map(abs, steps[:3])
        scale = max(each.max() for each in (abs(expected), rewards, values, next_values))
        if "ratios" in case:
            terms = Steps(rewards, -values, next_values, *steps[3:]).advantages()
            scale = max(scale, SHARE_OF_TERMS * terms.max())
        return expected, float(scale) or 1.0

    def bugs(self) -> list[KnownBug]:
        own = rollout_bugs(self.target, self.kind.is_batched, self.kind.discount_per_step)
        return storage_bugs(self) + own

    def conditions(self, case: Arguments) -> Iterator[Condition]:
        for condition in self._conditions(case):
            remove = partial(
                lambda change, each: self.kind.consistent(change(each)), condition.remove
            )
            yield condition._replace(remove=remove)

    def _conditions(self, case: Arguments) -> Iterator[Condition]:
        length, *width = case["rewards"].shape
        if length > 1:
            text = f"past {length - 1:,} steps" if length > 2 else "with several steps"
            yield Condition("length", text, partial(_select, slice(length - 1)))
        elif self.kind.max_steps > 1:
            yield Condition("one step", "with a single step", partial(_widened, 0), enlarges=True)
        if width == [1]:
            text = "with a single environment"
            yield Condition("one environment", text, partial(_widened, 1), enlarges=True)
        elif width:
            first = partial(_select, (slice(None), slice(1)))
            yield Condition("width", "with several environments", first)
        yield from flag_condition(case, "terminated", "when a step is terminated")
        yield from flag_condition(case, "truncated", "when a step is truncated")
        for name in ("discount", "trace_decay"):
            if name in case and name not in self.kind.fixed:
                yield from rate_conditions(case, name)
        if case.get("steps", 1) > 1 and "steps" not in self.kind.fixed:
            fewer = changing(["steps"], partial(min, case["steps"] - 1))
            yield Condition("n", f"when n is above {case['steps'] - 1}", fewer)
        for topic, text, change in _RATIO_CONDITIONS if "ratios" in case else ():
            if not np.array_equal(change(case["ratios"]), case["ratios"]):
                yield Condition(topic, f"when a ratio {text}", changing(["ratios"], change))
        yield from number_conditions(case, "reward", ["rewards"])
        yield from number_conditions(case, "value", ["values", "next_values"])

    def smaller(self, case: Arguments) -> Iterator[Arguments]:
        length, *width = case["rewards"].shape
        for part in parts(*width) if width else ():
            yield _select((slice(None), part), case)
        for part in parts(length):
            yield _select(part, case)
        if "steps" not in self.kind.fixed:
            for count in range(1, min(case.get("steps", 0), length + 1)):
                yield case | {"steps": count}

    def plainer(self, case: Arguments) -> Iterator[Arguments]:
        plainest: dict[str, list[float]] = {
            "terminated": [0],
            "truncated": [0],
            "ratios": [1, 0.5, 2],
        }
        plainest |= {"discount": [0.5, 0.75]} if self.kind.discount_per_step else {}
        plainest |= {name: [0, 1, -1] for name in Steps._fields[:3]}
        for name in plainest:
            if name in case:
                yield from map(self.kind.consistent, plainer_entries(case, name, *plainest[name]))

    def difference(self, failure: Trial, trials: Sequence[Trial]) -> str | None:
        """A rate that never varied among the trials may be one that the function has built in."""
        cases = [each.arguments for each in (failure, *trials)]
        varied = [
            name
            for name in _RATES
            if name in cases[0]
            and any(not np.array_equal(a[name], b[name]) for a, b in pairwise(cases))
        ]
        return self._reader(failure).difference(varied)

    def remark(self, failure: Trial) -> str:
        if self._reader(failure).is_linear():
            return ""
        return "It is not linear in the rewards and values: it may clip, normalise or lose digits."

    def _reader(self, failure: Trial) -> FormulaReader:
        clips = [self.target.weight_clip, self.target.trace_clip]
        return FormulaReader(self, self.kind, failure, clips)


def _would_stall(seconds: dict[int, float], length: int) -> bool:
    if len(seconds) < 2 or not min(seconds.values()):
        return False
    (shorter, before), (longer, last) = list(seconds.items())[-2:]
    growth = log(last / before, longer / shorter)
    return growth > _STEEPEST_GROWTH and last * (length / longer) ** growth > _SLOWEST_CALL


def _select(index: slice | tuple[slice, ...], case: Arguments) -> Arguments:
    return {name: each[index] if np.ndim(each) else each for name, each in case.items()}


def _widened(axis: int, case: Arguments) -> Arguments:
    count = 2 if case["rewards"].shape[axis] == 1 else 1
    return {name: np.repeat(a, count, axis) if np.ndim(a) else a for name, a in case.items()}
