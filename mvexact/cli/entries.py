"""A quantity taken apart into the numbers that a report shows."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from mvexact.arithmetic.systems import Scalar
from mvexact.core.evaluation import Evaluation
from mvexact.core.quantities import ALL_QUANTITIES, PER_STATE, SCALAR
from mvexact.plots.digits import entry_bound


class Entry(NamedTuple):
    label: str | None
    """The state, or the state and action; None for a scalar."""
    value: Scalar
    bound: float


def entries(result: Evaluation, name: str, states: Iterable[int] = ()) -> Iterator[Entry]:
    """A scalar, or an array's entries in these states. Unavailable actions have none."""
    mdp, whole, axes = result.mdp, getattr(result, name), ALL_QUANTITIES[name].axes

    def entry(label: str | None, value: Scalar) -> Entry:
        return Entry(label, value, entry_bound(result, name, value))

    if axes == SCALAR:
        yield entry(None, whole)
    elif name == "value_by_time":
        for state in states:
            for time, value in enumerate(whole[:, state]):
                yield entry(f"{mdp.states[state]}, t = {time}", value)
    elif axes == PER_STATE:
        yield from (entry(str(mdp.states[state]), whole[state]) for state in states)
    else:
        for state in states:
            for action in mdp.available[state].nonzero()[0].tolist():
                yield entry(f"{mdp.states[state]}, {mdp.actions[action]}", whole[state, action])
