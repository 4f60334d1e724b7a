"""The equations of the first passage into some states, with or without a time limit."""

from typing import Any

import numpy as np

from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.systems import Mask
from mvexact.core.chain import PolicyChain
from mvexact.core.evaluation import Evaluation
from mvexact.core.formulas import Formulas
from mvexact.core.structure import Structure
from mvexact.lazy import lazy
from mvexact.linalg.interface import Precision
from mvexact.model.table import mask_of


def can_draw(chain: PolicyChain, outcomes: Mask) -> Mask:
    """The states where the policy can draw one of these outcomes of the model's own table."""
    process = chain.process
    pairs = np.searchsorted(process.table.offsets, np.flatnonzero(outcomes), side="right") - 1
    states = pairs[chain.played.ravel()[pairs]] // process.n_actions
    return mask_of(states, process.size)


class Passage:
    """The equations of a first passage. Masks are over all states, the hidden one included."""

    def __init__(self, result: Evaluation, targets: Mask, termination: bool) -> None:
        self._result, table = result, result.mdp.table
        self._chain = result.certify.formulas.chain
        self._targets = self._chain.process.padded(targets)
        self._ends_in_hit = table.terminated & (targets[table.next_state] | termination)
        self._ends_in_miss = table.terminated & ~self._ends_in_hit
        self._totals: dict[tuple[Precision, bytes], Working] = {}

    @lazy
    def _structure(self) -> Structure:
        """The graph of a run that stops at the first target."""
        return Structure(self._chain.process, self._chain.played & ~self._targets[:, None])

    @lazy
    def may_hit(self) -> Mask:
        last = self._targets | can_draw(self._chain, self._ends_in_hit)
        return self._structure.leading_to(last)

    @lazy
    def may_miss(self) -> Mask:
        lost = ~self.may_hit & ~self._chain.process.hidden
        last = lost | (can_draw(self._chain, self._ends_in_miss) & ~self._targets)
        return self._structure.leading_to(last)

    def chances(self, formulas: Formulas, from_start: bool) -> Working:
        chain, sure = formulas.chain, self.may_hit & ~self.may_miss
        at_once, in_doubt = chain.average(self._wins(formulas, sure)), self.may_hit & self.may_miss
        return self._total(chain, at_once, in_doubt, from_start) + chain.numbers.lift(sure)

    def _wins(self, formulas: Formulas, states: Mask) -> Working:
        """(S, A): the chance of a step into these states, or of an end that is a hit."""
        process, table = formulas.process, formulas.process.table
        wins = states[table.next_state]
        wins[: len(self._ends_in_hit)] |= self._ends_in_hit
        rows = slice(0, len(table.offsets) - 1)
        return process.transitions.average(process.numbers.lift(wins), rows).reshape(table.shape)

    def times(self, formulas: Formulas, from_start: bool) -> Working:
        """With 0 for the infinite ones."""
        on_the_way = self.may_hit & ~self.may_miss & ~self._targets
        return self._total(formulas.chain, formulas.numbers.lift(1), on_the_way, from_start)

    def _total(self, chain: PolicyChain, paid: Working, within: Mask, from_start: bool) -> Working:
        """The mean sum of what each step is paid until a run leaves some states, as it must."""
        within = within & self._structure.reachable if from_start else within
        inside, key = chain.numbers.lift(within), (chain.precision, within.tobytes())
        if within.any() and key not in self._totals:
            resolvent = chain.resolvent(chain.numbers.lift(1), ~within)
            self._totals[key] = resolvent.solve(paid * inside) * inside
        return self._totals.get(key, inside)


class TimedPassage(Passage):
    """Only a hit within the result's horizon counts. The policy may vary with time."""

    @lazy
    def may_miss(self) -> Mask:
        chain: Any = self._chain
        table, missing = self._result.mdp.table, ~self._targets & ~chain.process.hidden
        for stretch in reversed(chain.stretches(0, self._result.horizon)):
            now = chain.at_time(stretch.start)
            for _ in stretch:
                losing = np.where(table.terminated, self._ends_in_miss, missing[table.next_state])
                missing, later = can_draw(now, losing) & ~self._targets, missing
                if np.array_equal(missing, later):
                    break
        return np.asarray(missing)

    def chances(self, formulas: Formulas, from_start: bool) -> Working:
        lift, sure = formulas.numbers.lift, ~self.may_miss
        totals = self._until_hit(formulas, self._wins(formulas, self._targets), self.may_miss)
        return totals + lift(sure)

    def times(self, formulas: Formulas, from_start: bool) -> Working:
        ones = formulas.numbers.lift(np.ones(self._chain.played.shape))
        return self._until_hit(formulas, ones, ~self.may_miss)

    def _until_hit(self, formulas: Any, paid: Working, wanted: Mask) -> Working:
        """The mean sum of (S, A) payments before the hit or the end, in the `wanted` states."""
        process, lift = formulas.process, formulas.numbers.lift
        inside, key = lift(wanted), (formulas.chain.precision, wanted.tobytes())
        if wanted.any() and key not in self._totals:
            totals = formulas.total_from(0, paid, lift(1), self._targets | process.hidden)
            self._totals[key] = totals * inside
        return self._totals.get(key, inside)
