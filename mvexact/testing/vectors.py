"""Seeded questions and answers as JSON, for test suites in other languages."""

import json
from contextlib import suppress
from fractions import Fraction
from random import Random
from typing import Any

import numpy as np

from mvexact.arithmetic.systems import Array, System
from mvexact.core.evaluation import evaluate
from mvexact.core.quantities import QUANTITIES
from mvexact.errors import LimitExceeded, NotUnique, Undefined
from mvexact.io import model_to_plain, to_plain
from mvexact.io.atomic import PathLike, write_text
from mvexact.model.mdp import MDP
from mvexact.model.validation import read_count, read_flag
from mvexact.solvers.control import optimize
from mvexact.testing.rollout import ENDS, TRACE_DECAYS, rollout_from
from mvexact.testing.specifications import (
    DISCOUNTS,
    REWARD_KINDS,
    REWARDS,
    ModelOptions,
    random_specification,
)
from mvexact.testing.strategies import policy_from

FORMAT_VERSION = 1
MAX_COUNT = 100_000

_STRUCTURES = ("any", "ergodic", "periodic", "reducible", "deterministic")
_RISK_AVERSIONS = (0, Fraction(1, 10), Fraction(1, 2), 2)


def write_vectors(path: PathLike, *, count: int = 100, seed: int = 0, exact: bool = False) -> None:
    """Write `count` models and `count` rollouts with their answers; docs/testing.md has the format.

    Parameters
    ----------
    path : str or path
        The JSON file to write.
    count : int
        A larger count extends a smaller one.
    seed : int
        It fixes the whole file.
    exact : bool
        Answers are computed in fractions. If True they are written as such strings; otherwise
        they are rounded, like the questions, to the nearest floats.
    """
    count, seed = read_count(count, "count"), read_count(seed, "seed", 0)
    exact = read_flag(exact, "exact")
    if count > MAX_COUNT:
        raise LimitExceeded(f"count is {count:,}; the limit is {MAX_COUNT:,}. Write several seeds.")
    document = {
        "format_version": FORMAT_VERSION,
        "seed": seed,
        "number_system": "exact" if exact else "float",
        "models": [_model_case(Random(f"{seed} model {k}"), k, exact) for k in range(count)],
        "rollouts": [_rollout_case(Random(f"{seed} rollout {k}"), exact) for k in range(count)],
    }
    write_text(path, json.dumps(document) + "\n")


def _model_case(random: Random, index: int, exact: bool) -> dict[str, Any]:
    structure, rewards = _STRUCTURES[index % len(_STRUCTURES)], random.choice(REWARD_KINDS)
    specification = random_specification(random, random.randint(2, 6), random.randint(1, 3))
    discount = random.choice((*DISCOUNTS, 1) if structure == "any" else DISCOUNTS)
    mdp = ModelOptions(rewards, structure=structure, exact=True).build(specification, discount)
    weights = random.choices(range(4), k=mdp.available.size)
    policy = policy_from(mdp.system, mdp.available, np.reshape(weights, mdp.table.shape))
    risk_aversion = Fraction(0 if discount == 1 else random.choice(_RISK_AVERSIONS))
    return {
        "structure": structure,
        "rewards": rewards,
        "model": model_to_plain(mdp if exact else _rounded(mdp)),
        "policy": _written(policy, exact),
        "risk_aversion": _written(risk_aversion, exact),
        "answers": {
            name: _written(answer, exact)
            for name, answer in _answers(mdp, policy, risk_aversion).items()
        },
    }


def _rounded(mdp: MDP) -> MDP:
    """In floats throughout: a float model would keep its exact discount, and write it as text."""
    return mdp.floating().replace(discount=float(mdp.discount))


def _answers(mdp: MDP, policy: Array, risk_aversion: Fraction) -> dict[str, Any]:
    result, best = evaluate(mdp, policy, risk_aversion), optimize(mdp)
    answers: dict[str, Any] = {
        "optimal_value": best.value,
        "optimal_action_value": best.action_value,
    }
    if mdp.discount != 1:
        answers["optimal_objective"] = optimize(mdp, risk_aversion).objective
    for name in QUANTITIES:
        with suppress(Undefined, NotUnique):
            answers[name] = getattr(result, name)
    return answers


def _rollout_case(random: Random, exact: bool) -> dict[str, Any]:
    drawn = [
        (*random.choices(REWARDS, k=3), random.choice(ENDS)) for _ in range(random.randint(1, 12))
    ]
    rates = random.choice((*DISCOUNTS, Fraction(1))), random.choice(TRACE_DECAYS)
    rollout, steps = rollout_from(System.EXACT, drawn, *rates), random.randint(1, 5)
    answers = {
        "advantage": rollout.advantages(),
        "lambda_return": rollout.lambda_returns(),
        "n_step_return": rollout.n_step_returns(steps),
    }
    return {name: _written(value, exact) for name, value in rollout._asdict().items()} | {
        "steps": steps,
        "answers": {name: _written(answer, exact) for name, answer in answers.items()},
    }


def _written(value: Any, exact: bool) -> Any:
    array = np.asarray(value)  # drops any mask: the format has 0 at unavailable actions
    return to_plain(array if exact or array.dtype == bool else array.astype(float))
