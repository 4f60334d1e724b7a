"""Importance sampling: a target policy's return, from the episodes of a behaviour policy."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from mvexact.arithmetic.systems import Array, Floats, System
from mvexact.compiled import loop
from mvexact.core.evaluation import evaluate
from mvexact.errors import InvalidArgument
from mvexact.estimators.parameters import documented
from mvexact.estimators.results import Estimate
from mvexact.model.mdp import MDP
from mvexact.model.table import offsets_from
from mvexact.simulation.episodes import Episodes, OffPolicyEpisodes
from mvexact.simulation.recordings import read_whole_episodes, replay_table
from mvexact.simulation.runner import (
    Job,
    Learner,
    Readings,
    read_length,
    read_run_spec,
    run_job,
    scratch,
)
from mvexact.simulation.tables import ratio_of
from mvexact.simulation.trajectories import Trajectories
from mvexact.simulation.walking import Stop, proceeds, take_step
from mvexact.solvers.off_policy import read_control_values

# Of one run: the sum of the finished episodes' estimates, and the episode that is under way.
_PROGRESS = np.dtype([(name, "f8") for name in ("total", "partial", "product", "fade")])


@documented
def importance_sampling(
    mdp: MDP,
    target: Any,
    behaviour: Any,
    estimator: str = "per_decision",
    *,
    action_values: Any = None,
    episodes: int | None = None,
    horizon: int | None = None,
    trajectories: Trajectories | None = None,
    runs: int = 1,
    seed: int = 0,
    path: Any = False,
) -> Estimate:
    """Estimate the target's expected return within the horizon, from the behaviour's episodes.

    `off_policy(...).moments` has the exact variance. In `trajectories`, `horizon` is by default the
    one length at which episodes were truncated; pass a time limit that a short log may not show.
    A run's unfinished last episode is left out, unless it is the only one.

    Parameters
    ----------
    $mdp
    $two_policies
    $importance_sampler
    $control_values
    $episodes
    $horizon
    $trajectories
    $runs
    $seed
    $path

    Returns
    -------
    Estimate
        (runs,) means of the episodes' estimates.

    Examples
    --------
    >>> bandit = MDP([[[1], [1]]], [[0, 1]], discount=0.5)
    >>> found = importance_sampling(bandit, [1], None, episodes=10_000, horizon=2)
    >>> float(found.target), round(float(found.mean), 1)
    (1.5, 1.5)
    """
    source = OffPolicyEpisodes(mdp, target, behaviour, horizon)
    control = read_control_values(source.mdp, estimator, action_values, System.FLOAT)
    control = control * ~source.ended[:, None]
    policy = source.target.policy
    means = (policy * control).sum(axis=1) / policy.sum(axis=1)
    weighting = Weighting(1.0, estimator == "ordinary", control, means)
    readings, length = weigh_returns(source, weighting, episodes, trajectories, runs, seed, path)
    # Per decision, the discount fades what a run of the target that never ends would have added.
    if length is None and (estimator == "ordinary" or (control.any() and source.mdp.discount == 1)):
        _require_an_end(source, estimator)
    return Estimate(*readings, partial(_expected_return, source.mdp, policy, length))


def _require_an_end(source: Episodes, estimator: str) -> None:
    structure, states = source.target.certify.formulas.chain.structure, source.mdp.n_states
    endless = (structure.reachable & structure.closed)[:states] & ~source.ended
    if endless.any():
        raise InvalidArgument(
            f"the target may stay in {structure.name_class(structure.classes[endless.argmax()])} "
            f'for ever, which no finished episode shows, so the "{estimator}" estimate would be '
            'biased. Pass horizon=, or choose "per_decision".'
        )


def _expected_return(mdp: MDP, policy: Floats, horizon: int | None) -> Any:
    return evaluate(mdp, policy, horizon=horizon).expected_return


class Weighting(NamedTuple):
    """How an episode becomes an estimate; by default per decision."""

    scale: float
    is_ordinary: bool = False
    action_values: Floats = np.zeros((0, 0))
    values: Floats = np.zeros(0)


def weigh_returns(
    source: Episodes,
    weighting: Weighting,
    episodes: Any,
    trajectories: Any,
    runs: Any,
    seed: Any,
    path: Any,
) -> tuple[Readings, int | None]:
    """Each run's mean estimate, and the horizon of the episodes behind it."""
    if trajectories is None:
        spec = source.run_spec(None, read_length(episodes, "episodes"), runs, seed, path)
        job = _job(source, source.table, weighting)
        return run_job(job, spec).columns(slice(1), ()), source.truncation
    if episodes is not None or runs != 1 or path is not False:
        raise InvalidArgument("trajectories fix the data; leave out episodes, runs and path.")
    data, lengths, horizon = read_whole_episodes(source, trajectories)
    job = _job(source, replay_table(source, data), weighting)
    firsts, longest = offsets_from(lengths), lengths.max()

    def begin(walkers: Array, part: slice) -> Learner:
        # A shorter run counts from above 0, so that all reach their ends at the same count.
        walkers["row"], walkers["steps"] = firsts[part], longest - lengths[part]
        return job.begin(walkers, part)

    found = run_job(job._replace(begin=begin), read_run_spec("steps", longest, len(lengths), 0))
    return Readings(found.final[:, 0], lengths, None, None), horizon


def _job(source: Episodes, table: Any, weighting: Weighting) -> Job:
    discount = float(source.mdp.discount)

    def begin(walkers: Array, part: slice) -> Learner:
        sums = scratch(len(walkers), dtype=_PROGRESS)
        advance = partial(_accumulate, table, walkers, discount, source.horizon, weighting, sums)
        return Learner(
            advance,
            lambda: (weighting.scale * sums["total"] / walkers["episodes"].clip(1))[:, None],
        )

    return Job(begin, width=1, memory=4)


@loop
def _accumulate(
    table: Any, walkers: Any, discount: float, horizon: int, weighting: Any, sums: Any, stop: Stop
) -> None:
    for run in range(len(walkers)):
        walker, own = walkers[run], sums[run]
        while proceeds(walker, stop):
            if walker.time == 0:
                own.partial, own.product, own.fade = 0.0, 1.0, 1.0
            entry = take_step(table, walker, horizon)
            earlier, paid = own.product, entry.reward
            own.product *= ratio_of(table, entry)
            if not weighting.is_ordinary:
                paid *= own.product
                if len(weighting.values):
                    guess = weighting.action_values[entry.state, entry.action]
                    paid += earlier * weighting.values[entry.state] - own.product * guess
            own.partial += own.fade * paid
            own.fade *= discount
            if walker.time == 0:
                own.total += own.partial * (own.product if weighting.is_ordinary else 1.0)
