"""The action values at which a learner with a given fault settles. None of this is the truth."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import combinations, product
from typing import Any

import numpy as np

from mvexact.arithmetic.systems import Floats, Mask
from mvexact.testing.agents.probes import DISCOUNT, Probe
from mvexact.testing.diagnosis import LAST_REWARD_DROPPED, TERMINATION_IGNORED

_SWEEPS, _HALVINGS = 30, 16


@dataclass(frozen=True)
class QLearner:
    """One-step Q-learning, with a switch for each usual mistake."""

    discount: float = DISCOUNT
    bootstraps: Callable[[Any, Any], Any] = lambda terminated, truncated: ~terminated
    paid: Callable[[Floats, Any], Floats] = lambda rewards, terminated: rewards
    summary: str = "max"
    final_state: str = "reached"
    """What stands for the next state at an episode's end: also "reset", "left", or "stored" if the
    step from the state reached to the reset one is learned as well."""
    keeps_final_state: bool = False
    """Whether an episode's first step is learned for the last state of the episode before."""
    ignores_mask: bool = False
    huber_width: float | None = None

    def action_values(self, probe: Probe) -> Floats:
        mdp, table = probe.mdp, probe.mdp.table
        states, truncated = table.origins, np.bool_(probe.time_limit == 1)
        ended, values = table.terminated | truncated, np.zeros(table.shape)
        rewards = self.paid(table.reward, table.terminated)
        weights = self.discount * self.bootstraps(table.terminated, truncated)
        visits, onwards, finals = _flows(probe)
        share = (finals / (finals + visits))[:, None] if self.final_state == "stored" else 0
        for _ in range(_SWEEPS):
            later = self.state_values(probe, values)
            restart = mdp.initial @ later
            final = {"reset": restart, "left": later[states]}.get(self.final_state)
            onward = later[table.next_state]
            onward = onward if final is None else np.where(ended, final, onward)
            fitted = self._fitted(probe, rewards + weights * onward)
            if self.keeps_final_state:
                firsts = np.divide(finals, finals + onwards, where=finals > 0, out=0 * finals)
                fitted += firsts[:, None] * (mdp.initial @ fitted - fitted)
            values, old = (1 - share) * fitted + share * self.discount * restart, values
            if abs(values - old).max() < 1e-3:
                break
        return values * mdp.available

    def learned_states(self, probe: Probe) -> Mask:
        """The others may hold anything, such as first values or the very first episode's step."""
        visits, onwards, finals = _flows(probe)
        return np.asarray((onwards + finals if self.keeps_final_state else visits) > 0)

    def state_values(self, probe: Probe, action_values: Floats) -> Floats:
        # An action that is never taken keeps its first value, which is about 0.
        counted = probe.mdp.available | self.ignores_mask
        bound = {"max": {"initial": -np.inf}, "min": {"initial": np.inf}}.get(self.summary, {})
        return np.asarray(getattr(action_values, self.summary)(axis=1, where=counted, **bound))

    def _fitted(self, probe: Probe, targets: Floats) -> Floats:
        """What minimises the loss in each (s, a): the mean, or where the clipped errors cancel."""
        table, probabilities = probe.mdp.table, probe.mdp.probabilities

        def mean(numbers: Floats) -> Floats:
            return np.asarray(np.bincount(table.pairs, probabilities * numbers, len(table.counts)))

        fitted = mean(targets)
        if self.huber_width is not None and table.counts.max() > 1:
            for halving in range(_HALVINGS):
                errors = (targets - fitted[table.pairs]).clip(-self.huber_width, self.huber_width)
                fitted += np.sign(mean(errors)) * np.ptp(targets) / 2 ** (halving + 1)
        return fitted.reshape(table.shape)


def _flows(probe: Probe) -> tuple[Floats, Floats, Floats]:
    """In an episode of uniform actions: steps from each state, and arrivals that go on or end."""
    mdp, table = probe.mdp, probe.mdp.table
    states, ended = table.origins, table.terminated | (probe.time_limit == 1)
    chances, visits = mdp.probabilities / mdp.available.sum(axis=1)[states], mdp.initial

    def arrivals(chosen: Any) -> Floats:
        flows = visits[states] * chances * chosen
        return np.asarray(np.bincount(table.next_state, flows, mdp.n_states))

    for _ in range(mdp.n_states):
        visits = mdp.initial + arrivals(~ended)
    return visits, arrivals(~ended), arrivals(ended)


HUBER = QLearner(huber_width=1)

# Each cause, the switch that it sets, and the settings that it stands for.
FAULTS: dict[str, tuple[str, list[Any]]] = {
    TERMINATION_IGNORED: (
        "bootstraps",
        [lambda ends, cut: ends | True, lambda ends, cut: ~ends | ~cut],
    ),
    "truncation treated as termination: a step at the time limit must still bootstrap": (
        "bootstraps",
        [lambda ends, cut: ~(ends | cut)],
    ),
    "a step that is both terminated and truncated bootstraps; termination wins": (
        "bootstraps",
        [lambda ends, cut: ~ends | cut],
    ),
    "the terminated and truncated flags are swapped": (
        "bootstraps",
        [lambda ends, cut: ~cut | (ends & False)],
    ),
    "the terminated flag is inverted": ("bootstraps", [lambda ends, cut: ends]),
    "an episode's last step takes its future from the next episode: the state after the automatic "
    "reset stands for the final observation, or an n-step sum runs on past the reset": (
        "final_state",
        ["reset"],
    ),
    "an episode's last step bootstraps from the state that it left, not the one that it reached": (
        "final_state",
        ["left"],
    ),
    "the automatic reset is learned as a step from the final observation": (
        "final_state",
        ["stored"],
    ),
    "the observation from reset() is dropped: a new episode's first step is learned for the last "
    "episode's final state": ("keeps_final_state", [True]),
    "the next state's value is never added": ("discount", [0]),
    "later rewards count too little: the discount is applied twice, or a lower one is built in, "
    "or training ended before they had spread": ("discount", [DISCOUNT**2, 0.4, 0.25]),
    "later rewards count too much: the discount is missing, or a higher one is built in": (
        "discount",
        [1, 0.95, 0.9],
    ),
    "the next actions are averaged: the values are those of a random policy, not of the best": (
        "summary",
        ["mean"],
    ),
    "the worst next action is taken: min stands where max should": ("summary", ["min"]),
    "the maximum runs over unavailable actions too": ("ignores_mask", [True]),
    "rewards are clipped to ±1": ("paid", [lambda rewards, ends: rewards.clip(-1, 1)]),
    "rewards are replaced by their signs": ("paid", [lambda rewards, ends: np.sign(rewards)]),
    "rewards are cut to integers": ("paid", [lambda rewards, ends: np.trunc(rewards)]),
    "the rewards' sign is flipped": ("paid", [lambda rewards, ends: -rewards]),
    LAST_REWARD_DROPPED: ("paid", [lambda rewards, ends: rewards * ~ends]),
}


def faulty_learners(count: int) -> Iterator[tuple[tuple[str, ...], QLearner]]:
    """Every learner with that many of the faults, and their causes."""
    for causes in combinations(FAULTS, count):
        switches, settings = zip(*map(FAULTS.get, causes), strict=True)
        # A kept state makes the targets so noisy that a second fault may fit by chance.
        if len(set(switches)) < count or (count > 1 and "keeps_final_state" in switches):
            continue
        for chosen in product(*settings):
            yield causes, QLearner(**dict(zip(switches, chosen, strict=True)))
