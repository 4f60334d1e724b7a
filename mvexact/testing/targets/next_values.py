"""The right and the usual wrong ways to turn the next state's action values into one number."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from mvexact.arithmetic.systems import Floats, Mask
from mvexact.testing.trials import Arguments

_ZEROED = "unavailable actions count as 0, which can beat negative values"


class NextValues(NamedTuple):
    """(B, A) arrays. Each method gives (B,) numbers, over the available actions."""

    online: Floats
    target: Floats
    policy: Floats
    available: Mask
    temperature: float

    @staticmethod
    def of(case: Arguments, temperature: float) -> "NextValues":
        arrays = case["next_action_values"], case["next_target_values"], case["next_policy"]
        available = case.get("next_available", np.ones(arrays[0].shape, dtype=bool))
        return NextValues(*arrays, available, temperature)

    def masked(self, values: Floats) -> Floats:
        return np.where(self.available, values, -np.inf)

    def at_best(self, ranking: Floats) -> Floats:
        best = self.masked(ranking).argmax(axis=1)
        return np.asarray(self.target[np.arange(len(best)), best])

    def largest(self) -> Floats:
        return self.at_best(self.target)

    def double(self) -> Floats:
        return self.at_best(self.online)

    def sum_at_best(self, ranking: Floats) -> Floats:
        is_best = self.masked(ranking) == self.masked(ranking).max(axis=1, keepdims=True)
        return np.asarray(self.target.sum(axis=1, where=is_best))

    def expected(self) -> Floats:
        return np.asarray((self.policy * self.target).sum(axis=1))

    def mean(self) -> Floats:
        return np.asarray(self.target.mean(axis=1, where=self.available))

    def entropy(self) -> Floats:
        return np.asarray(
            -(self.policy * np.log(np.where(self.policy, self.policy, 1))).sum(axis=1)
        )

    def soft(self) -> Floats:
        return self.expected() + self.temperature * self.entropy()

    def log_sum_exp(self) -> Floats:
        scaled = self.masked(self.target) / self.temperature
        return np.asarray(self.temperature * np.logaddexp.reduce(scaled, axis=1))

    def swapped(self) -> "NextValues":
        return self._replace(online=self.target, target=self.online)

    def unmasked(self) -> "NextValues":
        return self._replace(available=np.ones_like(self.available))

    def summaries(self, masks: bool) -> dict[str, Floats]:
        """The terms of a formula."""
        terms = {"entropy(π)": self.entropy()}
        for name, other, view in (("target", "online", self), ("online", "target", self.swapped())):
            terms |= {
                f"Σ π·{name}": view.expected(),
                f"{name}[argmax π]": view.at_best(view.policy),
            }
            for among, each in (("", view), (" of all actions", view.unmasked()))[: 1 + masks]:
                terms |= {
                    f"max({name}{among})": each.largest(),
                    f"min({name}{among})": each.at_best(-each.target),
                    f"mean({name}{among})": each.mean(),
                    f"{name}[argmax {other}{among}]": each.double(),
                    f"{name}[argmin {other}{among}]": each.at_best(-each.online),
                    f"α·logsumexp({name}{among}/α)": each.log_sum_exp(),
                }
        return terms | {"sum(target)": (self.target * self.available).sum(axis=1)}


Summary: TypeAlias = Callable[[NextValues], Floats]

RIGHT: dict[str, Summary] = {
    "q_learning": NextValues.largest,
    "double_q": NextValues.double,
    "expected_sarsa": NextValues.expected,
    "soft": NextValues.soft,
    "log_sum_exp": NextValues.log_sum_exp,
}


def mistakes(quantity: str) -> dict[str, list[Summary]]:
    """Each cause, with the wrong next values that it may give."""
    right = RIGHT[quantity]

    def zeroed(v: NextValues) -> NextValues:
        return v._replace(online=v.online * v.available, target=v.target * v.available).unmasked()

    known: dict[str, list[Summary]] = {
        **{f'this is quantity="{name}"': [RIGHT[name]] for name in RIGHT if name != quantity},
        "the next state's value is never added": [lambda v: 0 * v.largest()],
        "the online network stands where the target network should": [
            lambda v: right(v._replace(target=v.online))
        ],
        "the worst action is taken: min stands where max should": [
            lambda v: v.at_best(-v.target),
            lambda v: v.at_best(-v.online),
        ],
        "the next values are averaged uniformly": [NextValues.mean],
        "the maximum is taken over the whole batch": [lambda v: 0 * v.mean() + v.largest().max()],
        "the best action's index stands where its value should": [
            lambda v: v.masked(v.target).argmax(axis=1).astype(float)
        ],
        "the mask is ignored: unavailable actions count too": [lambda v: right(v.unmasked())],
        _ZEROED: [lambda v: right(zeroed(v))],
    }
    if quantity in ("q_learning", "double_q"):
        cause = "the values of tied actions are added up: select by argmax, not by == max"
        known[cause] = [lambda v: v.sum_at_best(v.online if quantity == "double_q" else v.target)]
    if quantity == "double_q":
        cause = (
            "the networks are swapped: the online one picks the action, the target one values it"
        )
        known[cause] = [lambda v: v.swapped().double()]
        known[_ZEROED].append(lambda v: right(zeroed(v)._replace(target=v.target)))
    if quantity in ("expected_sarsa", "soft"):
        cause = "the terms weighted by π are averaged over the actions; add them up"
        known[cause] = [lambda v: right(v) / v.policy.shape[1]]
    if quantity == "soft":
        known["the entropy is subtracted, not added"] = [lambda v: 2 * v.expected() - v.soft()]
    if quantity in ("soft", "log_sum_exp"):
        known["the temperature is ignored"] = [lambda v: right(v._replace(temperature=1))]
    return known
