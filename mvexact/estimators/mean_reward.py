"""Monte-Carlo J: Ĵ = (1 − γ) · the mean of Σ_{t<T} γᵗ R_t (Eldowa 2021, Algorithm 3.1)."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from mvexact.arithmetic.systems import Array, Floats
from mvexact.compiled import loop
from mvexact.estimators.importance import Weighting, weigh_returns
from mvexact.estimators.parameters import documented
from mvexact.estimators.results import Estimate
from mvexact.estimators.rewards import require_mean_reward
from mvexact.estimators.targets import exact_attribute
from mvexact.model.mdp import MDP
from mvexact.model.validation import read_count
from mvexact.simulation.episodes import episodes_of
from mvexact.simulation.runner import Job, Learner, read_length, run_job, scratch
from mvexact.simulation.streams import STRIDE, substream, uniform
from mvexact.simulation.tables import choose, draw
from mvexact.simulation.trajectories import Trajectories
from mvexact.simulation.walking import Stop, first_state, proceeds

MAX_HORIZON = 2**24
_LANES = 16


@documented
def monte_carlo_mean_reward(
    mdp: MDP,
    policy: Any = None,
    *,
    behaviour: Any = None,
    episodes: int | None = None,
    horizon: int | None = None,
    trajectories: Trajectories | None = None,
    runs: int = 1,
    seed: int = 0,
    path: Any = False,
) -> Estimate:
    """Estimate J from independent episodes of at most `horizon` steps. The target is J.

    Truncation biases it by up to γ^horizon · Rmax. In `trajectories`, `horizon` is by default the
    one length at which episodes were truncated; pass a time limit that a short log may not show.
    A run's unfinished last episode is left out, unless it is the only one.

    Parameters
    ----------
    $mdp
    $policy
    $behaviour
        Each reward gets the product of the ratios so far, whose variance grows with the horizon.
    $episodes
    $horizon
    $trajectories
    $runs
    $seed
    $path

    Returns
    -------
    Estimate
        (runs,) estimates of J.

    Examples
    --------
    >>> coin = MDP([[[1], [1]]], [[0, 1]], discount=0.5)
    >>> found = monte_carlo_mean_reward(coin, episodes=1000, horizon=40, runs=10)
    >>> found.estimates.shape, float(found.target), round(float(found.mean), 1)
    ((10,), 0.5, 0.5)
    """
    source = episodes_of(mdp, policy, behaviour, horizon)
    require_mean_reward(source.mdp)
    discount = float(source.mdp.discount)
    target = partial(exact_attribute, source, 0, "mean_reward")
    if trajectories is not None or behaviour is not None:
        weighting = Weighting(1 - discount)
        readings, _ = weigh_returns(source, weighting, episodes, trajectories, runs, seed, path)
        return Estimate(*readings, target)
    spec = source.run_spec(None, read_length(episodes, "episodes"), runs, seed, path)
    length = source.horizon if horizon is None else read_episode_length(horizon, "horizon")
    table = source.table

    def begin(walkers: Array, part: slice) -> Learner:
        totals = scratch(len(walkers), 1)
        advance = partial(_accumulate, table, walkers, discount, length, new_lanes(), totals)
        return Learner(
            advance, lambda: (1 - discount) * totals / walkers["episodes"].clip(1)[:, None]
        )

    job = Job(begin, width=1, memory=1)
    return Estimate(*run_job(job, spec).columns(slice(1), ()), target)


def read_episode_length(value: Any, name: str) -> int:
    """The horizon of episodes that are drawn or kept whole."""
    return read_count(value, name, most=MAX_HORIZON)


class Lanes(NamedTuple):
    """Episodes that are drawn in lockstep, so that the processor can overlap their steps."""

    streams: Array
    states: Array
    alive: Array
    numbers: Floats
    returns: Floats


def new_lanes() -> Lanes:
    return Lanes(*(scratch(_LANES, dtype=kind) for kind in ("u8", "u4", "u4", "f8", "f8")))


@loop
def add_returns(
    total: float,
    table: Any,
    key: Any,
    first: int,
    last: int,
    discount: float,
    horizon: int,
    lanes: Any,
) -> tuple[float, int]:
    """`total` plus the returns of a run's episodes from `first` up to `last`; and their steps."""
    streams, states, alive, numbers, returns = lanes
    actions, steps = table.choices.shape[1], 0
    for start in range(first, last, len(streams)):
        count = min(len(streams), last - start)
        for lane in range(count):
            streams[lane] = substream(key, start + lane)
            states[lane] = first_state(table, streams[lane])
            alive[lane], returns[lane] = 1, 0.0
        weight, living, time = 1.0, count, 0
        while living and time < horizon:
            if actions:
                for lane in range(count):
                    streams[lane] += STRIDE
                    action = choose(table.choices, states[lane], uniform(streams[lane]))
                    states[lane] = states[lane] * actions + action
            for lane in range(count):
                streams[lane] += STRIDE
                numbers[lane] = uniform(streams[lane])
            steps += living
            living = 0
            for lane in range(count):
                entry = table.entries[draw(table, states[lane], numbers[lane])]
                returns[lane] += weight * alive[lane] * entry.reward
                alive[lane] &= np.uint32(not entry.last)
                living += alive[lane]
                states[lane] = entry.onward
            weight *= discount
            time += 1
        for lane in range(count):
            total += returns[lane]
    return total, steps


@loop
def _accumulate(
    table: Any, walkers: Any, discount: float, horizon: int, lanes: Any, totals: Any, stop: Stop
) -> None:
    for run in range(len(walkers)):
        walker = walkers[run]
        while proceeds(walker, stop):
            last = min(walker.episodes + _LANES, stop.episodes)
            totals[run, 0], steps = add_returns(
                totals[run, 0], table, walker.key, walker.episodes, last, discount, horizon, lanes
            )
            walker.steps += steps
            walker.episodes = last
