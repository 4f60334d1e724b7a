"""What the graph of some actions decides: who reaches whom, and the closed classes."""

from typing import Any, NamedTuple

import numpy as np

from mvexact.arithmetic.systems import Array, Mask, Scalar
from mvexact.core.process import Process
from mvexact.errors import NotUnique
from mvexact.lazy import lazy
from mvexact.model.validation import list_labels

_LONG_ROW = 64


class Payment(NamedTuple):
    state: int
    reward: Scalar


class Structure:
    """The graph of the steps that have a probability above 0, however small."""

    def __init__(self, process: Process, actions: Mask) -> None:
        """`actions` is (size, A): those that may be taken."""
        self._process = process
        self._steps = process.table.select(actions.ravel().repeat(process.table.counts))

    @lazy
    def graph(self) -> Any:
        """A SciPy adjacency matrix."""
        from scipy.sparse import csr_array

        steps, size = self._steps, self._process.size
        starts = steps.offsets[:: steps.shape[1]].astype(np.int32)
        edges = np.ones(len(steps.next_state), dtype=bool)
        graph = csr_array((edges, steps.next_state.copy(), starts), shape=(size, size))
        if len(edges) > _LONG_ROW * size:  # a change of layout sorts in linear time
            graph = graph.tocsc()
        graph.sum_duplicates()
        graph = graph.tocsr()
        graph.data = np.ones(len(graph.data))  # SciPy's searches would convert any other type
        return graph

    @lazy
    def components(self) -> Array:
        """The number of each state's strongly connected component."""
        from scipy.sparse.csgraph import connected_components

        return np.asarray(connected_components(self.graph, connection="strong")[1])

    @lazy
    def classes(self) -> Array:
        """The number of each state's closed class, from 0; −1 for a transient state."""
        graph, components = self.graph, self.components
        is_closed = np.ones(components.max() + 1, dtype=bool)
        if len(is_closed) > 1:
            sources = components.repeat(np.diff(graph.indptr))
            is_closed[sources[sources != components[graph.indices]]] = False
        return np.asarray(np.where(is_closed, np.cumsum(is_closed) - 1, -1)[components])

    @lazy
    def closed(self) -> Mask:
        """The states of the closed classes."""
        return self.classes >= 0

    @lazy
    def class_count(self) -> int:
        return int(self.classes.max()) + 1

    @lazy
    def reachable(self) -> Mask:
        """The states that a run from the initial distribution can visit."""
        return np.isfinite(self.steps_from(self._process.initial_weights != 0))

    def leading_to(self, targets: Mask) -> Mask:
        """The targets, and the states from which a run can reach one."""
        return np.isfinite(self.steps_to(targets))

    def reached_from(self, sources: Mask) -> Mask:
        """The sources, and the states that a run from one can reach."""
        return np.isfinite(self.steps_from(sources))

    def steps_to(self, targets: Mask) -> Array:
        """The fewest steps in which each state can reach a target; infinite if it cannot."""
        return _distances(self.graph.T.tocsr(), targets)

    def steps_from(self, sources: Mask) -> Array:
        """The fewest steps in which some source can reach each state; infinite if none can."""
        return _distances(self.graph, sources)

    @lazy
    def _recurring_payments(self) -> tuple[Array, Array]:
        steps = self._steps
        states = steps.pairs // steps.shape[1]
        recurring = self.closed[states] & (steps.reward != 0)
        return states[recurring], steps.reward[recurring]

    def endless_payment(self, among: Mask | None = None) -> Payment | None:
        """A reward other than 0 that a closed class keeps paying, if there is one."""
        states, rewards = self._recurring_payments
        if among is not None:
            states, rewards = states[among[states]], rewards[among[states]]
        return Payment(int(states[0]), rewards[0]) if len(states) else None

    def only_class(self) -> Mask:
        """The states of the one closed class. A hidden state that nothing enters is no class."""
        classes = self.classes
        class_numbers = np.arange(self.class_count)
        if (
            self._process.has_hidden_state
            and np.sum(self._steps.next_state == len(classes) - 1) == 1
        ):
            class_numbers = class_numbers[class_numbers != classes[-1]]
        if len(class_numbers) > 1:
            first, second = map(self.name_class, class_numbers[:2])
            raise NotUnique(
                f"{first} and {second} are both closed classes, so there are many stationary "
                "distributions. Read long_run_distribution, which follows the model's start= or "
                "initial=."
            )
        return np.asarray(classes == class_numbers[0])

    def name_class(self, number: int) -> str:
        """A closed class, for a message."""
        mdp = self._process.mdp
        members = self.classes[: mdp.n_states] == number
        return f"states {list_labels(mdp.states, members)}" if members.any() else "termination"


def _distances(graph: Any, sources: Mask) -> Array:
    from scipy.sparse.csgraph import dijkstra

    if sources.all() or not sources.any():
        return np.where(sources, 0, np.inf)
    indices = np.flatnonzero(sources)
    return np.asarray(dijkstra(graph, indices=indices, unweighted=True, min_only=True))
