"""Criteria: how the rewards of single steps add up to values, and to a mean over time.

A criterion gives each time a weight. J is the mean of the step reward under those weights and ν² is
its variance, so `Formulas` and the optimisers are written once for all criteria.
"""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.ordering import limits
from mvexact.arithmetic.systems import Mask, show
from mvexact.core.chain import PolicyChain
from mvexact.core.process import Process
from mvexact.errors import Undefined
from mvexact.linalg.interface import Resolvent
from mvexact.model.mdp import MDP


class Criterion(ABC):
    kind = "discounted"
    """Or "horizon", or "average". It decides which quantities there are."""
    steps: int | None = None
    """The horizon, if there is one."""
    has_mean_reward = True
    """Whether the weights of time sum to 1. If not, there is no J, nor anything built on it."""

    @property
    def keywords(self) -> dict[str, Any]:
        """What asks `evaluate`, `optimize` or `frontier` for this criterion."""
        name = "average" if self.kind == "average" else "discounted"
        return {"horizon": self.steps, "criterion": name}

    def require_discounted(self) -> None:
        """For what is worked out only for the sum over all time, at the model's discount."""
        if self.kind != "discounted":
            option = f"horizon={self.steps}" if self.steps else "criterion='average'"
            raise Undefined(
                f"this result has {option}, and what was asked of it is defined here only for the "
                "discounted sum over all time. Evaluate a stationary policy without that option."
            )

    def require_mean_reward(self, way_out: str) -> None:
        """Raise unless J exists. `way_out` is what the user could do at this discount."""
        if not self.has_mean_reward:
            raise Undefined(
                "at discount 1 there is no mean reward J, so the volatility is undefined, as is "
                f"all else that is built on J. {way_out}, or use a discount below 1."
            )

    def ended(self, chain: PolicyChain) -> Mask:
        """The states, the hidden one included, on entering which an episode is over."""
        return chain.process.hidden

    @abstractmethod
    def visited(self, chain: PolicyChain) -> Mask:
        """The states that a run from the start can be in at a time that has weight."""

    def is_defined(self, chain: PolicyChain) -> bool:
        """Whether every state in the chain's scope has a value."""
        return True

    def resolvent(self, chain: PolicyChain, power: int = 1) -> Resolvent:
        """(I − γᵏP)⁻¹ for k = `power`, which turns mean rewards into values."""
        self.require_discounted()
        return chain.shared_resolvent(power)

    def resolvent_at(self, chain: PolicyChain, discount: Working) -> Resolvent:
        """(I − discount·P)⁻¹ for another discount, such as γℓ, with the same ends of episodes."""
        self.require_discounted()
        return chain.resolvent(discount)

    @abstractmethod
    def first_weight(self, process: Process) -> Working:
        """What turns the value of the start into the total under the weights of time."""

    @abstractmethod
    def state_weights(self, chain: PolicyChain) -> Working:
        """The weight of all the times that a run from the start spends in each state."""

    def weighted_total(self, chain: PolicyChain, values: Working) -> Working:
        """A signal's total under the weights of time, from its values. For R this is J, if any."""
        return (values @ chain.process.initial) * self.first_weight(chain.process)

    @abstractmethod
    def horizon(self, chain: PolicyChain) -> float:
        """For floats: at least the number of steps that a value adds up."""


class Discounted(Criterion):
    """Step t has the weight (1 − γ)γᵗ."""

    def visited(self, chain: PolicyChain) -> Mask:
        if chain.process.mdp.discount == 0:
            return np.asarray(chain.process.initial_weights != 0)
        return chain.structure.reachable

    def first_weight(self, process: Process) -> Working:
        return process.one_minus_discount

    def state_weights(self, chain: PolicyChain) -> Working:
        start = chain.process.discounted_start
        if chain.stored_policy.ndim > 2:  # one copy for each policy of a batch
            start = start[np.indices(chain.stored_policy.shape[:-1])[-1]]
        return chain.shared_resolvent(1).solve_left(start)

    def weighted_total(self, chain: PolicyChain, values: Working) -> Working:
        return chain.numbers.inner(values, chain.process.discounted_start)

    def horizon(self, chain: PolicyChain) -> float:
        return chain.process.discounted_horizon


class Total(Criterion):
    """Discount 1: every step has the weight 1, until the run enters a closed class.

    Values exist only where every closed class that can be reached pays 0. Termination is one.
    """

    has_mean_reward = False

    def ended(self, chain: PolicyChain) -> Mask:
        if not self.is_defined(chain):
            raise _never_ends(chain)
        return chain.structure.closed

    def visited(self, chain: PolicyChain) -> Mask:
        return chain.structure.reachable

    def is_defined(self, chain: PolicyChain) -> bool:
        return chain.structure.endless_payment(chain.scope) is None

    def resolvent(self, chain: PolicyChain, power: int = 1) -> Resolvent:
        return chain.shared_resolvent(1, self.ended(chain))

    def resolvent_at(self, chain: PolicyChain, discount: Working) -> Resolvent:
        return chain.resolvent(discount, self.ended(chain))

    def state_weights(self, chain: PolicyChain) -> Working:
        visits = self.resolvent(chain).solve_left(chain.process.initial)
        return visits * chain.numbers.lift(~self.ended(chain))

    def first_weight(self, process: Process) -> Working:
        return process.numbers.lift(1)

    def horizon(self, chain: PolicyChain) -> float:
        steps = self.resolvent(chain).solve(chain.numbers.lift(~self.ended(chain)))
        return max(float(limits(steps)[1].max()), 1.0)


_DISCOUNTED, _TOTAL = Discounted(), Total()


def criterion_of(mdp: MDP) -> Criterion:
    return _TOTAL if mdp.discount == 1 else _DISCOUNTED


def tail_value(after_termination: Any, discount: Any) -> Any:
    """The value of termination, where a signal pays `after_termination` at every step."""
    if after_termination == 0:
        return after_termination
    return after_termination / (1 - discount)


def _never_ends(chain: PolicyChain) -> Undefined:
    structure = chain.structure
    from_start = structure.endless_payment(structure.reachable)
    payment = from_start or structure.endless_payment(chain.scope)
    assert payment is not None
    way_out = "Use" if from_start else "The start never leads there: read expected_return. Or use"
    return Undefined(
        "at discount 1 the return has no limit: from state "
        f"{show(chain.process.mdp.states[payment.state])} the policy never ends, and keeps getting "
        f"a reward of {show(payment.reward)}. {way_out} a discount below 1, or a policy that "
        "surely terminates or settles where all rewards are 0."
    )
