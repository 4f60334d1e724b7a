"""Models on which the textbook formulas lose their digits in float64."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial

import numpy as np

from mvexact.arithmetic.systems import Scalar
from mvexact.core.evaluation import evaluate
from mvexact.model.mdp import MDP
from mvexact.model.table import Outcome
from mvexact.testing.specifications import ModelOptions, ModelSpecification, Rows, normalised

DISCOUNTS = (0.9, 0.0, 0.99, *(1 - 10.0**-k for k in (5, 6, 8, 9, 10, 12, 14)), 1 - 2.0**-53)
OFFSETS = (0, 0, 10**8, -(10**8))
LOGIT_GAPS = (40, 600)
LONGEST_CHAIN = 81


@dataclass(frozen=True)
class FamilyInputs:
    """What a family works from. The families that are long chains have `length` states."""

    options: ModelOptions
    specification: ModelSpecification
    discount: float
    length: int

    def rows(self, structure: str, *, termination: bool = False) -> Rows:
        termination &= self.options.termination
        options = replace(self.options, structure=structure, termination=termination)
        return normalised(options.rows(self.specification))

    def model(self, rows: Rows, exact: bool) -> MDP:
        discount = Fraction(self.discount) if exact else self.discount
        return replace(self.options, exact=exact).model(rows, discount, self.specification.starts)

    def chain(self, row: Callable[[int], list[Outcome]]) -> Rows:
        """A model in which every action of state s has the outcomes `row(s)`."""
        return normalised([[row(s)] * self.specification.n_actions for s in range(self.length)])


@dataclass(frozen=True)
class Family:
    rows: Callable[[FamilyInputs], Rows]
    min_states: int = 1
    takes_offset: bool = True
    """Whether a large constant may be added to every reward."""
    max_discount: float = 1.0


def hostile_model(inputs: FamilyInputs, family: Family, offset: int) -> MDP:
    rows = family.rows(inputs)
    if family.takes_offset:
        rows = _paying(rows, lambda s, row, outcome: outcome.reward + offset)
    mdp = inputs.model(rows, exact=False)
    return mdp.exact(literal=True) if inputs.options.exact else mdp


def _each_row(rows: Rows, change: Callable[[int, list[Outcome]], list[Outcome]]) -> Rows:
    return [[row and change(s, row) for row in choices] for s, choices in enumerate(rows)]


def _paying(rows: Rows, reward: Callable[[int, list[Outcome], Outcome], Scalar]) -> Rows:
    return _each_row(rows, lambda s, row: [o._replace(reward=reward(s, row, o)) for o in row])


def _weighted(rows: Rows, weights: Callable[[list[Outcome]], Sequence[Scalar]]) -> Rows:
    return _each_row(
        rows,
        lambda s, row: [o._replace(probability=p) for o, p in zip(row, weights(row), strict=True)],
    )


def _scaled(inputs: FamilyInputs, factor: float) -> Rows:
    return _paying(inputs.rows("ergodic"), lambda s, row, outcome: outcome.reward * factor)


def _coupled(inputs: FamilyInputs, digits: int) -> Rows:
    """Two classes that a rare step joins."""

    def leaking(s: int, row: list[Outcome]) -> list[Outcome]:
        return [*row, Outcome(Fraction(1, 10**digits), int(s % 3 == 0), row[0].reward, False)]

    return normalised(_each_row(inputs.rows("reducible"), leaking))


def _birth_death(inputs: FamilyInputs, rare_reward: bool) -> Rows:
    """The last state has a stationary mass of about 1e-297, and alone pays or alone does not."""
    last = inputs.length - 1
    up = Fraction(10.0 ** (-297 / last))

    def row(s: int) -> list[Outcome]:
        reward = int((s == last) == rare_reward)
        return [
            Outcome(1, max(s - 1, 0), reward, False),
            Outcome(up, min(s + 1, last), reward, False),
        ]

    return inputs.chain(row)


def _haddad_monmege(inputs: FamilyInputs) -> Rows:
    """Two arms that fall back to the centre at each step with chance 1/2. One tip pays."""
    arm = (inputs.length - 1) // 2

    def row(s: int) -> list[Outcome]:
        if s == 0:
            return [Outcome(3, 1, 0, False), Outcome(1, arm + 1, 0, False)]
        if s in (arm, 2 * arm) or s > 2 * arm:
            return [Outcome(1, s, int(s == arm), False)]
        return [Outcome(1, s + 1, 0, False), Outcome(1, 0, 0, False)]

    return inputs.chain(row)


def _ring(inputs: FamilyInputs) -> Rows:
    rows = inputs.rows("deterministic")
    return _each_row(rows, lambda s, row: [row[0]._replace(next_state=(s + 1) % len(rows))])


def _alternating(inputs: FamilyInputs) -> Rows:
    return _paying(inputs.rows("periodic"), lambda s, row, outcome: (-1) ** s)


def _offset_class(inputs: FamilyInputs) -> Rows:
    return _paying(inputs.rows("reducible"), lambda s, row, o: o.reward + 10**8 * (s % 3 == 1))


def _zero_gain(inputs: FamilyInputs) -> Rows:
    """Mean changes of a potential, which cancel in the long run under every policy."""
    return _paying(
        inputs.rows("ergodic"), lambda s, row, _: sum(o.probability * o.next_state for o in row) - s
    )


def _shaped(inputs: FamilyInputs) -> Rows:
    """Random rewards whose discounted sum is certain."""
    discount = Fraction(inputs.discount)
    return _paying(inputs.rows("ergodic"), lambda s, row, o: 1 + s - discount * o.next_state)


def _cancelling_objective(inputs: FamilyInputs) -> Rows:
    """Under the uniform policy at λ = 1, η is only the rounding of the rewards."""
    rows = inputs.rows("ergodic")
    objective = evaluate(inputs.model(rows, exact=True), risk_aversion=1).objective
    return _paying(rows, lambda s, row, outcome: outcome.reward - objective)


def _thirds(inputs: FamilyInputs, third: float) -> Rows:
    rows = _each_row(inputs.rows("any"), lambda s, row: (row * 3)[:3])
    return _weighted(rows, lambda row: [third] * 3)


def _float32_softmax(inputs: FamilyInputs) -> Rows:
    def softmax(row: list[Outcome]) -> list[float]:
        weights = np.exp(np.array([3 * o.probability for o in row], dtype=np.float32))
        return list(map(float, weights / weights.sum()))

    return _weighted(inputs.rows("ergodic"), softmax)


def _nearly_certain(inputs: FamilyInputs, structure: str, gap: int) -> Rows:
    rare = math.exp(-gap)
    return _weighted(inputs.rows(structure), lambda row: [1.0] + [rare] * (len(row) - 1))


FAMILIES = {
    "plain": Family(lambda inputs: inputs.rows("any", termination=True)),
    "tiny rewards": Family(partial(_scaled, factor=1e-150), takes_offset=False),
    # Any nearer to 1, and second moments leave the range of floats.
    "huge rewards": Family(
        partial(_scaled, factor=1e150), takes_offset=False, max_discount=1 - 1e-5
    ),
    **{f"coupling 1e-{k}": Family(partial(_coupled, digits=k), 2) for k in (10, 14, 18)},
    "rare reward": Family(partial(_birth_death, rare_reward=True), 2),
    "rare loss": Family(partial(_birth_death, rare_reward=False), 2),
    "ring": Family(_ring),
    "alternating": Family(_alternating, 2),
    "reducible": Family(lambda inputs: inputs.rows("reducible", termination=True), 2),
    "offset class": Family(_offset_class, 2),
    "zero gain": Family(_zero_gain, takes_offset=False),
    "cancelling objective": Family(_cancelling_objective, takes_offset=False),
    "shaped": Family(_shaped),
    "thirds": Family(partial(_thirds, third=1 / 3)),
    "short thirds": Family(partial(_thirds, third=0.333333)),
    "float32 softmax": Family(_float32_softmax),
    "Haddad-Monmege": Family(_haddad_monmege, 3),
    **{
        f"logit gap {gap}": Family(partial(_nearly_certain, structure="ergodic", gap=gap))
        for gap in LOGIT_GAPS
    },
    "nearly certain classes": Family(partial(_nearly_certain, structure="reducible", gap=200), 2),
}
