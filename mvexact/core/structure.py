"""What the graph of a policy's chain decides: closed classes, and whether episodes end."""

from typing import Any

import numpy as np

from mvexact.arithmetic.systems import Array, Mask, show
from mvexact.core.process import Process
from mvexact.errors import NotUnique, Undefined
from mvexact.lazy import lazy
from mvexact.model.validation import list_labels


class Structure:
    """The graph of the steps that have a probability above 0, however small."""

    def __init__(self, process: Process, support: Mask) -> None:
        """`support` is (size, A): the actions that the policy may take."""
        self._process = process
        self._steps = process.table.select(support.ravel().repeat(process.table.counts))

    @lazy
    def graph(self) -> Any:
        """A SciPy adjacency matrix."""
        from scipy.sparse import csr_array

        steps, size = self._steps, self._process.size
        starts = steps.offsets[:: steps.shape[1]].astype(np.int32)
        edges = np.ones(len(steps.next_state), dtype=bool)
        graph = csr_array((edges, steps.next_state.copy(), starts), shape=(size, size))
        graph.sum_duplicates()
        return graph

    @lazy
    def classes(self) -> Array:
        """The number of each state's closed class, from 0; −1 for a transient state."""
        from scipy.sparse.csgraph import connected_components

        graph = self.graph
        count, components = connected_components(graph, connection="strong")
        closed = np.ones(count, dtype=bool)
        if count > 1:
            sources = components.repeat(np.diff(graph.indptr))
            closed[sources[sources != components[graph.indices]]] = False
        return np.asarray(np.where(closed, np.cumsum(closed) - 1, -1)[components])

    @lazy
    def class_count(self) -> int:
        return int(self.classes.max()) + 1

    @lazy
    def reachable(self) -> Mask:
        """The states that a run from the initial distribution can visit."""
        from scipy.sparse.csgraph import dijkstra

        process = self._process
        starts = np.flatnonzero(process.mdp.initial_weights != 0)
        distances = dijkstra(self.graph, indices=starts, unweighted=True, min_only=True)
        return np.asarray(np.isfinite(distances))

    @lazy
    def _endless_payments(self) -> Array:
        """The steps inside closed classes whose reward is not 0."""
        steps = self._steps
        recurring = self.classes[steps.pairs // steps.shape[1]] >= 0
        return np.flatnonzero(recurring & (steps.reward != 0))

    @property
    def surely_ends(self) -> bool:
        """Whether every run terminates, or settles in a closed class that pays 0."""
        return not len(self._endless_payments)

    @lazy
    def ended(self) -> Mask:
        """At discount 1, the states of closed classes. Raises unless all of those pay 0."""
        if not self.surely_ends:
            steps, step = self._steps, self._endless_payments[0]
            state = self._process.mdp.states[steps.pairs[step] // steps.shape[1]]
            raise Undefined(
                f"at discount 1 the return has no limit: from state "
                f"{show(state)} the policy never ends, and keeps "
                f"getting a reward of {show(steps.reward[step])}. Use a discount below 1, or a "
                "policy that surely terminates or settles where all rewards are 0."
            )
        return self.classes >= 0

    def only_class(self) -> Mask:
        """The states of the one closed class. A hidden state that nothing enters is no class."""
        classes = self.classes
        numbers = np.arange(self.class_count)
        if (
            self._process.has_hidden_state
            and np.sum(self._steps.next_state == len(classes) - 1) == 1
        ):
            numbers = numbers[numbers != classes[-1]]
        if len(numbers) > 1:
            raise NotUnique(
                f"{self.name_class(numbers[0])} and {self.name_class(numbers[1])} are both closed "
                "classes, so there are many stationary distributions. Read long_run_distribution, "
                "which follows the model's start= or initial=."
            )
        return np.asarray(classes == numbers[0])

    def name_class(self, number: int) -> str:
        """A closed class, for a message."""
        mdp = self._process.mdp
        members = self.classes[: mdp.n_states] == number
        return f"states {list_labels(mdp.states, members)}" if members.any() else "termination"
