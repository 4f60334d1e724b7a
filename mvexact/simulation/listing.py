"""Every episode that a policy can have, with its probability: means with no sampling."""

from collections.abc import Callable, Iterator
from functools import cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.systems import (
    Array,
    Floats,
    Mask,
    System,
    as_array,
    frozen,
    masked_entries,
    show,
    systems_in,
)
from mvexact.core.batches import read_evaluation
from mvexact.core.evaluation import Evaluation, evaluate
from mvexact.core.formulas import Formulas
from mvexact.core.precision import DEFAULT_TOLERANCE
from mvexact.docstrings import documented
from mvexact.errors import InvalidArgument, LimitExceeded
from mvexact.model.mdp import MDP, require_model
from mvexact.model.policies import read_policy
from mvexact.model.table import offsets_from
from mvexact.model.validation import read_count, read_horizon
from mvexact.progress import progress
from mvexact.simulation.trajectories import Trajectories
from mvexact.solvers.off_policy import MeanAndVariance
from mvexact.solvers.off_policy.behaviour import episode_ends

MAX_EPISODES = 1_000_000
MAX_STEPS = 20_000_000
"""The episodes times the length of the longest; and the numbers that `fn` returns in all."""
MAX_LENGTH = 10_000


@documented
def expectation(
    fn: Callable[[Trajectories], Any],
    mdp: MDP,
    policy: Any = None,
    *,
    horizon: int | None = None,
    episodes: int = 1,
    tolerance: float = DEFAULT_TOLERANCE,
) -> MeanAndVariance:
    """The exact mean and variance of any function of an episode, by listing all the episodes.

    `fn` is called once for each, up to a million times. Past that, the error is immediate.

    Parameters
    ----------
    fn : callable
        From `Trajectories`, as `sample` gives them but with the rewards in the model's own numbers,
        to a number or an array. It must depend on nothing else that is random.
    $mdp
    $policy
    horizon : int, optional
        Truncate each episode after this many steps. Only a model with no loops can do without.
    episodes : int
        Give `fn` this many independent episodes, one after the other.
    $tolerance

    Returns
    -------
    MeanAndVariance
        `mean` and `variance`, entry by entry. On an exact model they are fractions, unless `fn`
        returns floats.

    Examples
    --------
    >>> coin = MDP([[[1], [1]]], [[0, 1]], discount="1/2")
    >>> expectation(lambda episode: max(episode.rewards), coin, horizon=3)
    MeanAndVariance(mean=Fraction(7, 8), variance=Fraction(7, 64))
    """
    if not callable(fn):
        raise InvalidArgument(f"fn is {show(fn)}; pass the function itself, not its result.")
    require_model(mdp)
    result = evaluate(mdp, read_policy(mdp, policy), tolerance=tolerance)
    count = read_count(episodes, "episodes", most=MAX_LENGTH)
    listed = EpisodeTree(result).listing(read_horizon(horizon, most=MAX_LENGTH), count)
    answers: list[Array] = []
    with progress(len(listed.lengths) ** count, "listing") as report:
        for data in listed.datasets(count):
            answers.append(_read_answer(fn(data), answers, len(listed.lengths) ** count))
            report(len(answers))
    return _moments(result, listed, count, answers)


def _read_answer(answer: Any, earlier: list[Array], total: int) -> Array:
    """A copy, since a function may reuse its buffer."""
    array = np.array(as_array(answer, "what fn returned", drops_mask=True))
    if masked_entries(answer, "what fn returned", needed=False).any():
        raise InvalidArgument(
            "fn returned masked entries, which have no mean. Give them a number with .filled(0), "
            "or leave them out."
        )
    if not earlier and array.size * total > MAX_STEPS:
        raise LimitExceeded(
            f"fn returns {array.size:,} numbers for each of {total:,} episodes, and the limit is "
            f"{MAX_STEPS:,} in all. Return fewer, or lower the horizon."
        )
    if earlier and array.shape != earlier[0].shape:
        raise InvalidArgument(
            f"fn returned shape {earlier[0].shape} for one episode and {array.shape} for another. "
            "Episodes differ in length, so sum over the steps or pad them."
        )
    return array


def _moments(
    result: Evaluation, listed: "Listing", count: int, answers: list[Array]
) -> MeanAndVariance:
    values, shape = as_array(answers, "what fn returned"), answers[0].shape
    result, systems = read_evaluation(result, values), systems_in(values)

    def place(index: tuple[int, ...]) -> str:
        data = listed.dataset(np.unravel_index(index[0], (len(listed.lengths),) * count))
        return (
            f"for states {show(data.states.tolist())} and actions {show(data.actions.tolist())}, "
            "what fn returned"
        )

    # A float model's working numbers can hold a fraction to twice the digits of a float.
    is_long = result.system is System.FLOAT and values.dtype == object
    kept = System.EXACT if is_long else result.system
    rows = kept.convert(values, place, literal=True).reshape(len(values), -1).T

    @cache
    def moments(formulas: Formulas) -> tuple[Working, Working]:
        chances = each = listed.probabilities(formulas)
        for _ in range(count - 1):
            chances = (chances.reshape(-1, 1) * each).reshape(-1)
        numbers, lifted = formulas.numbers, formulas.numbers.lift(rows)
        mean = numbers.inner(lifted, chances)
        return mean, numbers.inner((lifted - mean.reshape(-1, 1)) ** 2, chances)

    def size(power: int) -> float:
        """The mean of |fn|, to this power."""
        formulas = result.certify.formulas
        chances = formulas.numbers.export(listed.probabilities(formulas))
        sizes = np.abs(rows.astype(float)).max(axis=0, initial=0).reshape((len(chances),) * count)
        for _ in range(count):
            sizes = sizes @ chances
        return float(sizes) * (float(sizes) if power == 2 else 1)

    def certified(name: str, power: int) -> Any:
        found = result.certify(
            name, lambda at: moments(at)[power - 1], lambda *_: size(power), non_negative=power == 2
        ).result.reshape(shape)
        if result.system is System.EXACT and System.FLOAT in systems:
            found = System.FLOAT.convert(found, name)
        return frozen(found) if shape else found.item()

    return MeanAndVariance(certified("the mean", 1), certified("the variance", 2))


