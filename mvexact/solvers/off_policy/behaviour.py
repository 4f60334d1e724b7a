"""The policy that acts, beside the target whose values are wanted."""

from typing import Any

from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.systems import Array, Mask, System
from mvexact.core.chain import PolicyChain
from mvexact.core.formulas import Formulas
from mvexact.errors import InvalidPolicy
from mvexact.lazy import lazy
from mvexact.model.mdp import MDP
from mvexact.model.policies import read_policy


def read_behaviour(mdp: MDP, behaviour: Any, system: System | None = None) -> Array:
    try:
        return read_policy(mdp, behaviour, system)
    except InvalidPolicy as error:
        raise InvalidPolicy(f"in the behaviour, {error}") from None


def episode_ends(formulas: Formulas) -> Mask:
    """The states, the hidden one included, on entering which a sampled episode is over."""
    hidden = formulas.process.hidden
    if formulas.criterion.has_mean_reward:  # J counts every step, so time never stops
        return hidden
    formulas = formulas.from_start
    if not formulas.criterion.is_defined(formulas.chain):
        return hidden
    scope = formulas.chain.scope
    return formulas.ended if scope is None else formulas.ended & scope | hidden


class Behaviour:
    """A stored (S, A) policy, on the process and at the precision of the target's formulas."""

    def __init__(self, target: Formulas, policy: Array) -> None:
        self.target = target
        self.chain = PolicyChain(target.process, policy).at(target.chain.precision)
        self.formulas = Formulas(self.chain)

    @lazy
    def target_in_reach(self) -> Formulas:
        """The target's formulas, for what depends only on the states that the behaviour reaches."""
        target = self.target
        if target.criterion.is_defined(target.chain):
            return target
        return Formulas(target.chain.within(self.chain.structure.reachable))

    @lazy
    def ended(self) -> Mask:
        """Where both policies have ended, so that their actions no longer matter."""
        return episode_ends(self.formulas) & episode_ends(self.target_in_reach)

    @lazy
    def ratios(self) -> Working:
        """(size, A): ρ = π/b."""
        return self.target.chain.ratios_to(self.chain)

    def require_coverage(self, among: Mask) -> None:
        self.target.chain.require_covered(self.chain, among & ~self.ended)
