"""The claims about evaluation."""

from mvexact.theory.claims.record import Claim

ROWS: tuple[Claim, ...] = ()
