"""The usual mistakes of policy evaluation, made on purpose, to see which one a user has made.

Nothing here is ever used as the truth. `Textbook` is the plain float64 computation, and each of its
fields switches on one mistake.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from mvexact.arithmetic.systems import Floats
from mvexact.core.evaluation import evaluate
from mvexact.core.quantities import QUANTITIES
from mvexact.errors import LimitExceeded, Undefined
from mvexact.lazy import lazy
from mvexact.model.mdp import MDP
from mvexact.model.policies import read_policy
from mvexact.testing.trials import COMMON_SLIPS, Slip, Trial, slip

MAX_STATES = 600
_MAX_SWEEPS = 5000
_LEAK = 1e-9


@dataclass
class Textbook:
    mdp: MDP
    given_policy: Any
    risk_aversion: float

    transposed: bool = False
    swaps_state_axes: bool = False
    averages_outcomes: bool = False
    averages_actions: bool = False
    ignores_termination: bool = False
    cuts_tail: bool = False
    drops_last_reward: bool = False
    overwrites_repeats: bool = False
    ignores_policy: bool = False
    starts_uniformly: bool = False
    starts_first: bool = False
    discounts_twice: bool = False
    centres_on_return: bool = False

    def __post_init__(self) -> None:
        mdp = self.mdp = self.mdp.floating()
        if mdp.n_states > MAX_STATES:
            raise LimitExceeded(f"slips are tried on up to {MAX_STATES} states.")
        self.policy = read_policy(mdp, None if self.ignores_policy else self.given_policy)
        self.discount = np.float64(mdp.discount) ** (2 if self.discounts_twice else 1)
        self.initial = mdp.initial
        if self.starts_uniformly:
            self.initial = np.full(mdp.n_states, 1 / mdp.n_states)
        if self.starts_first:
            self.initial = np.eye(mdp.n_states)[0]
        self.ends = mdp.table.terminated & (not self.ignores_termination)

    @lazy
    def transitions(self) -> Floats:
        table, goes_on = self.mdp.table, ~self.ends
        dense = np.zeros((len(table.counts), self.mdp.n_states))
        where = table.pairs[goes_on], table.next_state[goes_on]
        if self.overwrites_repeats:
            dense[where] = self.mdp.probabilities[goes_on]
        else:
            np.add.at(dense, where, self.mdp.probabilities[goes_on])
        cube = dense.reshape(*table.shape, -1)
        return cube.transpose(2, 1, 0) if self.swaps_state_axes else cube

    @lazy
    def chain(self) -> Floats:
        chain: Floats = np.einsum("sa,sat->st", self.policy, self.transitions)
        return chain.T if self.transposed else chain

    def mean(self, per_outcome: Any) -> Floats:
        table = self.mdp.table
        weighted = self.mdp.probabilities * per_outcome
        sums = np.bincount(table.pairs, weighted, len(table.counts))
        return np.asarray(sums, dtype=float).reshape(table.shape)

    def average(self, per_action: Floats) -> Floats:
        return np.asarray((self.policy * per_action).sum(axis=1))

    def solve(self, matrix: Floats, vector: Floats) -> Floats:
        return np.asarray(np.linalg.solve(np.eye(len(vector)) - matrix, vector), dtype=float)

    @lazy
    def rewards(self) -> Floats:
        table = self.mdp.table
        if self.averages_actions:
            return self.average(self.mean(table.reward)).take(table.pairs // table.shape[1])
        if self.averages_outcomes:
            return self.mean(table.reward).take(table.pairs)
        return np.asarray(table.reward * ~(table.terminated & self.drops_last_reward))

    def values(self, per_outcome: Floats) -> Floats:
        return self.solve(self.discount * self.chain, self.average(self.mean(per_outcome)))

    def action_values(self, per_outcome: Floats) -> Floats:
        later = self.transitions @ self.values(per_outcome)
        return np.asarray(self.mean(per_outcome) + self.discount * later)

    def advantages(self, per_outcome: Floats) -> Floats:
        gaps = self.action_values(per_outcome) - self.values(per_outcome)[:, None]
        return gaps * self.mdp.available

    def normalised(self, per_outcome: Floats) -> Any:
        return (1 - self.discount) * self.initial @ self.values(per_outcome)

    @lazy
    def deviations(self) -> Floats:
        """(R − J)², and on termination all that the hidden state goes on to add."""
        centre = self.normalised(self.rewards)
        if self.centres_on_return:
            centre /= 1 - self.discount
        tail = 0 if self.cuts_tail else self.discount * centre**2 / (1 - self.discount)
        return np.asarray((self.rewards - centre) ** 2 + self.ends * tail)

    @property
    def transformed(self) -> Floats:
        if not self.risk_aversion:
            return self.rewards
        return self.rewards - self.risk_aversion * self.deviations

    def return_variance(self) -> Floats:
        table, values = self.mdp.table, self.values(self.rewards)
        later = self.discount * values[table.next_state] * ~self.ends
        errors = self.rewards + later - values[table.pairs // table.shape[1]]
        return self.solve(self.discount**2 * self.chain, self.average(self.mean(errors**2)))

    def total_return_variance(self) -> Any:
        values = self.values(self.rewards)
        return self.initial @ (self.return_variance() + (values - self.initial @ values) ** 2)

    def distribution(self) -> Floats:
        return (1 - self.discount) * self.solve(self.discount * self.chain.T, self.initial)

    def stationary(self) -> Floats:
        eigenvalues, vectors = np.linalg.eig(self.chain.T)
        nearest = np.abs(eigenvalues - 1) < 1e-9
        if nearest.sum() != 1:
            raise Undefined("the chain has no single stationary distribution.")
        vector = vectors[:, nearest.argmax()].real
        return np.asarray(vector / vector.sum())

    def visits(self) -> Floats:
        """All but undiscounted."""
        return self.solve((1 - _LEAK) * self.chain.T, self.initial)

    def long_run(self) -> Floats:
        return _LEAK * self.visits()


FORMULAS: dict[str, Callable[[Textbook], Any]] = {
    "value": lambda t: t.values(t.rewards),
    "action_value": lambda t: t.action_values(t.rewards),
    "advantage": lambda t: t.advantages(t.rewards),
    "second_moment_value": lambda t: t.values(t.rewards**2),
    "volatility_value": lambda t: t.values(t.deviations),
    "action_volatility": lambda t: t.action_values(t.deviations),
    "transformed_value": lambda t: t.values(t.transformed),
    "transformed_action_value": lambda t: t.action_values(t.transformed),
    "transformed_advantage": lambda t: t.advantages(t.transformed),
    "mean_reward": lambda t: t.normalised(t.rewards),
    "expected_return": lambda t: t.initial @ t.values(t.rewards),
    "volatility": lambda t: t.normalised(t.deviations),
    "objective": lambda t: t.normalised(t.transformed),
    "return_variance": Textbook.return_variance,
    "total_return_variance": Textbook.total_return_variance,
    "discounted_distribution": Textbook.distribution,
    "occupancy": lambda t: t.distribution()[:, None] * t.policy,
    "stationary_distribution": Textbook.stationary,
    "long_run_distribution": Textbook.long_run,
}

TERMINATION_IGNORED = (
    "termination ignored: the value of the next state is added after a terminated step"
)
_AND = ". Also, "
_FACTORS: dict[str, Callable[[Any], Any]] = {
    "a missing factor 1−γ: the answer is too large": lambda discount: 1 / (1 - discount),
    "an extra factor 1−γ: the answer is too small": lambda discount: 1 - discount,
    "an extra factor γ: the first reward is discounted too": lambda discount: discount,
}
_MISTAKES = {
    "transposed": "a transposed P: rows and columns of the transition matrix are swapped",
    "swaps_state_axes": "a transposed P: transitions is indexed [state, action, next state]",
    "ignores_termination": TERMINATION_IGNORED,
    "averages_outcomes": (
        "rewards averaged before squaring: square each outcome's reward, then average. "
        'If the code handles only R(s, a), pass rewards="action"'
    ),
    "averages_actions": "rewards averaged before squaring, over the policy's actions too",
    "cuts_tail": (
        "the volatility tail is cut at termination: time runs on after an episode ends, "
        "with reward 0, and each such step adds J²"
    ),
    "drops_last_reward": "the reward of a terminated step is dropped",
    "overwrites_repeats": "outcomes with the same next state overwrite each other; add them up",
    "ignores_policy": "the policy is ignored: actions are taken uniformly",
    "starts_uniformly": "the initial distribution is ignored: the start is uniform",
    "starts_first": "the initial distribution is ignored: the start is the first state",
    "discounts_twice": "the discount is applied twice: γ² stands where γ should",
    "centres_on_return": "a missing factor 1−γ in J: rewards are centred on the expected return",
}


def textbook(trial: Trial, risk_aversion: float, **mistakes: bool) -> Textbook:
    return Textbook(trial.arguments["mdp"], trial.arguments["policy"], risk_aversion, **mistakes)


def scaled_slips(answer: Callable[[Trial], Any], other_cause: str = "") -> list[Slip]:
    """A slip for each wrong factor on what `answer` computes."""

    def scaled(factor: Callable[[Any], Any], trial: Trial) -> Any:
        return answer(trial) * factor(np.float64(trial.arguments["mdp"].discount))

    return [
        each
        for cause, factor in _FACTORS.items()
        for each in slip(_AND.join(filter(None, (other_cause, cause))), partial(scaled, factor))
    ]


def model_slips(answer: Callable[[Trial, Textbook], Any], risk_aversion: float) -> list[Slip]:
    """A slip for each mistake in what `answer` computes, and then for each two of them."""

    def making(*mistakes: str, risk_aversion: float = risk_aversion) -> Callable[[Trial], Any]:
        switches = dict.fromkeys(mistakes, True)
        return lambda trial: answer(trial, textbook(trial, risk_aversion, **switches))

    slips = COMMON_SLIPS + scaled_slips(lambda trial: trial.expected)
    # Otherwise any mistake that has no effect on the case would be blamed for the rounding.
    slips += slip("rounding: the plain formulas lose the same digits in float64", making())
    for name, cause in _MISTAKES.items():
        slips += slip(cause, making(name))
    slips += slip("the risk aversion is ignored", making(risk_aversion=0))
    slips += slip("the risk is added, not subtracted", making(risk_aversion=-risk_aversion))
    for first, second in combinations(_MISTAKES, 2):
        slips += slip(_MISTAKES[first] + _AND + _MISTAKES[second], making(first, second))
    for name, cause in _MISTAKES.items():
        slips += scaled_slips(making(name), cause)
    return slips


def evaluation_slips(quantity: str, risk_aversion: float) -> list[Slip]:
    def another(name: str, trial: Trial) -> Any:
        mdp, policy = trial.arguments["mdp"], trial.arguments["policy"]
        return getattr(evaluate(mdp, policy, risk_aversion), name)

    slips = model_slips(lambda _, book: FORMULAS[quantity](book), risk_aversion)
    for name, other in QUANTITIES.items():
        if name != quantity and other.axes == QUANTITIES[quantity].axes:
            slips += slip(f"this is {name}, not {quantity}", partial(another, name))
    if quantity == "value":
        slips += stopped_early(lambda book, action_values: book.average(action_values))
    return slips


def stopped_early(choose: Callable[[Textbook, Floats], Floats]) -> list[Slip]:
    """The answer is an early sweep of the iteration from 0 that `choose` defines."""

    def nearest_sweep(trial: Trial) -> Floats:
        book = Textbook(trial.arguments["mdp"], trial.arguments.get("policy"), 0)
        rewards, values = book.mean(book.rewards), np.zeros(book.mdp.n_states)
        for _ in range(_MAX_SWEEPS):
            values = choose(book, rewards + book.discount * book.transitions @ values)
            if trial.matches(values) or np.all(abs(values - trial.expected) <= trial.allowed):
                break
        return values

    return slip("the iteration stopped before the values converged", nearest_sweep)
