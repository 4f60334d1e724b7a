"""The claims about evaluating a policy and about the optimum: chapters 1 to 4 of Eldowa (2021)."""

from mvexact.theory.claims import estimation, foundations, volatility

ROWS = (*foundations.ROWS, *volatility.ROWS, *estimation.ROWS)
