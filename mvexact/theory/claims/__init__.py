"""The registry of claims, which `mvexact claims`, verify/ and docs/claims.md all read."""

from mvexact.theory.claims import evaluation, learning
from mvexact.theory.claims.record import Claim, Method, Tightness, Verdict

__all__ = ["CLAIMS", "Claim", "Method", "Tightness", "Verdict"]

CLAIMS: dict[str, Claim] = {claim.name: claim for claim in (*evaluation.ROWS, *learning.ROWS)}
