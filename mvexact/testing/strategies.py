"""Hypothesis strategies. Every example is valid by construction, and none is filtered out."""

import math
from collections.abc import Sequence
from fractions import Fraction
from functools import cache, lru_cache
from itertools import compress
from random import Random
from typing import Any

import numpy as np
from hypothesis import strategies as st

from mvexact.arithmetic.systems import Array, Mask, Scalar, System
from mvexact.docstrings import documented
from mvexact.errors import InvalidArgument, LimitExceeded
from mvexact.model.mdp import MDP, require_model
from mvexact.model.softmax import SoftmaxPolicy
from mvexact.model.table import Outcome
from mvexact.model.validation import read_choice, read_count, read_discount, read_flag
from mvexact.testing import hostile, specifications
from mvexact.testing.draws import SEEDS, digits, in_range
from mvexact.testing.specifications import (
    ActionSpecification,
    ModelOptions,
    ModelSpecification,
    StateSpecification,
    proportions,
    random_specification,
)

MAX_PAIRS = 100_000
POLICY_KINDS = ("any", "positive", "deterministic", "hostile")

# Hypothesis gives an example about 8 kB of choices, so larger things grow from one seed.
_DRAWN_STATES, _DRAWN_ACTIONS, _DRAWN_ENTRIES = 8, 4, 256
_ACTION_BYTES = 1 + 5 * specifications.MAX_OUTCOMES
_SWITCH = (False, True, True)
_ENTRIES = (0, 1, -1, 2, -2, 3)
_PARAMETERS = (0, 1, -1, 0.5, -0.5, 0.25)


@documented
def mdps(
    *,
    min_states: int = 1,
    max_states: int | None = None,
    min_actions: int = 1,
    max_actions: int | None = None,
    discount: Scalar | st.SearchStrategy[Scalar] | None = None,
    rewards: str = "random",
    termination: bool = True,
    unavailable_actions: bool = True,
    structure: str = "any",
    exact: bool = False,
) -> st.SearchStrategy[MDP]:
    """A strategy for small models.

    Parameters
    ----------
    min_states, max_states : int
        By default up to 4 states, or 81 for hostile models.
    min_actions, max_actions : int
        By default up to 3 actions.
    discount : number or strategy, optional
        By default one of eight fractions from 0 to 99/100. At discount 1, every policy of an "any"
        or "deterministic" model surely ends.
    rewards : {"random", "transition", "action", "state"}
        What a reward may depend on; "random" gives each outcome its own.
    termination, unavailable_actions : bool
        Whether some models have those.
    structure : {"any", "ergodic", "periodic", "reducible", "deterministic", "hostile"}
        It holds under every policy. Hostile models are those on which float64 loses its digits.
    exact : bool
        Whether the numbers are fractions, and not floats.

    Returns
    -------
    strategy of MDP
        Examples shrink towards one state with one action that stays and pays 0, at discount 1/2.
    """
    options = ModelOptions(
        read_choice(rewards, "rewards", specifications.REWARD_KINDS),
        read_flag(termination, "termination"),
        read_flag(unavailable_actions, "unavailable_actions"),
        read_choice(structure, "structure", specifications.STRUCTURES),
        read_flag(exact, "exact"),
    )
    least = 2 if structure in ("periodic", "reducible") else 1
    usual = hostile.LONGEST_CHAIN if structure == "hostile" else 4
    states = read_sizes(min_states, max_states, "states", usual, least)
    actions = read_sizes(min_actions, max_actions, "actions", 3)
    if states[-1] * actions[-1] > MAX_PAIRS:
        raise LimitExceeded(
            f"max_states * max_actions is {states[-1] * actions[-1]:,}; the limit is "
            f"{MAX_PAIRS:,}. Lower them: small models find the same bugs."
        )
    if structure == "hostile":
        return _hostile_mdps(options, states, actions, _discounts(discount, hostile.DISCOUNTS))
    drawn = st.tuples(
        _discounts(discount, specifications.DISCOUNTS), _specifications(states, actions)
    )
    return drawn.map(lambda parts: options.build(parts[1], parts[0]))


@documented
def policies(mdp: MDP, *, kind: str = "any") -> st.SearchStrategy[Array]:
    """A strategy for the policies of a model.

    Parameters
    ----------
    $mdp
    kind : {"any", "positive", "deterministic", "hostile"}
        A positive policy takes every available action. A hostile one has probabilities down to
        exp(−600).

    Returns
    -------
    strategy of ndarray
        (S, A) probabilities in the model's number system. Examples shrink towards always taking
        the first available action, or if positive, towards the uniform policy.
    """
    require_model(mdp)
    return _policies(
        mdp.system, mdp.available.tobytes(), mdp.n_actions, read_choice(kind, "kind", POLICY_KINDS)
    )