class EpisodeTree:
    """The steps that a policy can take, in the order of its chain's own, and where each leads."""

    def __init__(self, result: Evaluation) -> None:
        formulas, mdp = result.certify.formulas, result.mdp
        table = mdp.table.select(np.asarray(result.policy != 0).ravel().repeat(mdp.table.counts))
        ends = table.terminated | episode_ends(formulas)[table.next_state]
        self.steps = Trajectories(
            *np.divmod(table.pairs, mdp.n_actions),
            table.reward,
            table.next_state.astype(np.int64),
            ends,
            np.zeros_like(ends),
            labels=(mdp.states, mdp.actions),
        )
        self._offsets = table.offsets[:: mdp.n_actions]
        self._starts = np.flatnonzero(mdp.initial != 0)

    def counts(self) -> Iterator[Floats]:
        """The number of episodes from each state, at the horizons 1, 2, 3, ..."""
        steps, counts = self.steps, np.ones(len(self._offsets) - 1)
        while True:
            later = np.where(steps.terminated, 1, counts[steps.next_states])
            counts = np.asarray(np.bincount(steps.states, later, len(counts)), float)
            yield counts

    def listing(self, horizon: int | None, copies: int = 1) -> "Listing":
        """It is refused before it grows past the limits, taken `copies` at a time."""
        offsets, steps = self._offsets, self.steps
        levels: list[_Level] = []
        states, finished = self._starts, 0
        origins = np.arange(len(states))
        while len(states) and len(levels) != horizon:
            widths = offsets[states + 1] - offsets[states]
            _require_few(finished + int(widths.sum()), len(levels) + 1, copies)
            firsts = offsets_from(widths)
            taken = np.arange(firsts[-1]) + (offsets[states] - firsts[:-1]).repeat(widths)
            goes_on = ~steps.terminated[taken] & (len(levels) + 1 != horizon)
            levels.append(_Level(origins.repeat(widths), taken, ~goes_on))
            origins, states = np.flatnonzero(goes_on), steps.next_states[taken[goes_on]]
            finished += len(taken) - len(states)
        return Listing(steps, self._starts, levels)


def _require_few(count: int, length: int, copies: int) -> None:
    total = count ** min(copies, 64)
    if total > MAX_EPISODES or total * length * copies > MAX_STEPS or length > MAX_LENGTH:
        what = "episodes" if copies == 1 else f"episodes, taken {copies:,} at a time"
        raise LimitExceeded(
            f"by step {length:,} there are already {count:,} {what}; the limits are "
            f"{MAX_EPISODES:,} calls of fn, {MAX_STEPS:,} steps in all and {MAX_LENGTH:,} in one. "
            "Give a lower horizon, a single start or fewer episodes, or use sample."
        )


class _Level(NamedTuple):
    """The branches at one time: the branch before, the step taken, and whether it is the last."""

    parents: Array
    steps: Array
    is_last: Mask


class Listing:
    """All the episodes, the shortest first. Row i of `paths` holds the `steps` of episode i."""

    def __init__(self, steps: Trajectories, starts: Array, levels: list[_Level]) -> None:
        self.steps, self._starts, self._levels = steps, starts, levels
        counts = [int(level.is_last.sum()) for level in levels]
        self.lengths = np.arange(1, len(levels) + 1).repeat(counts)
        self.paths = np.zeros((len(self.lengths), len(levels)), dtype=np.int64)
        branches = np.zeros(0, dtype=np.int64)
        for time, level in reversed(list(enumerate(levels))):
            branches = np.append(np.flatnonzero(level.is_last), branches)
            self.paths[len(self.paths) - len(branches) :, time] = level.steps[branches]
            branches = level.parents[branches]

    def probabilities(self, formulas: Formulas) -> Working:
        chances, finished = formulas.process.initial[self._starts], []
        for level in self._levels:
            chances = chances[level.parents] * formulas.chain.steps.probability[level.steps]
            finished.append(chances[level.is_last])
        return formulas.numbers.concatenate(finished)

    def dataset(self, members: Any) -> Trajectories:
        """Some episodes, one after the other."""
        paths = [self.paths[member, : self.lengths[member]] for member in members]
        data, last = self.steps[np.concatenate(paths)], -1
        for path in paths:
            last += len(path)
            data.truncated[last] = not data.terminated[last]
        return data

    def datasets(self, count: int) -> Iterator[Trajectories]:
        return map(self.dataset, product(range(len(self.lengths)), repeat=count))
