"""A proof for every finite MDP, against trying the same claim on 1,000 small exact models."""

from collections.abc import Iterator
from functools import partial

from benchmarks.harness import Comparison, best_time
from mvexact.symbolic import prove
from mvexact.symbolic.counterexamples import search
from mvexact.symbolic.derivations import read_steps

LEMMAS = {
    "the performance difference of η": "eta[b] - eta == mean[b](Alam) + lam*(J[b] - J)**2",
    "Sobel's equation": "var == value((R + gamma*next(V) - V)**2, gamma**2)",
    "the policy Hessian": "grad(grad(J)) == mean((psi**2 + grad(psi))*Q + 2*psi*grad(Q))",
    "a simulation bound": "abs(V[@m] - V) <= value[@m](abs(P[@m](R + gamma*next(V)) - Q))",
}


def comparisons() -> Iterator[Comparison]:
    for name, text in LEMMAS.items():
        ((claim, scope, _),) = read_steps(text, "")
        peer_seconds, found = best_time(partial(search, claim, scope, 0))
        our_seconds, verdict = best_time(partial(prove, text))
        assert verdict and found.failure is None
        yield Comparison(f"prove {name}", "1,000 exact models", peer_seconds, our_seconds, None)
