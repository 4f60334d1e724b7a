"""One policy's features and weights, shared by all precision levels."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.ordering import middle
from mvexact.arithmetic.systems import Array, Mask, as_array
from mvexact.core.batches import largest_entry, read_evaluation
from mvexact.core.certification import NaturalSize
from mvexact.core.evaluation import Evaluation
from mvexact.core.formulas import Formulas
from mvexact.errors import NotUnique, Undefined
from mvexact.linalg import rank
from mvexact.linalg.dense import product, solve, solve_tested, well_conditioned
from mvexact.linalg.dependence import rounding_of
from mvexact.model.features import (
    MAX_MATRIX_ENTRIES,
    read_features,
    read_state_weights,
    require_entries,
)
from mvexact.model.layouts import is_scipy_sparse
from mvexact.model.validation import list_labels, read_flag
from mvexact.solvers.approximation.off_policy import Algorithm, off_policy_space
from mvexact.solvers.approximation.spaces import Pairs, Space, States


class Inputs(NamedTuple):
    """Checked features and weights, as `Problem` takes them after the evaluation."""

    features: Array
    state_weights: Array | None
    rounding: float
    algorithm: Algorithm | None = None


def read_problem(
    result: Any, features: Any, state_weights: Any, *others: Any
) -> tuple[Evaluation, Inputs]:
    """The evaluation, features and weights, checked and in one number system."""
    is_sparse = is_scipy_sparse(features)
    entries = (
        features.tocoo().data if is_sparse else as_array(features, "features", drops_mask=True)
    )
    if len(shape := features.shape if is_sparse else entries.shape) > 1:
        require_entries(shape[-1:] * 2, "the matrix A", MAX_MATRIX_ENTRIES)
    result = read_evaluation(result, entries, state_weights, *others)
    mdp, system = result.mdp, result.system
    features = read_features(mdp, features, system, pairs=True)
    if state_weights is not None:
        state_weights = read_state_weights(mdp, state_weights, system, pairs=features.ndim == 3)
    return result, Inputs(features, state_weights, rounding_of(entries))


class Problem:
    """For one policy and one risk aversion. `rows` is Φᵀ, stored, and 0 where a run has ended."""

    def __init__(
        self,
        result: Evaluation,
        features: Array,
        state_weights: Array | None,
        rounding: float = 0.0,
        algorithm: Algorithm | None = None,
    ) -> None:
        require_entries(features.shape[-1:] * 2, "the matrix A", MAX_MATRIX_ENTRIES)
        self.result, self._rounding = result, rounding
        self._features, self._state_weights = features, state_weights
        if algorithm is not None and algorithm.behaviour is None:
            algorithm = algorithm._replace(behaviour=result.policy)
        self._algorithm = algorithm
        self._is_from_start = state_weights is None and algorithm is None
        self._spaces: dict[Formulas, Space] = {}
        self.space = self.space_of(result.certify.formulas)
        self.rows = self.space.padded_rows(np.moveaxis(features, -1, 0))
        self.feature_size = largest_entry(self.rows) or 1.0

    def space_of(self, formulas: Formulas) -> Space:
        """The default weights lie where the start leads, so then no other state matters."""
        formulas = formulas.from_start if self._is_from_start else formulas
        if formulas not in self._spaces:
            self._spaces[formulas] = self._new_space(formulas)
        return self._spaces[formulas]

    def _new_space(self, formulas: Formulas) -> Space:
        features, weights = self._features, self._state_weights
        if self._algorithm is not None:
            return off_policy_space(formulas, weights, self._algorithm, features)
        return Pairs(formulas, weights) if features.ndim == 3 else States(formulas, weights)

    def certify(
        self,
        name: str,
        formula: Callable[[Space], Working],
        natural_size: NaturalSize,
        entrywise: bool = True,
    ) -> Any:
        """The formula's stored result, as `Evaluation.certify` gives it."""
        try:
            return self.result.certify(
                name,
                lambda formulas: formula(self.space_of(formulas)),
                natural_size,
                entrywise=entrywise,
                from_start=self._is_from_start,
            ).result
        except ZeroDivisionError:
            raise NotUnique(
                f"the equations for the {name} are singular, though the features are independent: "
                "under these weights they have no solution, or many. Leave state_weights= and "
                "behaviour= out, or change them or the features."
            ) from None

    def pivots(self, entries: Mask) -> rank.Pivots:
        """Of the features on some entries."""
        return rank.pivots(self.result.system, self.rows.T[entries], rounding=self._rounding)

    def span(self, least_norm: bool, entries: Mask | None = None) -> "Span":
        """The features' span on the entries that decide a fit, by default the weighted ones."""
        entries = self.space.support if entries is None else entries
        found = self.pivots(entries)
        if not len(found.columns):
            raise Undefined(
                "every feature is 0 wherever there is weight, so nothing can be fitted. "
                "Change the features or pass other state_weights=."
            )
        rank.require_signal(self.result.system, found, self.rows.T[entries], self._rounding)
        if len(found.columns) == len(self.rows):
            return Span(self.rows, entries)
        if not read_flag(least_norm, "least_norm"):
            raise self._ambiguity(found, entries)
        mixtures = rank.row_space(self.result.system, found, self.rows.T[entries])
        return Span(self.rows, entries, mixtures, found.columns)

    def _ambiguity(self, found: rank.Pivots, entries: Mask) -> NotUnique:
        count, space = len(self.rows), self.space
        spare = ~np.isin(np.arange(count), found.columns)
        message = (
            f"the coefficients are not unique: where there is weight, the {count} features have "
            f"rank {len(found.columns)}. Drop columns {list_labels(range(count), spare)}, or pass "
            "least_norm=True for the solution with the shortest coefficients."
        )
        if len(self.pivots(space.live).columns) > len(found.columns):
            states = self.result.mdp.states
            unseen = np.asarray((space.live & ~entries).reshape(space.shape[0], -1).any(axis=1))
            what = "states" if len(space.shape) == 1 else "some actions of states"
            message += f" Or pass state_weights= that cover {what} {list_labels(states, unseen)}."
        if found.rounding:
            message += (
                " They are dependent up to rounding: to fit the numbers as stored, pass them as "
                "fractions and evaluate mdp.exact(literal=True)."
            )
        return NotUnique(message)