@lru_cache(maxsize=256)  # Hypothesis validates every new strategy, which costs more than a draw
def _policies(system: System, mask: bytes, n_actions: int, kind: str) -> st.SearchStrategy[Array]:
    available = np.frombuffer(mask, dtype=bool).reshape(-1, n_actions)
    weights: tuple[Scalar, ...] = {
        "any": (0, 1, 2, 3),
        "positive": (1, 2, 3, 7),
        "deterministic": tuple(range(n_actions)),
        "hostile": (0, 1, 2, *(Fraction(math.exp(-gap)) for gap in hostile.LOGIT_GAPS)),
    }[kind]
    shape = (len(available), 1) if kind == "deterministic" else available.shape

    def policy(drawn: Array) -> Array:
        if kind == "deterministic":
            drawn = (available.cumsum(axis=1) - 1) == drawn % available.sum(1)[:, None]
        return policy_from(system, available, drawn)

    return arrays(weights, shape).map(policy)


@documented
def softmax_policies(mdp: MDP, *, max_features: int = 4) -> st.SearchStrategy[SoftmaxPolicy]:
    """A strategy for softmax policies over small integer features, with parameters in [−1, 1].

    Parameters
    ----------
    $mdp
    max_features : int
        The largest K of the (S, A, K) features.

    Returns
    -------
    strategy of SoftmaxPolicy
        Examples shrink towards the uniform policy, with one feature that is 0.
    """
    require_model(mdp)

    def of_size(count: int) -> st.SearchStrategy[SoftmaxPolicy]:
        drawn = st.tuples(
            arrays(_ENTRIES[:5], (*mdp.table.shape, count)), arrays(_PARAMETERS, (count,))
        )
        return drawn.map(lambda parts: SoftmaxPolicy(*(part.astype(float) for part in parts)))

    return in_range(read_sizes(1, max_features, "features", 4)).flatmap(of_size)


def policy_from(system: System, available: Mask, weights: Array) -> Array:
    """Probabilities in proportion to the (S, A) rational weights of the available actions."""
    policy = np.zeros(available.shape, dtype=object)
    for s, offered in enumerate(available):
        policy[s, offered] = proportions(weights[s, offered].tolist())
    return system.convert(policy, "policy")


@documented
def features(
    mdp: MDP, *, min_features: int = 1, max_features: int | None = None, independent: bool = True
) -> st.SearchStrategy[Array]:
    """A strategy for the features of a model's states.

    Parameters
    ----------
    $mdp
    min_features, max_features : int
        K; by default up to 3.
    independent : bool
        Whether the columns are linearly independent, so that K ≤ S.

    Returns
    -------
    strategy of ndarray
        (S, K) small integers in the model's number system. Examples shrink towards one feature
        that marks the first state.
    """
    require_model(mdp)
    size, counts = mdp.n_states, read_sizes(min_features, max_features, "features", 3)
    if read_flag(independent, "independent"):
        if counts[0] > size:
            raise InvalidArgument(
                f"min_features is {counts[0]}, but {size} states have at most {size} independent "
                "features. Lower it, raise min_states, or pass independent=False."
            )
        counts = range(counts[0], min(counts[-1], size) + 1)

    @st.composite
    def matrices(draw: st.DrawFn) -> Array:
        count = draw(in_range(counts))
        matrix = draw(arrays(_ENTRIES, (size, count)))
        if independent:
            # Some `count` rows become a product of two triangles with no 0 on their diagonals.
            square = matrix[:count]
            lower = np.tril(square, -1) + np.eye(count, dtype=int)
            upper = np.triu(square) + np.diag(square.diagonal() == 0)
            matrix[:count] = lower @ upper
            matrix = np.roll(matrix, draw(in_range(range(size))), axis=0)
        return mdp.system.convert(matrix, "features")

    return matrices()


@lru_cache(maxsize=256)
def arrays(entries: tuple[Scalar, ...], shape: tuple[int, ...]) -> st.SearchStrategy[Array]:
    """Object arrays of these entries, which shrink towards the first."""
    count = math.prod(shape)

    def array(drawn: list[Scalar]) -> Array:
        return np.array(drawn, dtype=object).reshape(shape)

    if count > _DRAWN_ENTRIES:
        return SEEDS.map(lambda seed: array(Random(seed).choices(entries, k=count)))
    # There may be too many, so that they still serve when the model that sets the shape has shrunk.
    positions = digits(len(entries), count, _DRAWN_ENTRIES)
    return positions.map(lambda drawn: array([entries[each] for each in drawn[:count]]))


