"""`check_categorical_projection`: the target distribution of categorical DQN."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
from numpy.random import Generator

from mvexact.arithmetic.systems import Floats, describe, first_index
from mvexact.errors import Undefined
from mvexact.model.validation import read_flag
from mvexact.testing.diagnosis import KnownBug, known_bug
from mvexact.testing.options import DEFAULT_TOLERANCE, documented_check
from mvexact.testing.polynomials import AGREEMENT, Formula, simplest, value_of, write
from mvexact.testing.targets.batches import BatchSubject
from mvexact.testing.targets.failures import check_cases
from mvexact.testing.targets.rollout_cases import draw_rewards
from mvexact.testing.targets.subjects import Condition
from mvexact.testing.trials import Arguments, Trial

# The lowest and highest atom, and their number.
_SUPPORTS = (
    (0, 2, 3),
    (-2, 2, 5),
    (-1, 4, 11),
    (0, 1, 2),
    (-10, 10, 51),
    (-24, -8, 5),
    (0, 200, 26),
    (1, 2, 5),
)
_ON_GRID = 1e-9


@documented_check
def check_categorical_projection(
    fn: Callable[..., object],
    *,
    termination: bool = True,
    tolerance: float = DEFAULT_TOLERANCE,
    examples: int = 200,
    seed: int = 0,
) -> None:
    """Check that a function projects the distribution of r + γZ back on its support.

    An atom z moves to r + γz, or to r if the transition is terminated. It is clipped to the
    support's ends, and its mass is split between its two neighbours, the nearer taking more.

    Parameters
    ----------
    fn : callable
        `fn(support, probabilities, rewards, terminated, discount)` gives (B, N) probabilities.
        `support` is N evenly spaced atoms, and `probabilities` the (B, N) next distributions.
    termination : bool
        Whether transitions may terminate.
    $tolerance
    $arrays

    $raises
    """
    __tracebackhide__ = True
    subject = _Projection(fn, "projection", tolerance)
    check_cases(subject, subject.cases(read_flag(termination, "termination"), examples, seed))


def _positions(case: Arguments) -> Floats:
    """(B, N): where each atom lands, counted in atoms from the lowest."""
    support, goes_on = case["support"], ~case["terminated"][:, None]
    moved = case["rewards"][:, None] + case["discount"] * goes_on * support
    return np.asarray((moved - support[0]) / ((support[-1] - support[0]) / (len(support) - 1)))


def _is_on_grid(positions: Floats) -> Floats:
    return np.asarray(abs(positions - positions.round()) < _ON_GRID)


def _project(
    case: Arguments,
    *,
    position: Callable[[Floats, int], Floats] = lambda at, last: at.clip(0, last),
    share: Callable[[Floats], Floats] = lambda distance: 1 - distance,
    kept: Callable[[Floats], Floats | int] = lambda at: 1,
) -> Floats:
    """The projection, with the parts that people get wrong open to replacement."""
    atoms = np.arange(len(case["support"]))
    positions = position(_positions(case), len(atoms) - 1)
    distances = abs(positions[:, :, None] - atoms)
    shares = np.where(distances < 1, share(distances), 0)
    return np.asarray(np.einsum("bj,bjk->bk", case["probabilities"] * kept(positions), shares))


def _scattered(case: Arguments, adds: bool = True, swapped: bool = False) -> Floats:
    """By indices. Without `adds`, as `result[rows, lower] += ...` does if an index occurs twice."""
    result = np.zeros(case["probabilities"].shape)
    positions, rows = _positions(case).clip(0, result.shape[1] - 1), np.arange(len(result))[:, None]
    lower = (np.ceil(positions).astype(int) - 1).clip(0)
    shares = lower + 1 - positions, positions - lower
    for atoms, share in zip((lower, lower + 1), shares[::-1] if swapped else shares, strict=True):
        if adds:
            np.add.at(result, (rows, atoms), case["probabilities"] * share)
        else:
            result[rows, atoms] += case["probabilities"] * share
    return result


def _into_first_row(case: Arguments) -> Floats:
    right = _project(case)
    return np.vstack([right.sum(axis=0), 0 * right[1:]])


_MISTAKES: dict[str, list[Callable[[Arguments], Floats]]] = {
    "an atom that lands exactly on the grid loses its mass: floor and ceiling are then equal": [
        partial(_project, kept=lambda at: 1 - _is_on_grid(at))
    ],
    "an atom that lands exactly on the grid is counted twice": [
        partial(_project, kept=lambda at: 1 + _is_on_grid(at))
    ],
    "the two weights are swapped: the nearer atom must take more": [
        partial(_project, share=lambda distance: np.where(distance < _ON_GRID, 1, distance)),
        partial(_scattered, swapped=True),
    ],
    "each mass goes whole to one neighbour, and is not split": [
        partial(_project, position=partial(lambda to, at, last: to(at.clip(0, last)), rounding))
        for rounding in (np.round, np.floor, np.ceil)
    ],
    "atoms are not clipped to the support, so the mass beyond its ends is lost": [
        partial(_project, position=lambda at, last: at),
        partial(_project, position=lambda at, last: np.where(at.clip(0, last) == at, at, -2)),
    ],
    "the atoms' spacing is taken as the range over N, and not over N − 1": [
        partial(_project, position=lambda at, last: (at * (last + 1) / last).clip(0, last))
    ],
    "masses that go to the same atom overwrite each other; add them up": [
        partial(_scattered, adds=False)
    ],
    "every transition's mass goes to the first row: the index lacks its offset": [_into_first_row],
}


def _making(mistake: Callable[[Arguments], Floats], trial: Trial) -> Floats:
    """These answers jump at the grid, so a case says nothing if rounding decides the side."""
    case = trial.arguments
    halves = 2 * _positions(case)
    numbers = case["support"], case["rewards"][:, None], case["discount"]
    is_rounded = sum(each * 1024 % 1 for each in numbers) != 0
    if (case["support"] * 1024 % 1).any() or np.any(
        is_rounded & (abs(halves - halves.round()) < 1e-4)
    ):
        raise Undefined("the answer depends on rounding.")
    return mistake(case)


class _Projection(BatchSubject):
    shared = ("support",)

    def draw(self, random: Generator, index: int, width: int) -> Arguments:
        low, high, count = _SUPPORTS[index % len(_SUPPORTS)]
        weights = np.exp(random.normal(size=(width, count)))
        rewards = draw_rewards(random, (width,), (high - low) / 16, index)
        if index % 5 in (0, 1):  # whole spacings, so that atoms land on the grid
            rewards = random.integers(-2, 3, width) * (
                1 if index % 5 else (high - low) / (count - 1)
            )
        return {
            "support": np.linspace(low, high, count),
            "probabilities": weights / weights.sum(axis=1, keepdims=True),
            "rewards": rewards,
            "terminated": None,
            "discount": None,
        }

    def truth(self, case: Arguments) -> tuple[Floats, float]:
        return _project(case), 1.0

    def bugs(self) -> list[KnownBug]:
        return super().bugs() + [
            known_bug(cause, *(partial(_making, each) for each in variants))
            for cause, variants in _MISTAKES.items()
        ]

    def conditions(self, case: Arguments) -> Iterator[Condition]:
        yield from super().conditions(case)
        for topic, text, holds in (
            (
                "grid",
                "lands on the grid or beyond it",
                lambda at, last: _is_on_grid(at.clip(0, last)),
            ),
            ("ends", "lands beyond the support", lambda at, last: at.clip(0, last) != at),
        ):
            if holds(_positions(case), len(case["support"]) - 1).any():
                yield Condition(topic, f"when an atom {text}", partial(_without, holds), True)

    def smaller(self, case: Arguments) -> Iterator[Arguments]:
        yield from super().smaller(case)
        for count in (2, 3, 5):
            if count < len(case["support"]):
                uniform = np.full((len(case["rewards"]), count), 1 / count)
                support = np.linspace(case["support"][0], case["support"][-1], count)
                yield case | {"support": support, "probabilities": uniform}

    def plainer(self, case: Arguments) -> Iterator[Arguments]:
        if np.count_nonzero(case["probabilities"]) > len(case["rewards"]):
            for certain in np.eye(len(case["support"])):
                yield case | {"probabilities": np.tile(certain, (len(case["rewards"]), 1))}
        yield from super().plainer(case)

    def difference(self, failure: Trial, trials: Sequence[Trial]) -> str | None:
        """The worst entry as a sum over the probabilities, by regression on random ones."""
        case, shape = failure.arguments, failure.expected.shape
        errors = abs(failure.found - failure.expected)
        entry = first_index(errors == errors.max())
        drawn = np.random.default_rng(0).dirichlet(
            np.full(shape[1], 0.3), (2 * shape[1] + 8, shape[0])
        )
        outcomes = [self.outcome(case | {"probabilities": each}) for each in drawn]
        tried = [each for each in (failure, *outcomes) if isinstance(each, Trial)]
        if len(tried) <= len(drawn):
            return None
        masses = np.array([each.arguments["probabilities"][entry[0]] for each in tried])
        gaps = np.array([(each.found - each.expected)[entry] for each in tried])
        names = [describe("probabilities", (entry[0], atom)) for atom in range(shape[1])]
        fitted = zip(names, np.linalg.lstsq(masses, gaps, rcond=None)[0], strict=True)

        def is_confirmed(formula: Formula) -> bool:
            values = value_of(formula, dict(zip(names, masses.T, strict=True)))
            return bool(np.all(abs(values - gaps) <= AGREEMENT))

        formula = simplest({(name, ()): number for name, number in fitted}, is_confirmed)
        where = f"at {describe('projection', entry)} when the other arguments are those below"
        return f"{write(formula)} {where}" if formula else None

    def remark(self, failure: Trial) -> str:
        totals = failure.found.sum(axis=1)
        row = abs(totals - 1).argmax()
        return (
            f"Row {row} sums to {totals[row]:g}." if abs(totals[row] - 1) > failure.allowed else ""
        )


def _without(holds: Callable[[Floats, int], Floats], case: Arguments) -> Arguments:
    """With the atoms drawn together near the middle, where this holds for any of them."""
    support = case["support"]
    if not holds(_positions(case), len(support) - 1).any():
        return case
    discount, middle = min(case["discount"], 0.4871), support[[0, -1]] @ [0.5137, 0.4863]
    rewards = middle * (1 - discount * ~case["terminated"])
    return case | {"rewards": rewards, "discount": discount}
