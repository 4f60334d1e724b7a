"""Questions about the chain that a policy induces, in which no reward or discount has a part.

The graph settles every yes-or-no question, so a chance of 0 or 1 and an infinite time are exact.
"""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from itertools import compress, pairwise
from typing import Any

import numpy as np

from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.systems import Array, Mask, Scalar, System, frozen, show
from mvexact.core.certification import Certified
from mvexact.core.evaluation import Evaluation
from mvexact.core.formulas import Formulas
from mvexact.core.structure import Structure
from mvexact.docstrings import documented
from mvexact.errors import Inaccurate, InvalidArgument, Undefined
from mvexact.model.mdp import MDP
from mvexact.model.table import mask_of, offsets_from
from mvexact.model.validation import position_of, read_choice, read_flag
from mvexact.solvers.arguments import is_time_varying, read_single
from mvexact.solvers.passages import Passage, TimedPassage, can_draw

HITTING_QUANTITIES = "probability", "mean_time", "probability_from_start", "mean_time_from_start"
_RAREST = 1e-250
"""Down to this, the chance from the start gets digits of its own, if that is affordable."""


@dataclass(frozen=True)
class ChainStructure:
    """A chain's classes, by label. States keep the model's order, and classes that of their first.

    Termination is no state and no class. A state from which the episode can end is transient.
    """

    recurrent_classes: tuple[tuple[Hashable, ...], ...]
    """The sets of states that all reach each other, and that no step leaves."""
    periods: tuple[int, ...]
    """For each class, the greatest common divisor of its cycles' lengths; 1 is aperiodic."""
    transient_states: tuple[Hashable, ...]
    """The states in no such class, which every run leaves for good."""
    can_terminate: bool
    """Whether the policy can end the episode from some state."""


@documented
def chain_structure(result: Evaluation) -> ChainStructure:
    """The recurrent classes of a policy's chain, their periods, and the transient states.

    A step counts if its probability is above 0, however small, or is symbolic.

    Parameters
    ----------
    $result

    Returns
    -------
    ChainStructure
        `recurrent_classes`, `periods`, `transient_states` and `can_terminate`.

    Examples
    --------
    >>> from mvexact import evaluate
    >>> moves = [[[0, 1, 0]], [[0, 0, 1]], [[0, 1, 0]]]
    >>> found = chain_structure(evaluate(MDP(moves, [0, 0, 0], discount=1, states="abc")))
    >>> found.recurrent_classes, found.periods, found.transient_states
    ((('b', 'c'),), (2,), ('a',))
    """
    if is_time_varying(result := read_single(result)):
        raise Undefined(
            "the policy is time-varying, so it makes no one chain with classes and periods. "
            "Evaluate one of its rules, such as result.policy[0]."
        )
    mdp, chain = result.mdp, result.certify.formulas.chain
    classes = chain.structure.classes[: mdp.n_states]
    recurrent = np.flatnonzero(classes >= 0)
    _, firsts, members = np.unique(classes[recurrent], return_index=True, return_inverse=True)
    grouped = recurrent[np.argsort(firsts[members], kind="stable")]
    labels = tuple(map(mdp.states.__getitem__, grouped.tolist()))
    ends = offsets_from(np.bincount(members)[np.argsort(firsts)])
    return ChainStructure(
        tuple(labels[first:stop] for first, stop in pairwise(ends.tolist())),
        tuple(_periods(chain.structure, grouped[ends[:-1]]).tolist()),
        tuple(compress(mdp.states, (classes < 0).tolist())),
        bool(can_draw(chain, mdp.table.terminated).any()),
    )


def _periods(structure: Structure, roots: Array) -> Array:
    """Of the closed classes that hold these states.

    With d the distance to the root, the numbers d(s') + 1 − d(s) add up around any cycle to its
    length, and each is the difference of two cycles' lengths. So they have the same divisors.
    """
    classes, (source, target) = structure.classes, structure.graph.tocoo().coords
    distance = structure.steps_to(np.isin(np.arange(len(classes)), roots))
    inside = structure.closed[source] & np.isfinite(distance[source])
    source, target = source[inside], target[inside]
    periods = np.zeros(structure.class_count, dtype=np.int64)
    np.gcd.at(periods, classes[source], (distance[target] + 1 - distance[source]).astype(np.int64))
    return np.asarray(periods[classes[roots]])


@documented
def hitting(result: Evaluation, targets: Any = (), *, termination: bool = False) -> "Hitting":
    """The chance of ever being in a target state, and the mean number of steps until then.

    An outcome that terminates still arrives in its next state, so it hits if that is a target.
    If the result has a horizon H, only a hit within H steps counts.

    Parameters
    ----------
    $result
    targets : list of labels
        The states to reach, or the label of one.
    termination : bool
        Whether every end of the episode is a hit too, by termination or in a state that only stays
        and pays 0. With no targets, the time is then the episode's length.

    Returns
    -------
    Hitting
        `probability` and `mean_time` from each state, and the same two from the model's start.

    Examples
    --------
    >>> from mvexact import evaluate
    >>> moves = [[[1, 0, 0]], [["1/3", "1/3", "1/3"]], [[0, 0, 1]]]
    >>> result = evaluate(MDP(moves, [0, 0, 0], discount=1))
    >>> hitting(result, [2]).probability.tolist()
    [Fraction(0, 1), Fraction(1, 2), Fraction(1, 1)]
    >>> hitting(result, [0, 2]).mean_time[1]
    Fraction(3, 2)
    """
    result, termination = read_single(result), read_flag(termination, "termination")
    chosen = _read_targets(targets, result.mdp)
    if not chosen.any() and not termination:
        raise InvalidArgument(
            "targets is empty; list the states to reach, or pass termination=True."
        )
    if termination:
        table = result.mdp.table
        is_active = (table.next_state != table.origins) | table.terminated | (table.reward != 0)
        chosen |= ~mask_of(table.origins[is_active], len(chosen))
    return Hitting(result, chosen, termination)