def read_sizes(low: int, high: int | None, name: str, usual: int, least: int = 1) -> range:
    """From `min_<name>` to `max_<name>`, which if omitted leaves room above the minimum."""
    low = max(read_count(low, f"min_{name}"), least)
    high = max(usual, low + 1) if high is None else read_count(high, f"max_{name}", low)
    return range(low, high + 1)


def _discounts(given: Any, usual: tuple[Scalar, ...]) -> st.SearchStrategy[Scalar]:
    if given is None:
        return st.sampled_from(usual)
    if isinstance(given, st.SearchStrategy):
        return given.map(lambda discount: read_discount(discount, System.EXACT))
    return st.just(read_discount(given, System.EXACT))


@cache
def _specifications(states: range, actions: range) -> st.SearchStrategy[ModelSpecification]:
    def seeded(drawn: tuple[int, int, bytes]) -> ModelSpecification:
        return random_specification(Random(drawn[2]), drawn[0], drawn[1])

    large = st.tuples(in_range(states), in_range(actions), SEEDS).map(seeded)
    few_states = range(states[0], min(states[-1], _DRAWN_STATES) + 1)
    few_actions = range(actions[0], min(actions[-1], _DRAWN_ACTIONS) + 1)
    if not few_states or not few_actions:
        return large
    if (few_states, few_actions) != (states, actions):
        return _specifications(few_states, few_actions) | large
    switch = st.sampled_from(_SWITCH)
    choice = digits(256, _ACTION_BYTES, _ACTION_BYTES)
    # Spare choices are drawn too, so that dropping an action disturbs nothing else.
    state = st.tuples(st.sampled_from(specifications.STARTS), *[choice] * actions[-1])
    # Hypothesis favours short lists, so the least length is drawn too; it shrinks like the rest.
    lists = {n: st.lists(state, min_size=n, max_size=states[-1]) for n in states}
    listed = st.sampled_from([*states, *states[1:]]).flatmap(lists.__getitem__)
    parts = st.tuples(st.sampled_from([*actions, *actions[1:]]), switch, switch, listed)

    def specification(drawn: tuple[Any, ...]) -> ModelSpecification:
        n_actions, terminates, restricts, rows = drawn
        read = [
            StateSpecification(start, [_action(code, states[-1]) for code in codes])
            for start, *codes in rows
        ]
        return ModelSpecification(n_actions, terminates, restricts, read)

    return parts.map(specification)


@lru_cache(maxsize=1024)  # most examples are variations of earlier ones
def _action(code: tuple[int, ...], n_states: int) -> ActionSpecification:
    """A byte for the offer, and for each outcome one for whether it is there and one per field."""
    remaining = iter(code)

    def pick(entries: Sequence[Any]) -> Any:
        return entries[next(remaining) % len(entries)]

    offered = pick(specifications.OFFERS)
    kept = [pick(_SWITCH) for _ in range(specifications.MAX_OUTCOMES)]
    fields = specifications.WEIGHTS, range(n_states), specifications.REWARDS, specifications.ENDINGS
    outcomes = tuple(Outcome(*map(pick, fields)) for _ in kept)
    return ActionSpecification(offered, tuple(compress(outcomes, kept)) or outcomes[:1])


def _hostile_mdps(
    options: ModelOptions, states: range, actions: range, discounts: st.SearchStrategy[Scalar]
) -> st.SearchStrategy[MDP]:
    families = [each for each in hostile.FAMILIES.values() if each.min_states <= states[-1]]

    @st.composite
    def models(draw: st.DrawFn) -> MDP:
        family = draw(st.sampled_from(families))
        sizes = range(max(states[0], family.min_states), states[-1] + 1)
        discount = draw(discounts)
        if isinstance(discount, float):  # one of ours; the caller's come as fractions
            discount = min(discount, family.max_discount)
        offset, length = draw(st.sampled_from(hostile.OFFSETS)), draw(in_range(sizes))
        specification = draw(_specifications(sizes[:5], actions))
        inputs = hostile.FamilyInputs(options, specification, float(discount), length)
        return hostile.hostile_model(inputs, family, offset)

    return models()
