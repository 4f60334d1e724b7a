"""Moments of the return G = Σ γᵗ R_t, to any order, for a finite or infinite horizon.

With U_k(s) = E[Gᵏ | s], one more step gives U_k ← E[(R + γG')ᵏ | s], in which R and the next state
stay inside one expectation. The infinite horizon is that map's fixed point, one solve an order.
"""

from functools import cache
from math import comb, log2, prod
from typing import Any

import numpy as np

from mvexact.arithmetic.numbers import Numbers, Working
from mvexact.arithmetic.ordering import widened
from mvexact.arithmetic.systems import Array, System, frozen
from mvexact.core.criteria import criterion_of
from mvexact.core.evaluation import Evaluation
from mvexact.core.formulas import Formulas
from mvexact.core.process import Steps
from mvexact.errors import LimitExceeded
from mvexact.model.validation import read_count
from mvexact.solvers.risk.arguments import read_horizon, read_single

MAX_ORDER = 200
MAX_OPERATIONS = 2e10
"""In double-double operations; an exact one counts for more as its numbers grow."""
_RESCUE_OPERATIONS = 5e8
_OPERATIONS_PER_CALL = 3000
_NEGLIGIBLE_TAIL = 2.0**-200


def return_moments(
    result: Evaluation,
    order: int,
    horizon: int | None = None,
    *,
    central: bool = False,
    per_state: bool = False,
) -> Array:
    """E[Gᵏ] for k = 0 to `order`, or if `central` E[(G − E G)ᵏ]; G sums `horizon` steps, or all.

    The shape is (order + 1,) from the model's start, or with `per_state` (order + 1, S).

    >>> from mvexact import MDP, evaluate
    >>> coin = MDP.from_outcomes([[[("1/2", 0, 0, False), ("1/2", 0, 1, False)]]], "1/2")
    >>> return_moments(evaluate(coin), 2).tolist()
    [Fraction(1, 1), Fraction(1, 1), Fraction(4, 3)]
    """
    result = read_single(result)
    order, horizon = read_count(order, "order", 0), read_horizon(horizon)
    if order > MAX_ORDER:
        raise LimitExceeded(f"order is {order:,}; moments are limited to order {MAX_ORDER}.")

    @cache
    def moments(formulas: Formulas) -> Working:
        centre = formulas.reward_offset if central else 0
        raw = raw_moments(formulas, order, horizon, centre)
        raw = formulas.process.visible(raw) if per_state else raw @ formulas.process.initial
        return _central(formulas.numbers, raw) if central else raw

    def certified(k: int) -> Any:
        if k == 0 or (k == 1 and central):
            known = np.full(result.mdp.n_states if per_state else (), 1 - k)
            return result.system.convert(known, "")[()]
        return result.certify(
            f"moment {k} of the return",
            lambda formulas: moments(formulas)[k],
            lambda reward, steps: prod([reward * min(steps, horizon or steps)] * k),
        ).result

    return frozen(np.array([certified(k) for k in range(order + 1)]))


def start_moments(formulas: Formulas, order: int, horizon: int | None) -> tuple[Working, Working]:
    """The mean and the (order + 1,) central moments of the return from the start."""
    centre, initial = formulas.reward_offset, formulas.process.initial
    raw = raw_moments(formulas, max(order, 1), horizon, centre) @ initial
    mean = raw_moments(formulas, 1, horizon)[1] @ initial if formulas.chain.is_refined else raw[1]
    return mean, _central(formulas.numbers, raw)[: order + 1]


def _central(numbers: Numbers, raw: Working) -> Working:
    """Central moments from raw ones, the orders along the first axis."""
    return _shifted(numbers, raw, -raw[1]) if len(raw) > 1 else raw


def _shifted(numbers: Numbers, moments: Working, shift: Working) -> Working:
    """The moments of Y + shift from those of Y, by Pascal's rule."""
    finished = [moments[:1]]
    while len(moments) > 1:
        moments = moments[1:] + moments[:-1] * shift
        finished.append(moments[:1])
    return numbers.concatenate(finished)


def _powers(numbers: Numbers, base: Working, order: int) -> Working:
    """A column of base⁰ to base^order."""
    one = numbers.lift(np.ones(1, dtype=np.int64))
    rows = [one]
    for _ in range(order):
        rows.append(rows[-1] * base)
    return numbers.stack(rows)