def _read_targets(targets: Any, mdp: MDP) -> Mask:
    if isinstance(targets, Mapping):
        raise InvalidArgument(
            f"targets is {show(targets)}; give a list of labels, and not a mask or dict."
        )
    positions = dict(zip(mdp.states, range(mdp.n_states), strict=True))

    def known(label: Any) -> int | None:
        try:
            return positions.get(label)
        except TypeError:  # no label is unhashable
            return None

    is_one = isinstance(targets, str) or not isinstance(targets, Iterable)
    chosen = np.zeros(mdp.n_states, dtype=bool)
    for label in [targets] if is_one or known(targets) is not None else targets:
        if (position := known(label)) is None:
            position = position_of(label, mdp.states, "a target")
        if isinstance(label, bool | np.bool_) and not isinstance(mdp.states[position], bool):
            raise InvalidArgument(
                f"a target is {show(label)}; give the states' labels, and not a mask."
            )
        chosen[position] = True
    return chosen


class Hitting:
    """When a run is first in a target state. Each quantity is computed when it is first read.

    A run that starts in a target takes 0 steps. Where a run may miss, the mean time is infinite:
    `math.inf`, or with symbols `sympy.oo`.
    """

    def __init__(self, result: Evaluation, targets: Mask, termination: bool) -> None:
        """Takes checked arguments; call `hitting` instead."""
        self._result = result
        self._passage = (TimedPassage if result.horizon else Passage)(result, targets, termination)
        self._results: dict[str, Certified] = {}
        self._arguments = result, targets, termination

    @property
    def probability(self) -> Array:
        """(S,): the chance of a hit, from each state."""
        return np.asarray(self._certified("probability").result)

    @property
    def mean_time(self) -> Array:
        """(S,): the mean number of steps to the first hit, from each state."""
        return np.asarray(self._certified("mean_time").result)

    @property
    def probability_from_start(self) -> Scalar:
        """The chance of a hit, from the model's initial distribution."""
        return self._certified("probability_from_start").result

    @property
    def mean_time_from_start(self) -> Scalar:
        """The mean number of steps to the first hit, from the model's initial distribution."""
        return self._certified("mean_time_from_start").result

    def error_bound(self, name: str) -> float:
        """A guaranteed bound on the largest absolute error of a quantity's finite entries.

        Parameters
        ----------
        name : str
            An attribute, such as "probability".

        Returns
        -------
        float
            0 if the quantity is exact.
        """
        return float(self._certified(name).bound)

    def noise_level(self, name: str) -> float:
        """The size up to which an entry of a quantity may be nothing but rounding.

        Parameters
        ----------
        name : str
            An attribute, such as "probability".

        Returns
        -------
        float
            0 if every entry is within the tolerance of its own size, and else the error bound.
        """
        return float(self._certified(name).noise)

    def _certified(self, name: str) -> Certified:
        if read_choice(name, "name", HITTING_QUANTITIES) not in self._results:
            self._results[name] = self._compute(name)
        return self._results[name]

    def _compute(self, name: str) -> Certified:
        result, passage = self._result, self._passage
        is_time, from_start = name.startswith("mean_time"), name.endswith("from_start")
        endless = passage.may_miss[: result.mdp.n_states]
        if is_time and from_start and endless[result.mdp.initial_weights != 0].any():
            return Certified(_infinity(result.system), 0)
        solve = passage.times if is_time else passage.chances

        def formula(formulas: Formulas) -> Working:
            values, process = solve(formulas, from_start), formulas.process
            return values @ process.initial if from_start else process.visible(values)

        def certified(size: float) -> Certified:
            return result.certify(f"hitting's {name}", formula, lambda *_: size, non_negative=True)

        try:
            found = certified(_RAREST)
        except Inaccurate:
            if name != "probability_from_start":
                raise
            found = certified(1.0)
        values = found.result
        if result.system is System.FLOAT and not is_time:
            values = min(values, 1.0) if from_start else values.clip(max=1)
        if is_time and not from_start:
            values = np.where(endless, _infinity(result.system), values)
        return found._replace(result=values if from_start else frozen(values))

    def __reduce__(self) -> tuple[Any, ...]:
        return Hitting, self._arguments

    def __repr__(self) -> str:
        _, targets, termination = self._arguments
        ending = ", or termination" * termination
        return f"<Hitting: {targets.sum():,} of {len(targets):,} states{ending}>"


def _infinity(system: System) -> Any:
    if system is System.SYMBOLIC:
        from sympy import oo

        return oo
    return np.inf
