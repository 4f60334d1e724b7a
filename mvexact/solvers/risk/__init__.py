"""Risk measures of one policy's step reward and return. Each takes an evaluation."""

from mvexact.solvers.risk.moments import return_moments

__all__ = ["return_moments"]
