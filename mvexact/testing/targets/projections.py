"""`check_categorical_projection`: the target distribution of categorical DQN."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from mvexact.arithmetic.systems import Floats, System, describe, first_index, show
from mvexact.errors import InvalidArgument, Undefined
from mvexact.model.validation import read_count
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
    # On these, range / spacing rounds to more than N − 1, in float32 or in float64.
    (0, 500, 16),
    (-15, 15, 14),
    (-100, 100, 100),
)
_MOST_ATOMS = 1001
_ON_GRID = 1e-9


@documented_check
def check_categorical_projection(
    fn: Callable[..., object],
    *,
    support: ArrayLike | None = None,
    discount: float | None = None,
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
    support : array, optional
        The only atoms to try, such as `np.linspace(-10, 10, 51)`. They are still passed to `fn`.
        Fewer causes can be named then, as rounding may decide whether an atom lands on the grid.
    $transitions
    $tolerance
    $arrays

    $raises
    """
    __tracebackhide__ = True
    subject = _Projection(fn, "projection", discount, termination, tolerance)
    subject.supports = _SUPPORTS if support is None else [_read_support(support)]
    check_cases(subject, subject.cases(examples, seed))


def _read_support(support: ArrayLike) -> tuple[float, float, int]:
    atoms = System.FLOAT.convert(support, "support")
    if atoms.ndim == 1 and len(atoms) > 1:
        low, high, count = atoms[0], atoms[-1], len(atoms)
        if abs(atoms - np.linspace(low, high, count)).max() < 1e-3 * (high - low) / count:
            return low, high, read_count(count, "the number of atoms", most=_MOST_ATOMS)
    raise InvalidArgument(
        f"support is {show(support)}; give two or more evenly spaced atoms from the lowest up, "
        "such as np.linspace(-10, 10, 51)."
    )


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
    last = len(case["support"]) - 1
    positions, result = position(_positions(case), last), np.zeros(case["probabilities"].shape)
    for atoms in (np.floor(positions).astype(int) + side for side in (0, 1)):
        distances = abs(positions - atoms)
        masses = case["probabilities"] * kept(positions) * share(distances)
        reached = (distances < 1) & (atoms >= 0) & (atoms <= last)
        np.add.at(result, (reached.nonzero()[0], atoms[reached]), masses[reached])
    return result


# The lower and upper neighbours of a position, as code chooses them. They differ only on the grid.
_NEIGHBOURS: dict[str, Callable[[Floats], tuple[Floats, Floats]]] = {
    "below": lambda at: (np.ceil(at).clip(1) - 1, np.ceil(at).clip(1)),
    "equal": lambda at: (np.floor(at), np.ceil(at)),
    "above": lambda at: (np.floor(at), np.floor(at) + 1),
}


def _scattered(
    case: Arguments,
    neighbours: str = "below",
    overwrites: Sequence[int] = (),
    swapped: bool = False,
) -> Floats:
    """By indices. On a side that it `overwrites`, as `result[rows, lower] += ...` does."""
    result, last = np.zeros(case["probabilities"].shape), len(case["support"]) - 1
    positions, rows = _positions(case).clip(0, last), np.arange(len(result))[:, None]
    sides = [each.astype(int).clip(0, last) for each in _NEIGHBOURS[neighbours](positions)]
    shares = sides[0] + 1 - positions, positions - sides[0]
    for side, share in enumerate(shares[::-1] if swapped else shares):
        if side in overwrites:
            result[rows, sides[side]] += case["probabilities"] * share
        else:
            np.add.at(result, (rows, sides[side]), case["probabilities"] * share)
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
    "masses that go to the same atom overwrite each other, as in result[rows, atoms] += masses; "
    "add them up with np.add.at or scatter_add": [
        partial(_scattered, neighbours=neighbours, overwrites=sides)
        for neighbours, sides in product(_NEIGHBOURS, [(0, 1), (0,), (1,)])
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
    supports: Sequence[tuple[float, float, int]]

    def draw(self, random: Generator, index: int, width: int) -> Arguments:
        low, high, count = self.supports[index % len(self.supports)]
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
        # A spacing has the rounding of the largest atom, and a position that of N spacings.
        support = case["support"]
        rounding = len(support) * abs(support).max() / (support[1] - support[0])
        return _project(case), max(1.0, rounding / 1000)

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
            # Taking the condition out changes the discount.
            if not self.fixed and holds(_positions(case), len(case["support"]) - 1).any():
                yield Condition(topic, f"when an atom {text}", partial(_without, holds), True)

    def smaller(self, case: Arguments) -> Iterator[Arguments]:
        yield from super().smaller(case)
        for count in (2, 3, 5) if len(self.supports) > 1 else ():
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
