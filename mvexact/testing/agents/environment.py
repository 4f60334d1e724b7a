"""A probe as a Gymnasium environment. Importing this needs Gymnasium.

Unlike `to_gymnasium` it compiles nothing, and refuses what a correct collector never does.
"""

from bisect import bisect
from itertools import accumulate
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete

from mvexact.arithmetic.systems import Mask, show
from mvexact.testing.agents.probes import Probe


class ProbeEnvironment(gymnasium.Env[Any, Any]):
    """As under Gymnasium's `TimeLimit`, a step at the limit is truncated even if it terminates."""

    def __init__(self, probe: Probe, is_one_hot: bool, seed: int) -> None:
        mdp, self._time_limit = probe.mdp, probe.time_limit
        self._outcomes, self._available = list(mdp.outcomes), mdp.available
        self._initial = mdp.initial.tolist()
        self._one_hot = np.eye(mdp.n_states, dtype=np.float32) if is_one_hot else None
        self.observation_space = (
            Box(0, 1, (mdp.n_states,)) if is_one_hot else Discrete(mdp.n_states)
        )
        self.action_space = Discrete(mdp.n_actions, seed=seed)
        self.np_random = np.random.default_rng(seed)
        self._state, self._time, self._is_over = 0, 0, True

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._state, self._time, self._is_over = self._draw(self._initial), 0, False
        return self._observation(), self._info()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if self._is_over:
            raise gymnasium.error.ResetNeeded(
                "step() was called with no episode under way; call reset() first, and again "
                "after a step that is terminated or truncated."
            )
        position, offered = np.asarray(action).item(), np.flatnonzero(self.action_masks()).tolist()
        if position not in offered:
            raise gymnasium.error.InvalidAction(
                f"action is {show(position)}, but state {self._state} offers only {offered}."
            )
        outcomes = self._outcomes[self._state][int(position)]
        drawn = outcomes[self._draw([each.probability for each in outcomes])]
        self._state, self._time = drawn.next_state, self._time + 1
        truncated = self._time == self._time_limit
        self._is_over = drawn.terminated or truncated
        return self._observation(), float(drawn.reward), drawn.terminated, truncated, self._info()

    def action_masks(self) -> Mask:
        return np.array(self._available[self._state])

    def _draw(self, probabilities: list[Any]) -> int:
        return bisect(list(accumulate(probabilities[:-1])), self.np_random.random())

    def _observation(self) -> Any:
        return self._state if self._one_hot is None else self._one_hot[self._state].copy()

    def _info(self) -> dict[str, Any]:
        return {"action_mask": self.action_masks().astype(np.int8)}
