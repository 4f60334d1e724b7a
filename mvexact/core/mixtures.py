"""The policy whose occupancy is a mixture of those of two others."""

from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import numpy as np

from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.systems import Array, System
from mvexact.core.endings import end_components
from mvexact.core.horizon import FiniteHorizon
from mvexact.core.planning import Candidate, Planner
from mvexact.model.mdp import MDP
from mvexact.model.time_varying import TimeVaryingPolicy


def mixtures(
    planner: Planner, first: Candidate, second: Candidate, weight: Fraction, rarity: Fraction
) -> Iterator[Any]:
    """Stored policies to try, for `weight` of the second's occupancy and the rest of the first's.

    The first has that occupancy, except under average reward. There the two may settle in different
    closed classes, and a stationary policy can share its time between them only by rare moves,
    which take `rarity` of it.
    """
    criterion, share = planner.criterion, planner.numbers.lift(weight)

    def mixed(own: Working, other: Working) -> Working:
        return (1 - share) * own + share * other

    def policy_of(occupancy: Working, fallback: Array) -> Array:
        system = planner.mdp.system
        masses = system.convert(planner.numbers.export(occupancy)[: len(fallback)], "occupancy")
        masses = masses * (masses > 0)
        masses = np.where((masses != 0).any(axis=1, keepdims=True), masses, fallback)
        return np.asarray(masses / masses.sum(axis=1, keepdims=True))

    chains, fallback = (first.formulas.chain, second.formulas.chain), first.evaluation.policy
    if isinstance(criterion, FiniteHorizon):
        by_time = zip(*map(criterion.occupancy_by_time, chains), strict=True)
        rules = [policy_of(mixed(*both), fallback[time]) for time, both in enumerate(by_time)]
        yield TimeVaryingPolicy(np.array(rules))
        return
    occupancy = mixed(first.formulas.occupancy, second.formulas.occupancy)
    if criterion.kind != "average":
        yield policy_of(occupancy, fallback)
        return
    process, lift = planner.process, planner.numbers.lift
    on_the_way = (
        chain.visits(process.initial, chain.structure.closed).reshape(-1, 1)
        * chain.policy
        * lift(~chain.structure.closed[:, None] & chain.structure.reachable[:, None])
        for chain in chains
    )
    is_settled = [chain.structure.closed & chain.structure.reachable for chain in chains]
    occupancy = mixed(
        *(
            each.formulas.occupancy * lift(settled[:, None])
            for each, settled in zip((first, second), is_settled, strict=True)
        )
    )
    fallback = policy_of(mixed(*on_the_way), fallback)
    yield policy_of(occupancy, fallback)
    components, inner = end_components(process, process.available)
    is_used = np.isin(components, components[is_settled[0] | is_settled[1]])
    everywhere = np.where(inner.any(axis=1, keepdims=True), inner, process.available)
    roaming = Candidate(planner, _uniform(planner, everywhere)).formulas.chain
    bridges = (roaming.class_distributions() * lift(is_used)).reshape(-1, 1) * roaming.policy
    yield policy_of(occupancy + lift(rarity) * bridges, fallback)


def hybrids(planner: Planner, first: Array, second: Array) -> Iterator[Array]:
    """Under average reward: the actions of one, but the other's in the end components where the
    one settles. If the two tie in their choice of a component, these may gain as much."""
    components = end_components(planner.process, planner.process.available)[0]
    for own, other in (first, second), (second, first):
        structure = planner.candidate(own).formulas.chain.structure
        is_used = np.isin(components, components[structure.closed & structure.reachable])
        yield np.where(is_used, other, own)
        yield np.where(structure.closed & structure.reachable, other, own)


def settling_like(candidate: Candidate) -> MDP:
    """The model in which the states where this policy settles offer only its actions."""
    mdp, structure = candidate.evaluation.mdp, candidate.formulas.chain.structure
    offered = candidate.played | ~(structure.closed & structure.reachable)[:, None]
    table = mdp.table.select(offered[: mdp.n_states].ravel().repeat(mdp.table.counts))
    exact = mdp.system is System.EXACT
    return MDP.from_outcomes(table, mdp.discount, mdp.initial_weights, exact=exact)


def _uniform(planner: Planner, actions: Array) -> Array:
    weights = planner.mdp.system.convert(actions[: planner.mdp.n_states], "policy")
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))
