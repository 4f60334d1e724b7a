"""The bounds on learning: the critic, the actor and linear SARSA, with their constants."""
