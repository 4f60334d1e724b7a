"""The claims about learning: chapter 5 and the appendices of Eldowa (2021), and linear SARSA."""

from mvexact.theory.claims import actor, critic, sarsa

ROWS = (*critic.ROWS, *actor.ROWS, *sarsa.ROWS)
