"""What the checks of a batch of unrelated transitions share."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from itertools import cycle, islice

import numpy as np
from numpy.random import Generator

from mvexact.arithmetic.systems import Floats, System
from mvexact.model.validation import read_count, read_flag, read_unit_interval
from mvexact.testing.diagnosis import (
    DISCOUNTED_TWICE,
    LAST_REWARD_DROPPED,
    TERMINATION_IGNORED,
    KnownBug,
    known_bug,
)
from mvexact.testing.options import read_effort
from mvexact.testing.targets.conditions import flag_condition, number_conditions, rate_conditions
from mvexact.testing.targets.storage_bugs import storage_bugs
from mvexact.testing.targets.subjects import Condition, Subject, changing, parts, plainer_entries
from mvexact.testing.trials import Arguments, Trial

_WIDTHS = (1, 2, 3, 8, 3, 32, 2)
_DISCOUNTS = (0.5, 0.9, 0.99, 0.75, 1.0, 0.9, 0.0, 0.25, 0.99)
_WIDEST = 1100


class BatchSubject(Subject):
    """Every array of a case has the batch on axis 0, except those named in `shared`."""

    shared: tuple[str, ...] = ()

    def __init__(
        self,
        fn: Callable[..., object],
        name: str,
        discount: float | None,
        termination: bool,
        tolerance: float,
    ) -> None:
        super().__init__(fn, name, tolerance)
        self.termination = read_flag(termination, "termination")
        self.fixed: Arguments = {}
        """The discount, if the function has it built in."""
        if discount is not None:
            self.fixed["discount"] = read_unit_interval(discount, "discount", System.FLOAT)

    @abstractmethod
    def draw(self, random: Generator, index: int, width: int) -> Arguments:
        """The arguments in order, with anything for `terminated` and `discount`."""

    def cases(self, examples: int, seed: int) -> Iterator[Arguments]:
        random = np.random.default_rng(read_count(seed, "seed", 0))
        widths = islice(cycle(_WIDTHS), read_effort(examples, "examples"))
        for index, width in [*enumerate(widths), (1, _WIDEST), (2, _WIDEST)]:
            case = self.draw(random, index, width)
            ends = (random.random(width) < random.choice([0, 0.4, 0.4])) & self.termination
            discount = _DISCOUNTS[index % len(_DISCOUNTS)]
            yield case | {"terminated": ends, "discount": discount} | self.fixed

    def bugs(self) -> list[KnownBug]:
        def reading(trial: Trial, **changed: object) -> Floats:
            return self.truth(trial.arguments | changed)[0]

        def bug(cause: str, name: str, change: Callable[[Arguments], object]) -> KnownBug:
            return known_bug(cause, lambda trial: reading(trial, **{name: change(trial.arguments)}))

        return [
            *storage_bugs(self),
            bug(TERMINATION_IGNORED, "terminated", lambda case: case["terminated"] & False),
            bug("the terminated flag is inverted", "terminated", lambda case: ~case["terminated"]),
            bug(
                "one terminated transition ends the whole batch",
                "terminated",
                lambda case: case["terminated"] | case["terminated"].any(),
            ),
            bug(LAST_REWARD_DROPPED, "rewards", lambda case: case["rewards"] * ~case["terminated"]),
            bug("the discount is missing", "discount", lambda case: 1.0),
            bug(DISCOUNTED_TWICE, "discount", lambda case: case["discount"] ** 2),
            bug("the reward is discounted too", "rewards", lambda c: c["rewards"] * c["discount"]),
        ]

    def conditions(self, case: Arguments) -> Iterator[Condition]:
        if fewer := len(case["rewards"]) - 1:
            text = f"past {fewer:,} transitions" if fewer > 1 else "with several transitions"
            yield Condition("batch", f"{text} in a batch", lambda c: self._rows(c, slice(fewer)))
        else:
            yield Condition("batch of one", "with a batch of one", self._doubled, enlarges=True)
        yield from flag_condition(case, "terminated", "when a transition is terminated")
        if not self.fixed:
            yield from rate_conditions(case, "discount")
        yield from number_conditions(case, "reward", ["rewards"])

    def smaller(self, case: Arguments) -> Iterator[Arguments]:
        width = len(case["rewards"])
        singles = [slice(row, row + 1) for row in range(width)] if 1 < width <= max(_WIDTHS) else []
        return (self._rows(case, rows) for rows in [*singles, *parts(width)])

    def plainer(self, case: Arguments) -> Iterator[Arguments]:
        if case["discount"] not in (0, 0.5, 1) and not self.fixed:
            yield case | {"discount": 0.75}
        yield from plainer_entries(case, "terminated", 0)
        yield from plainer_entries(case, "rewards", 0, 1, -1)

    def _doubled(self, case: Arguments) -> Arguments:
        return self._rows(case, [0, 0]) if len(case["rewards"]) == 1 else case

    def _rows(self, case: Arguments, rows: slice | list[int]) -> Arguments:
        names = case.keys() - {"discount", *self.shared}
        return changing(names, lambda array: array[rows])(case)