class Span:
    """Independent combinations of the features: all of them, or some `mixtures` of them.

    Those are the identity in the `pivots`, the columns of the features that give all the others.
    """

    def __init__(
        self, rows: Array, entries: Mask, mixtures: Array | None = None, pivots: Array | None = None
    ) -> None:
        self._rows, self.entries, self.mixtures, self.pivots = rows, entries, mixtures, pivots
        self._bases: dict[Space, Basis] = {}
        self.rank = len(rows if mixtures is None else mixtures)
        self.is_square = bool(self.rank == entries.sum())
        """Whether it holds every function on its entries, so that their weights do not matter."""

    def basis(self, space: Space) -> "Basis":
        numbers = space.numbers
        if space not in self._bases:
            vectors, changes = numbers.lift(self._rows), []
            if self.mixtures is not None:
                changes = [numbers.lift(self.mixtures)]
                vectors = product(numbers, changes[0], vectors)
            vectors, later = well_conditioned(numbers, vectors, lambda: self.rough_weights(space))
            self._bases[space] = Basis(vectors, later + changes)
        return self._bases[space]

    def rough_weights(self, space: Space) -> Array:
        """Floats that are above 0 on the entries, to choose and to judge a basis by."""
        if self.is_square:
            return self.entries.astype(float)
        weights = np.maximum(middle(space.weights), np.finfo(float).tiny)
        return np.where(space.support, weights, self.entries / len(weights))

    def solve(self, space: Space, trials: Working, targets: Working) -> Working:
        """The coordinates x with Ψᵀ D (targets − x @ trials) = 0, for the basis Ψ."""
        numbers = space.numbers
        if self.is_square:
            return solve(numbers, trials[:, self.entries], targets[:, self.entries])
        return solve_tested(numbers, self.basis(space).vectors * space.weights, trials, targets)

    def project(self, space: Space, rows: Working) -> Working:
        """The coordinates of the nearest functions in the weighted norm."""
        return self.solve(space, self.basis(space).vectors, rows)


class Basis(NamedTuple):
    """Working vectors that span the features, and the changes that lead from those to them."""

    vectors: Working
    changes: list[Working]

    def coefficients(self, coordinates: Working) -> Working:
        for change in self.changes:
            coordinates = coordinates @ change
        return coordinates
