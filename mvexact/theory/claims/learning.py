"""The claims about learning."""

from mvexact.theory.claims.record import Claim

ROWS: tuple[Claim, ...] = ()
