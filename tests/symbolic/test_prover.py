"""What the prover proves, refutes and leaves open."""

import pickle
import subprocess
import sys
from fractions import Fraction

import numpy as np
import pytest

import mvexact as mv
from mvexact.errors import InvalidArgument, LimitExceeded
from mvexact.symbolic import (
    J,
    M,
    R,
    V,
    Vlam,
    W,
    free,
    gamma,
    generic_mdp,
    generic_policy,
    lam,
    mean,
    nu2,
    prove,
    value,
)

FACTORED = "Vlam == (1 + 2*lam*J)*V - lam*M - lam*J**2/(1 - gamma)"


@pytest.mark.parametrize(
    "claim",
    [
        FACTORED,
        "value(1) == 1/(1 - gamma)",
        "mean((R - J)**3) == mean(R**3) - 3*J*nu2 - J**3",
        "J/(1 + lam*nu2) == J - J*lam*nu2/(1 + lam*nu2)",
        "abs(nu2) == nu2",
        "sigma2 <= nu2/(1-gamma)**2",
        "eta <= J",
        "Vlam <= V",
        "M >= (1 - gamma)*V**2",
        "W <= 4*Rmax**2/(1 - gamma)",
        "abs(Vlam) <= (Rmax + 4*lam*Rmax**2)/(1 - gamma)",
        "abs(J + V) <= abs(J) + abs(V)",
        "mean((R - J)**4) >= nu2**2",
        "1/(1 - gamma**2) <= 1/(1 - gamma)",
        "gamma - gamma**2 < 1/3",
        "1 + 2*lam*Rmax > 0",
    ],
)
def test_true_claims_are_proved(claim):
    found = prove(claim)
    assert found and found.steps and found.counterexample is None
    assert str(found).startswith("Proved: ")


@pytest.mark.parametrize(
    ("claim", "states"),
    [
        (FACTORED.replace("2*lam", "1*lam"), 1),
        (FACTORED.replace("1 + 2", "1 - 2"), 1),
        (FACTORED.replace("- lam*M", "+ lam*M"), 1),
        (FACTORED.replace("- lam*J", "+ lam*J"), 1),
        (FACTORED.replace("1 - gamma", "1 + gamma"), 1),
        ("sigma2 <= nu2/(1-gamma)", 2),
        ("J == (1 - gamma)*V", 2),
        ("nu2 == (1 - gamma)*W", 2),
        ("nu2 <= 0.99*Rmax**2", 2),
        ("eta < J", 1),
        ("gamma > 0", 1),
        ("gamma <= 0.999", 1),
        ("lam*nu2 <= 10000", 1),
        ("nu2/J >= 0", 1),
        ("J**2 >= 0.001*abs(J)", 1),
    ],
)
def test_false_claims_are_refuted_by_a_small_model(claim, states):
    found = prove(claim)
    assert found.verdict == "refuted" and not found and not found.steps
    assert found.counterexample.mdp.n_states <= states


def test_a_counterexample_can_be_replayed_from_what_is_printed():
    found = pickle.loads(pickle.dumps(prove("(1 - gamma)*Vlam <= eta")))
    example, text = found.counterexample, str(found)
    namespace = {"MDP": mv.MDP}
    exec(text[text.index("mdp = ") : text.index("With its")], namespace)
    mdp = namespace["mdp"]
    result = mv.evaluate(mdp, example.policy, example.risk_aversion)
    assert example.left == (1 - mdp.discount) * result.transformed_value[example.state]
    assert example.left > example.right == result.objective


