"""A model as a Gymnasium environment. Importing this needs Gymnasium."""

from typing import Any

import gymnasium
import numpy as np

from mvexact.arithmetic.systems import show
from mvexact.compiled import loop
from mvexact.errors import InvalidArgument
from mvexact.lazy import lazy
from mvexact.model.mdp import MDP
from mvexact.model.table import Outcome
from mvexact.model.validation import read_horizon
from mvexact.simulation.episodes import sampled_model
from mvexact.simulation.tables import action_table, draw


@loop
def _outcome(table: Any, row: int, number: float) -> tuple[int, float, bool]:
    entry = table.entries[draw(table, row, number)]
    return entry.onward, entry.reward, entry.ended


class Environment(gymnasium.Env[int, int]):
    """What `to_gymnasium` returns. `mdp` is the model in floats."""

    def __init__(self, mdp: MDP, horizon: int | None) -> None:
        self.mdp = mdp = sampled_model(mdp)
        self.observation_space = gymnasium.spaces.Discrete(mdp.n_states)  # type: ignore[assignment]
        self.action_space = gymnasium.spaces.Discrete(mdp.n_actions)  # type: ignore[assignment]
        self.initial_state_distrib = mdp.initial
        self._horizon = read_horizon(horizon)
        self._table = action_table(mdp, ended=np.zeros(mdp.n_states, dtype=bool))
        fallback = mdp.available.argmax(axis=1)[:, None]
        self._taken = np.where(mdp.available, np.arange(mdp.n_actions), fallback)
        self._state: int | None = None
        self._time = 0

    @lazy
    def P(self) -> dict[int, dict[int, list[Outcome]]]:
        """`P[s][a]` lists (probability, next state, reward, terminated), as in FrozenLake."""
        return {
            state: {action: outcomes[taken] for action, taken in enumerate(self._taken[state])}
            for state, outcomes in enumerate(self.mdp.outcomes)
        }

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        state, _, _ = _outcome(self._table, self._table.start, self.np_random.random())
        self._state, self._time = state, 0
        return state, self._info(state)

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        if self._state is None:
            raise gymnasium.error.ResetNeeded("no episode is under way; call reset() first.")
        if not self.action_space.contains(action):
            raise InvalidArgument(
                f"action is {show(action)}; it must be a position in mdp.actions, "
                f"from 0 to {self.mdp.n_actions - 1}."
            )
        taken = int(self._taken[self._state, int(action)])
        row = self._state * self.mdp.n_actions + taken
        state, reward, terminated = _outcome(self._table, row, self.np_random.random())
        self._time += 1
        self._state = None if terminated else state
        truncated = self._time == self._horizon and not terminated
        return state, reward, terminated, truncated, self._info(state) | {"action": taken}

    def _info(self, state: int) -> dict[str, Any]:
        return {"action_mask": self.mdp.available[state].astype(np.int8)}
