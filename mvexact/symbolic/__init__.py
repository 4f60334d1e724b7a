"""The oracle for other people's derivations."""

from mvexact.symbolic.counterexamples import Counterexample
from mvexact.symbolic.generic import generic_mdp, generic_policy
from mvexact.symbolic.grammar import parse_claim, parse_expression
from mvexact.symbolic.prover import Verdict, prove
from mvexact.symbolic.terms import (
    Claim,
    J,
    M,
    R,
    Rmax,
    V,
    Vlam,
    W,
    eta,
    gamma,
    lam,
    mean,
    nu2,
    sigma2,
    value,
)

__all__ = [
    "Claim",
    "Counterexample",
    "J",
    "M",
    "R",
    "Rmax",
    "V",
    "Verdict",
    "Vlam",
    "W",
    "eta",
    "gamma",
    "generic_mdp",
    "generic_policy",
    "lam",
    "mean",
    "nu2",
    "parse_claim",
    "parse_expression",
    "prove",
    "sigma2",
    "value",
]