@pytest.mark.parametrize(
    ("claim", "reason"),
    [
        ("J/J == 1", "divisor J"),
        ("gamma*V/gamma == V", "divisor gamma"),
        ("0*(1/(J - J)) == 0", "divides by"),
        ("mean((R - J)**4) <= 4/3*Rmax**4", "no sum of products"),
        ("nu2 <= (1 - 1e-30)*Rmax**2 + 1e9*abs(J)*Rmax + 1e30", "no sum of products"),
    ],
)
def test_a_failed_search_is_no_proof(claim, reason, monkeypatch):
    monkeypatch.setattr("mvexact.symbolic.counterexamples.MODELS_BY_SIZE", {1: 20, 2: 20})
    found = prove(claim)
    assert found.verdict == "undecided" and not found
    assert reason in found.tried[0] and "proves nothing" in found.tried[1]


def test_an_error_too_small_for_the_linear_program_is_not_proved():
    assert prove("nu2 <= (1 - 1e-30)*Rmax**2").verdict == "refuted"


@pytest.mark.parametrize("claim", ["nu2 <= J**2", "Rmax >= 2*J", "gamma >= 1/2", "eta >= 0"])
def test_a_bad_suggestion_from_the_linear_program_proves_nothing(claim, monkeypatch):
    def suggest_all(target, candidates, strict):
        return [(1, candidates), (-1, candidates)]

    monkeypatch.setattr("mvexact.symbolic.certificates._suggested", suggest_all)
    assert prove(claim).verdict == "refuted"


def test_a_claim_too_long_for_a_proof_is_still_searched():
    found = prove("(V + M + W + J + nu2 + sigma2 + lam + Rmax)**30 == 1")
    assert found.verdict == "refuted" and "too long" in found.tried[0]


def test_claims_built_in_python():
    assert prove(value(R - lam * (R - J) ** 2) == Vlam)
    assert prove(np.int64(2) * J * V + W == M + J**2 / (1 - gamma))
    assert prove(0.1 * nu2 == mean((R - J) ** 2) * Fraction(1, 10))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: prove(True), "give text"),
        (lambda: prove(J), "give text"),
        (lambda: prove("J == J", seed=-1), "seed"),
        (lambda: 0 <= nu2 <= 1, "one relation at a time"),
        (lambda: J != 0, "!="),
        (lambda: prove([]), "give text"),
        (lambda: next(R), "function of the state"),
        (lambda: V["b"]["@m"], "brackets already"),
        (lambda: V ^ 2, "no power"),
        (lambda: V[0], "name of a policy"),
        (lambda: prove("J == J", free=["y"]), "give text such as"),
        (lambda: prove(free("f")[0] == free("f(s)")[0]), "declared in two ways"),
        (lambda: generic_policy(generic_mdp(1, 2), "r"), "r_0_0 already"),
        (lambda: nu2**0.5, "whole number"),
        (lambda: J + float("nan"), "finite"),
    ],
)
def test_bad_claims_say_what_is_wrong(build, message):
    with pytest.raises(InvalidArgument, match=message):
        build()


def test_proving_and_refuting_need_no_compiler():
    script = (
        "import sys; from mvexact.symbolic import prove; "
        f"assert prove({FACTORED!r}) and not prove('V == M') and 'numba' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_generic_model_has_a_free_symbol_for_every_entry():
    mdp = generic_mdp(3, 2, rewards="transition")
    entries = [*mdp.transitions.flat, *mdp.table.reward, *mdp.initial, mdp.discount]
    assert len(set().union(*(each.free_symbols for each in entries))) == 12 + 18 + 2 + 1
    with pytest.raises(LimitExceeded, match="500 transitions"):
        generic_mdp(10**6, 2)
    with pytest.raises(LimitExceeded, match="5 connected states"):
        mdp = generic_mdp(5, 2)
        _ = mv.evaluate(mdp, generic_policy(mdp)).value


def test_a_generic_policy_leaves_unavailable_actions_out():
    mdp = mv.MDP.from_outcomes([[[(1, 0, 1)], [(1, 0, 0)], []]], "1/2")
    policy = generic_policy(mdp)
    assert str(policy.tolist()) == "[[pi_0_0, 1 - pi_0_0, 0]]"
    assert mv.evaluate(mdp, policy).mean_reward == policy[0, 0]
