"""Transitions as arrays: those that `sample` draws, and those that users bring."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mvexact.arithmetic.systems import Array, Mask
from mvexact.compiled import loop
from mvexact.docstrings import documenter
from mvexact.errors import InvalidArgument
from mvexact.model.frames import frame, labels_at
from mvexact.model.mdp import MDP
from mvexact.model.time_varying import TimeVaryingPolicy
from mvexact.simulation.episodes import Episodes, TimeVaryingEpisodes
from mvexact.simulation.parameters import RUN_LENGTHS
from mvexact.simulation.runner import Job, Learner, RunSpec, require_room, run_job
from mvexact.simulation.walking import Stop, proceeds, take_step

COLUMNS = "states", "actions", "rewards", "next_states", "terminated", "truncated"
_NUMBERS_IN_A_STEP = 4


@dataclass(frozen=True, eq=False)
class Trajectories:
    """Transitions in order of time: arrays of shape (steps,), or (runs, steps).

    Parameters
    ----------
    states, actions, next_states : array_like
        Positions in `mdp.states` and `mdp.actions`. A terminated step's next state may be −1.
    rewards : array_like
        What each step paid.
    terminated : array_like
        Whether nothing more is paid after the step. The following one begins a new episode.
    truncated : array_like
        Whether the record stops here, though the process would have gone on from `next_states`. The
        following step begins a new episode.
    labels : tuple, optional
        `(mdp.states, mdp.actions)`, for `to_frame`. `sample` fills them in.
    """

    states: Array
    actions: Array
    rewards: Array
    next_states: Array
    terminated: Mask
    truncated: Mask
    labels: tuple[Sequence[Hashable], Sequence[Hashable]] | None = field(default=None, kw_only=True)

    def __getitem__(self, index: Any) -> "Trajectories":
        """Every array, indexed alike."""
        arrays = (np.asarray(getattr(self, name))[index] for name in COLUMNS)
        return Trajectories(*arrays, labels=self.labels)

    def to_frame(self) -> Any:
        """The steps as a table, with states and actions by label if the `labels` are known.

        Returns
        -------
        pandas.DataFrame
            The columns state, action, reward, next_state, terminated and truncated. The index is
            the step, or the run and the step.
        """
        columns = {name.removesuffix("s"): np.asarray(getattr(self, name)) for name in COLUMNS}
        if self.labels is not None:
            states, actions = self.labels
            for name, labels in ("state", states), ("action", actions), ("next_state", states):
                columns[name] = labels_at(labels, columns[name])
        shape = np.shape(self.states)
        names = ("run", "step")[2 - len(shape) :]
        return frame(columns, **dict(zip(names, map(range, shape), strict=True)))

    def __repr__(self) -> str:
        ends = np.count_nonzero(np.logical_or(self.terminated, self.truncated))
        return f"<Trajectories of shape {np.shape(self.states)}: {ends:,} episodes>"


@documenter(**RUN_LENGTHS)
def sample(
    mdp: MDP,
    policy: Any = None,
    *,
    steps: int | None = None,
    episodes: int | None = None,
    horizon: int | None = None,
    runs: int | None = None,
    seed: int = 0,
) -> Trajectories:
    """Follow a policy for a number of steps or of episodes, starting again whenever one is over.

    An estimator with the same seed and horizon learns from these very transitions.

    Parameters
    ----------
    $mdp
    $policy
        A `TimeVaryingPolicy` counts time from the start of each episode. Its length is the default
        horizon, and the longest.
    $steps
    $episodes
    $horizon
    runs : int, optional
        With `steps`: give each array a row for each of this many runs.
    $seed

    Returns
    -------
    Trajectories
        The last step of each run is marked as truncated, unless it terminates.

    Examples
    --------
    >>> swap = MDP([[[0, 1]], [[1, 0]]], [1, 0], discount=0.5, start=0)
    >>> data = sample(swap, episodes=2, horizon=3)
    >>> data.states.tolist(), data.truncated.astype(int).tolist()
    ([0, 1, 0, 0, 1, 0], [0, 0, 1, 0, 0, 1])
    """
    kind = TimeVaryingEpisodes if isinstance(policy, TimeVaryingPolicy) else Episodes
    source = kind(mdp, policy, horizon)
    if runs is not None and episodes is not None:
        raise InvalidArgument(
            "runs of whole episodes differ in length, so they make no array. Give steps= with "
            "runs=, or leave runs out."
        )
    data = record(source, source.run_spec(steps, episodes, 1 if runs is None else runs, seed))
    return data[0] if runs is None else data


def record(source: Episodes, spec: RunSpec) -> Trajectories:
    """(runs, steps) transitions. A spec in episodes must have one run."""
    require_room(len(spec.runs) * spec.total * _NUMBERS_IN_A_STEP, "the trajectories")
    table = source.table
    blocks: dict[int, list[tuple[Array, Mask]]] = {}

    def begin(walkers: Array, part: slice) -> Learner:
        kept = blocks[part.start] = []

        def advance(stop: Stop) -> None:
            before = int(walkers["steps"][0])
            require_room(before * _NUMBERS_IN_A_STEP, "the trajectories")
            shape = len(walkers), stop.steps - before
            drawn, lasts = np.empty(shape, np.uint32), np.empty(shape, bool)
            _record(table, walkers, stop, source.horizon, drawn, lasts)
            filled = int(walkers["steps"][0]) - before
            kept.append((drawn[:, :filled], lasts[:, :filled]))

        return Learner(advance, lambda: np.zeros((len(walkers), 0)))

    run_job(Job(begin, width=0, memory=1, step_cost=4), spec)
    drawn, lasts = (
        np.block([[block[which] for block in kept] for kept in blocks.values()]) for which in (0, 1)
    )
    lasts[:, -1] = True
    states, actions, next_states = (
        table.entries[name][drawn].astype(np.int64) for name in ("state", "action", "next_state")
    )
    rewards, ended = table.entries["reward"][drawn], table.entries["ended"][drawn]
    labels = source.mdp.states, source.mdp.actions
    return Trajectories(states, actions, rewards, next_states, ended, lasts & ~ended, labels=labels)


@loop
def _record(table: Any, walkers: Any, stop: Any, horizon: int, drawn: Any, lasts: Any) -> None:
    for run in range(len(walkers)):
        walker, position = walkers[run], 0
        while proceeds(walker, stop):
            take_step(table, walker, horizon)
            drawn[run, position] = walker.entry
            lasts[run, position] = walker.time == 0
            position += 1
