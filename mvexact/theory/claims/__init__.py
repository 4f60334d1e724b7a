"""The registry of claims, which `mvexact claims`, verify/ and docs/claims.md all read."""

from mvexact.theory.claims import actor, critic, estimation, foundations, sarsa, volatility
from mvexact.theory.claims.record import Claim, Method, Tightness, Verdict

__all__ = ["CLAIMS", "Claim", "Method", "Tightness", "Verdict"]

ROWS = tuple(
    claim
    for topic in (foundations, volatility, estimation, critic, actor, sarsa)
    for claim in topic.ROWS
)
CLAIMS: dict[str, Claim] = {claim.name: claim for claim in ROWS}