def raw_moments(
    formulas: Formulas, order: int, horizon: int | None = None, centre: Working = 0
) -> Working:
    """E[(Σ_{t<horizon} γᵗ (R_t − centre))ᵏ | s] in working numbers; (order + 1, size)."""
    process, numbers = formulas.process, formulas.numbers
    if horizon is None:
        return _for_ever(formulas, order, centre)
    is_float = numbers.system is System.FLOAT
    terms = (order + 1) ** 2
    stepping = horizon * terms * (len(process.table.reward) + _OPERATIONS_PER_CALL * is_float)
    doubling = horizon.bit_length() * terms * process.size**3 // 2
    if is_float and criterion_of(process.mdp).has_mean_reward:
        tail = max(process.mdp.discount ** min(horizon, 2**1000), 2.0**-1000)
        if tail < _NEGLIGIBLE_TAIL:
            reach = np.float64(2 * np.abs(process.table.reward).max() / (1 - process.mdp.discount))
            orders = np.arange(order + 1)[:, None]
            with np.errstate(over="ignore"):
                return widened(
                    _for_ever(formulas, order, centre), 2 * tail * orders * reach**orders
                )
    _require_work(formulas, order, horizon, min(stepping, doubling))
    moments = numbers.lift((np.arange(order + 1) == 0)[:, None].repeat(process.size, axis=1))
    if doubling < stepping:
        return _by_doubling(formulas, moments, horizon, centre)
    discounts = _powers(numbers, process.discount, order)
    for _ in range(horizon):
        moments = _one_more_step(formulas, discounts * moments, centre)
    return moments


def _one_more_step(formulas: Formulas, later: Working, centre: Working) -> Working:
    """The moments of R − centre + Y(s'), given those of Y."""

    def moments(step: Steps) -> Working:
        return _shifted(formulas.numbers, later[:, step.next_state], step.reward - centre)

    return formulas.chain.average(formulas.process.expect(moments))


def _for_ever(formulas: Formulas, order: int, centre: Working) -> Working:
    process, numbers = formulas.process, formulas.numbers
    zeros = numbers.lift(np.zeros(process.size, dtype=np.int64))
    moments, discounted = [zeros + 1], [zeros + 1]
    for k in range(1, order + 1):
        known = _one_more_step(formulas, numbers.stack([*discounted, zeros]), centre)[k]
        discount = process.discount**k
        is_first = k == 1 or not criterion_of(process.mdp).has_mean_reward
        resolvent = formulas.resolvent if is_first else formulas.resolvent_at(discount)
        moments.append(resolvent.solve(known))
        discounted.append(discount * moments[-1])
    return numbers.stack(moments)


def _by_doubling(formulas: Formulas, moments: Working, horizon: int, centre: Working) -> Working:
    """A leap of n steps is the matrices E[G_nᵏ; s_n = s' | s]; two of them make one of 2n."""
    process, numbers = formulas.process, formulas.numbers
    size, order = process.size, len(moments) - 1
    moves = formulas.chain.steps
    cells, rewards = moves.state * size + moves.next_state, moves.reward - centre
    weighted, leap = moves.probability, []
    for _ in range(order + 1):
        leap.append(numbers.scatter(weighted, cells, size * size).reshape(size, size))
        weighted = weighted * rewards
    discount = process.discount

    def before(later: list[Working]) -> list[Working]:
        later = [later[0], *(discount**k * later[k] for k in range(1, order + 1))]
        return [
            sum(comb(k, j) * (leap[k - j] @ later[j]) for j in range(k + 1))
            for k in range(order + 1)
        ]

    rows = [moments[k] for k in range(order + 1)]
    while horizon:
        horizon, is_odd = divmod(horizon, 2)
        if is_odd:
            rows = before(rows)
        if horizon:
            leap, discount = before(leap), discount * discount
    return numbers.stack(rows)


def _require_work(formulas: Formulas, order: int, horizon: int, operations: int) -> None:
    process, limit = formulas.process, MAX_OPERATIONS
    if formulas.numbers.system is not System.FLOAT:
        if process.mdp.system is System.FLOAT:
            limit = _RESCUE_OPERATIONS
        chances = {*process.table.probability.tolist(), *formulas.chain.stored_policy.flat}
        growth = order * _bits(process.mdp.discount) + max(map(_bits, chances))
        words = min(horizon, 2**100) * growth / 64
        operations = min(operations, 2**100) * int(20 + words**1.5 / 2)
    if operations > limit:
        raise LimitExceeded(
            f"moments to order {order} over {horizon:,} steps would take more than {limit:.0e} "
            "operations. Shorten the horizon, leave it out, or use a float model."
        )


def _bits(number: Any) -> float:
    """Roughly how much longer a product grows with this factor."""
    if not hasattr(number, "as_integer_ratio"):
        return 16
    return log2(number.as_integer_ratio()[1])
