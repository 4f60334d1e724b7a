"""`prove`: a proof for every finite MDP, a counterexample, or an honest "undecided"."""

from dataclasses import dataclass
from typing import Literal

from mvexact.arithmetic.systems import show
from mvexact.errors import InvalidArgument
from mvexact.model.validation import read_count
from mvexact.symbolic.counterexamples import MODELS_BY_SIZE, Counterexample, search
from mvexact.symbolic.grammar import parse_claim
from mvexact.symbolic.proofs import NoProof, proof
from mvexact.symbolic.terms import Claim

_SCOPE = "in every finite MDP and state, for every policy, 0 <= gamma < 1 and lam >= 0"


@dataclass(frozen=True, eq=False)
class Verdict:
    """`steps` if it is proved; else what was `tried`, and a `counterexample` if it is refuted."""

    claim: str
    verdict: Literal["proved", "refuted", "undecided"]
    steps: tuple[str, ...] = ()
    counterexample: Counterexample | None = None
    tried: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        """Whether the claim is proved, so that `assert prove(...)` means what it says."""
        return self.verdict == "proved"

    def __repr__(self) -> str:
        lines = [f"{self.verdict.capitalize()}: {self.claim}"]
        if self.verdict == "proved":
            lines += [f"  {number}. {step}" for number, step in enumerate(self.steps, start=1)]
            lines.append(f"It holds {_SCOPE}.")
        lines += self.tried
        if self.counterexample is not None:
            lines.append(repr(self.counterexample))
        return "\n".join(lines)


def prove(claim: str | Claim, *, seed: int = 0) -> Verdict:
    """Decide an identity or inequality for every finite MDP and policy.

    Parameters
    ----------
    claim : str or Claim
        In V, M, W, Vlam, J, nu2, eta, sigma2, gamma, lam, Rmax, and value(), mean() and abs(). A
        claim about vectors is about each of their entries.
    seed : int
        It fixes the models that are searched for a counterexample.

    Returns
    -------
    Verdict
        "proved", "refuted" or "undecided". It is true only if the claim is proved.

    Examples
    --------
    >>> prove("nu2 == mean(R**2) - J**2").verdict
    'proved'
    >>> prove("M == V**2").counterexample.mdp.n_states
    1
    """
    seed = read_count(seed, "seed", least=0)
    if isinstance(claim, str):
        claim = parse_claim(claim)
    if not isinstance(claim, Claim):
        raise InvalidArgument(
            f'claim is {show(claim)}; give text such as "eta <= J", or compare terms made of the '
            "names in mvexact.symbolic."
        )
    try:
        return Verdict(str(claim), "proved", tuple(proof(claim)))
    except NoProof as reason:
        no_proof = f"No proof: {reason}."
    counterexample = search(claim, seed)
    if counterexample is not None:
        return Verdict(str(claim), "refuted", counterexample=counterexample, tried=(no_proof,))
    searched = (
        f"No counterexample: it did not fail on {sum(MODELS_BY_SIZE.values()):,} exact models of 1 "
        f"to {max(MODELS_BY_SIZE)} states (seed {seed}), which proves nothing."
    )
    return Verdict(str(claim), "undecided", tried=(no_proof, searched))
