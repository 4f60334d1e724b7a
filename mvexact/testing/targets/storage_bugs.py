"""Known bugs in how numbers are stored, which any function of rewards can have."""

from collections.abc import Callable
from functools import partial

import numpy as np

from mvexact.arithmetic.systems import Array, Floats
from mvexact.testing.diagnosis import COMMON_BUGS, KnownBug, known_bug
from mvexact.testing.targets.subjects import Subject, changing, has_integers
from mvexact.testing.trials import Trial

_VALUES = ("values", "next_values", "next_action_values", "next_target_values")


def storage_bugs(subject: Subject) -> list[KnownBug]:
    def reading(change: Callable[[Array], Array], *names: str) -> Callable[[Trial], Floats]:
        return lambda trial: subject.truth(changing(names, change)(trial.arguments))[0]

    def clipped(level: int, array: Array) -> Array:
        return array.clip(-level, level)

    def cut_with_integers(trial: Trial) -> Floats:
        return np.trunc(trial.expected) if has_integers(trial.arguments) else trial.expected

    def stored_in_half(trial: Trial) -> Floats:
        """An answer that passes, rounded. Near a midpoint, its own error decides the side."""
        low, high = trial.expected - trial.allowed, trial.expected + trial.allowed
        return _half(trial.found.clip(low, high))

    return [
        *COMMON_BUGS,
        *(
            known_bug(
                f"rewards are clipped to ±{level}", reading(partial(clipped, level), "rewards")
            )
            for level in (1, 5, 10, 100)
        ),
        known_bug("rewards are replaced by their signs", reading(np.sign, "rewards")),
        known_bug("rewards are cut to integers", reading(np.trunc, "rewards")),
        known_bug(
            "numbers pass through float16, which keeps three digits",
            reading(_half, "rewards"),
            reading(_half, *_VALUES),
            reading(_half, "rewards", *_VALUES),
            stored_in_half,
        ),
        known_bug(
            "the result takes the rewards' integer type, as from zeros_like(rewards), and loses "
            "its fractions",
            cut_with_integers,
        ),
    ]


def _half(array: Array) -> Floats:
    return array.astype(np.float16).astype(float)
