"""Transitions as arrays: those that `sample` draws, and those that users bring."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from mvexact.arithmetic.systems import Array, Mask, System, as_array, describe, first_index, show
from mvexact.compiled import loop
from mvexact.errors import InvalidArgument
from mvexact.model.mdp import MDP
from mvexact.simulation.episodes import Episodes
from mvexact.simulation.slices import Job, Learner, Plan, drive, require_room
from mvexact.simulation.tables import ENTRY, Table, recorded_table
from mvexact.simulation.walking import Stop, proceeds, take_step

_NUMBERS_IN_A_STEP = 4


@dataclass(frozen=True, eq=False)
class Trajectories:
    """Transitions in order of time: arrays of shape (steps,), or (runs, steps).

    States and actions are positions. After a step that is `terminated` nothing more is paid. After
    one that is `truncated` the process would have gone on from `next_states`, but the record does
    not. In both cases the following step begins a new episode.
    """

    states: Array
    actions: Array
    rewards: Array
    next_states: Array
    terminated: Mask
    truncated: Mask

    def __getitem__(self, index: Any) -> "Trajectories":
        """Every array, indexed alike."""
        return Trajectories(*(np.asarray(getattr(self, f.name))[index] for f in fields(self)))

    def __repr__(self) -> str:
        ends = np.count_nonzero(np.logical_or(self.terminated, self.truncated))
        return f"<Trajectories of shape {np.shape(self.states)}: {ends:,} episodes>"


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

    Episodes are truncated after `horizon` steps, and so is the one that the last step cuts short.
    With `runs`, which needs `steps`, each array has a row for each run. An estimator with the same
    seed and horizon learns from these very transitions.

    >>> swap = MDP([[[0, 1]], [[1, 0]]], [1, 0], discount=0.5, start=0)
    >>> data = sample(swap, episodes=2, horizon=3)
    >>> data.states.tolist(), data.truncated.astype(int).tolist()
    ([0, 1, 0, 0, 1, 0], [0, 0, 1, 0, 0, 1])
    """
    source = Episodes(mdp, policy, horizon)
    if runs is not None and episodes is not None:
        raise InvalidArgument(
            "runs of whole episodes differ in length, so they make no array. Give steps= with "
            "runs=, or leave runs out."
        )
    data = record(source, source.plan(steps, episodes, 1 if runs is None else runs, seed))
    return data[0] if runs is None else data


def record(source: Episodes, plan: Plan) -> Trajectories:
    """(runs, steps) transitions. A plan in episodes must have one run."""
    require_room(len(plan.runs) * plan.total * _NUMBERS_IN_A_STEP, "the trajectories")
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

    drive(Job(begin, width=0, memory=1, step_cost=4), plan)
    drawn, lasts = (
        np.block([[block[which] for block in kept] for kept in blocks.values()]) for which in (0, 1)
    )
    lasts[:, -1] = True
    states, actions, next_states = (
        table.entries[name][drawn].astype(np.int64) for name in ("state", "action", "next_state")
    )
    rewards, ended = table.entries["reward"][drawn], table.entries["ended"][drawn]
    return Trajectories(states, actions, rewards, next_states, ended, lasts & ~ended)


@loop
def _record(table: Any, walkers: Any, stop: Any, horizon: int, drawn: Any, lasts: Any) -> None:
    for run in range(len(walkers)):
        walker, position = walkers[run], 0
        while proceeds(walker, stop):
            take_step(table, walker, horizon)
            drawn[run, position] = walker.entry
            lasts[run, position] = walker.time == 0
            position += 1


def read_trajectories(mdp: MDP, given: Any) -> Trajectories:
    """A checked copy of shape (runs, steps), in which each run's last step ends an episode."""
    if not isinstance(given, Trajectories):
        raise InvalidArgument(
            f"trajectories is {show(given)}; give Trajectories(states, actions, rewards, "
            "next_states, terminated, truncated), or what sample returns."
        )
    shape = as_array(given.states, "states").shape
    if len(shape) not in (1, 2) or 0 in shape:
        raise InvalidArgument(f"states has shape {shape}; it must be (steps,) or (runs, steps).")
    counts = dict.fromkeys(["states", "next_states"], mdp.n_states)
    counts |= {"actions": mdp.n_actions, "terminated": 2, "truncated": 2}
    columns = {}
    for name in (field.name for field in fields(given)):
        column = System.FLOAT.convert(getattr(given, name), name)
        if column.shape != shape:
            raise InvalidArgument(f"{name} has shape {column.shape}, but states has {shape}.")
        if name in counts:
            _require_positions(column, name, counts[name])
            column = column.astype(bool if name in ("terminated", "truncated") else np.int64)
        columns[name] = column
    data = Trajectories(**columns)
    _require_unbroken(data)
    data.truncated[..., -1] = True
    data = replace(data, truncated=data.truncated & ~data.terminated)
    return data[None] if len(shape) == 1 else data


def _require_positions(column: Array, name: str, count: int) -> None:
    wrong = (column < 0) | (column >= count) | (column != np.floor(column))
    if wrong.any():
        index = first_index(wrong)
        raise InvalidArgument(
            f"{describe(name, index)} is {column[index]:g}; it must be a whole number from 0 to "
            f"{count - 1}. States and actions are positions, not labels."
        )


def _require_unbroken(data: Trajectories) -> None:
    goes_on = ~(data.terminated | data.truncated)[..., :-1]
    jumps = goes_on & (data.next_states[..., :-1] != data.states[..., 1:])
    if jumps.any():
        index = first_index(jumps)
        raise InvalidArgument(
            f"{describe('next_states', index)} is {data.next_states[index]}, but the following "
            f"step is from state {data.states[..., 1:][index]}. Mark the last step of each "
            "episode, or each of a set of unrelated steps, as terminated or truncated."
        )


def replay_table(data: Trajectories, ended: Mask) -> Table:
    """Checked trajectories as a table; run r begins at row r·steps."""
    entries = np.zeros(data.states.size, ENTRY)
    entries["state"], entries["next_state"] = data.states.ravel(), data.next_states.ravel()
    entries["action"], entries["reward"] = data.actions.ravel(), data.rewards.ravel()
    entries["ended"] = (data.terminated | ended[data.next_states]).ravel()
    entries["last"] = entries["ended"] | data.truncated.ravel()
    return recorded_table(entries)
