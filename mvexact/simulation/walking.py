"""One run's walk through a table, a step at a time. Everything that learns is built on this."""

from typing import Any, NamedTuple

import numpy as np

from mvexact.compiled import inlined
from mvexact.simulation.streams import STRIDE, substream, uniform
from mvexact.simulation.tables import NO_START, choose, draw

ENDLESS = 2**62
BETWEEN_EPISODES = -1

WALKER = np.dtype(
    [
        ("key", "u8"),
        ("stream", "u8"),
        ("row", "i8"),  # the state, the row of a recording, or BETWEEN_EPISODES
        ("time", "i8"),  # steps into this episode
        ("steps", "i8"),
        ("episodes", "i8"),  # finished ones
        ("iterations", "i8"),
        ("entry", "i8"),  # the latest transition
    ]
)


class Stop(NamedTuple):
    """A kernel pauses each run once it reaches any of these counts."""

    steps: int = ENDLESS
    episodes: int = ENDLESS
    iterations: int = ENDLESS


@inlined
def proceeds(walker: Any, stop: Any) -> Any:
    return (
        (walker.steps < stop.steps)
        & (walker.episodes < stop.episodes)
        & (walker.iterations < stop.iterations)
    )


@inlined
def next_uniform(walker: Any) -> float:
    walker.stream += STRIDE
    return uniform(walker.stream)


@inlined
def first_state(table: Any, stream: Any) -> Any:
    return table.entries[draw(table, table.start, uniform(stream))].onward


@inlined
def locate(table: Any, walker: Any) -> Any:
    """The walker's row, after beginning an episode if none is under way."""
    if walker.row == BETWEEN_EPISODES:
        walker.stream = substream(walker.key, walker.episodes)
        walker.row = first_state(table, walker.stream)
    return np.uint32(walker.row)


@inlined
def end_episode(table: Any, walker: Any) -> None:
    walker.time = 0
    walker.episodes += 1
    if table.start != NO_START:
        walker.row = BETWEEN_EPISODES


@inlined
def follow(table: Any, walker: Any, row: int, horizon: int) -> Any:
    """Draw a transition from a row and move along it. `walker.time` is 0 if that was the last."""
    index = draw(table, row, next_uniform(walker))
    entry = table.entries[index]
    walker.entry = index
    walker.row = entry.onward
    walker.steps += 1
    walker.time += 1
    if entry.last or walker.time == horizon:
        end_episode(table, walker)
    return entry


@inlined
def take_step(table: Any, walker: Any, horizon: int) -> Any:
    """The next transition under the table's policy."""
    row = locate(table, walker)
    actions = table.choices.shape[1]
    if actions:
        action = choose(table.choices, row + walker.time * table.stride, next_uniform(walker))
        row = np.uint32(row * actions + action)
    return follow(table, walker, row, horizon)
