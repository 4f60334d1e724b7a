"""The lemmas of RL papers, their usual slips, and what the verdicts say."""

import json
import pickle
import re
from fractions import Fraction

import pytest
from typer.testing import CliRunner

import mvexact as mv
from mvexact.cli.app import app
from mvexact.errors import InvalidFile
from mvexact.symbolic import A, E, J, P, Q, R, V, free, gamma, mean, pi, prove, value
from tests.symbolic.judge import FREE

DELTA = "(R + gamma*next(V) - V)"
BACKUPS = "P[@m](R + gamma*next(V)) - P(R + gamma*next(V))"


@pytest.mark.parametrize(
    "claim",
    [
        "V[b] - V == value[b](A)",
        "eta[b] - eta == mean[b](Alam) + lam*(J[b] - J)**2",
        f"var == value({DELTA}**2, gamma**2)",
        "grad(eta) == mean(psi*Qlam)",
        "grad(J) == mean(psi*(Q - f))",
        "grad(grad(J)) == mean((psi**2 + grad(psi))*Q + 2*psi*grad(Q))",
        "value(R + gamma*next(f) - f) == V - f",
        "V - value(R, c) == (gamma - c)*value(next(V), c)",
        "E(pi[b]/pi * (R + gamma*next(V[b]) - V[b])) == 0",
        "J[b] == (1 - gamma)*start(E[b](q)) + mean[b](R + gamma*next(E[b](q)) - q)",
        "eta >= mean(R - lam*(R - y)**2)",
        f"V[@m] - V == value[@m]({BACKUPS})",
        "mean(psi**2) == -mean(grad(psi))",
        "value(R, 0) == E(R)",
        "value(value(f, gamma)) == value(value(f), 1*gamma)",
        "E(pi/(pi + pi[b])) + E(pi[b]/(pi + pi[b])) == 1",
        "value(abs(f) - gamma*abs(next(f))) == abs(f)",
        "V**2 <= E(Q**2)",
        f"mean({DELTA}**2) >= mean(P({DELTA})**2)",
        "mean(f*R)**2 <= mean(f**2)*mean(R**2)",
        "mean(abs(f + R)) <= mean(abs(f)) + mean(abs(R))",
        "abs(V[b] - V) <= value[b](abs(A))",
        "abs(Q[b@m]) <= Rmax/(1 - gamma)",
        "sum_a(pi[b]**2/pi) >= 1",
        "var <= W/(1 - gamma)",
        "start(var) <= sigma2",
        "mean(abs(q))**2 <= mean(q**2)",
        "X/(1 + X) < 1",
        "sum_a(q**2) >= E[b](q**2)",
        "E(A**2) <= var",
        "gamma*mean(E(next(f))**2) <= mean(f**2)",
        "value(f**2) >= f**2",
        "mean(f**2) >= (1 - gamma)*start(f**2)",
        "E[b](pi/b*Q) == V",
        "let rho = pi(a|s)/mu(a|s); E[mu](rho*Q(s,a)) = V(s)",
        "sum_a(abs(pi - pi[b])) <= 2",
        "abs(sum_a(q)) <= sum_a(abs(q))",
        "abs(J[b] - J) <= Rmax/(1 - gamma)*mean[b](sum_a(abs(pi - pi[b])))",
        "E[b]((pi/pi[b]*Q)**2) >= E(abs(Q))**2",
    ],
)
def test_lemmas_are_proved(claim):
    assert prove(claim, free=FREE)


@pytest.mark.parametrize(
    ("claim", "remark"),
    [
        ("eta[b] - eta == mean[b](Alam)", "lacks the term lam*(J[b] - J)**2."),
        ("grad(J) == mean(psi*(Q - q))", "lacks the term mean(psi*q)."),
        ("start(V[b] - V) == mean[b](A)", "lacks the factor 1/(1 - gamma)."),
        ("E(next(V)) == J", "lacks the term E(next(V)) - J."),
        ("value(f) == f + value(next(f))", "lacks the term -(1 - gamma)*value(next(f))."),
        ("J[b] - J == mean(A)", "The right side is always 0."),
        ("V[pi'] == V", "pi_prime = "),
        ("V[b] == value[b](A)", "lacks the term V."),
        ("J[b] - J == mean(pi[b]/pi * A)", "b = "),
        (f"var == value({DELTA}**2, gamma)", "in state 0"),
        (f"V[@m] - V == value({BACKUPS})", "m = MDP"),
        ("Q == R + gamma*next(V)", "with reward"),
        ("grad(W) == grad(M) - 2*J*grad(V)", "dpi = "),
        ("grad(J[b]) == grad(J)", "dpi = "),
        ("sum_a(1) == next(sum_a(1))", "[]"),
        ("pi/(1 + pi) > 0", "for action"),
        ("mean(abs(V)) == abs(mean(V))", "lacks"),
        ("abs(V)*next(abs(V)) == V*next(V)", "next state"),
        ("gamma*(1 + value(next(f**2))) > 0", "discount=0"),
        ("abs(R) + P[@m](R) <= Rmax", "m = MDP"),
    ],
)
def test_slips_are_refuted_by_a_small_model(claim, remark):
    found = prove(claim, free=FREE)
    assert found.verdict == "refuted" and remark in str(found)
    assert found.counterexample.mdp.n_states <= 2 and found.counterexample.mdp.n_actions <= 2


@pytest.mark.parametrize(
    ("claim", "reason"),
    [
        ("A/A == 1", "divisor A"),
        ("E(q/E(q)) == 1", "divisor E(q)"),
        ("mean(R/R) == 1", "divisor R"),
        ("E(psi/psi) == 1", "divisor psi"),
        ("(1 - pi)/(1 - pi) == 1", "divisor 1 - pi"),
        ("(V - value(R, c))/(gamma - c) == value(next(V), c)", "divisor gamma - c"),
        ("(V - E(R))/gamma == E(next(V))", "divisor gamma"),
        ("value(1, 1 - c) == 1/c", "discount 1 - c"),
        ("value(R, -gamma) == value(R, -gamma)", "discount -gamma"),
    ],
)
def test_what_may_be_undefined_is_not_proved(claim, reason, monkeypatch):
    monkeypatch.setattr("mvexact.symbolic.counterexamples.MODELS_BY_SIZE", {2: 5})
    found = prove(claim, free=FREE)
    assert found.verdict == "undecided" and reason in found.tried[0]


@pytest.mark.parametrize("claim", ["gamma <= 0.999999", "lam <= 1e6", "(gamma - 0.37)**2 > 0"])
def test_the_search_looks_beside_the_claims_own_numbers(claim, monkeypatch):
    monkeypatch.setattr("mvexact.symbolic.counterexamples.MODELS_BY_SIZE", {2: 5})
    assert prove(claim).verdict == "refuted"


def test_a_proof_that_a_model_contradicts_is_never_given(monkeypatch):
    monkeypatch.setattr("mvexact.symbolic.verdicts.proof", lambda *given, persists: [])
    with pytest.raises(AssertionError, match="a proof and a counterexample"):
        prove("V == M")


def test_a_verdict_states_what_it_assumes():
    assert prove("E[b](q) == E[b](q)", free=FREE).assumptions == ()
    (ratio,) = prove("E[b](pi/pi[b]*q) == E(q)", free=FREE).assumptions
    assert "pi[b] > 0" in ratio
    found = prove("c*value(1, c) >= 0", free=FREE)
    assert found and "0 <= c < 1" in str(found) and not prove("c >= 0", free=FREE)


def test_a_counterexample_replays_with_evaluate():
    found = pickle.loads(pickle.dumps(prove("V[b@m] - V == value[b](A)")))
    example, text, shown = found.counterexample, str(found), {"MDP": mv.MDP}
    exec(text[text.index("mdp = ") : text.index("With ")], shown)
    old = mv.evaluate(shown["mdp"], shown.get("pi"))
    new = mv.evaluate(shown["m"], shown.get("b"))
    assert example.left == (new.value - old.value)[example.state] != example.right
    assert isinstance(example.left, Fraction) and example.policies.keys() == {"b"}


def test_an_undecided_inequality_says_how_near_it_came(monkeypatch):
    monkeypatch.setattr("mvexact.symbolic.counterexamples.MODELS_BY_SIZE", {1: 30})
    claim = "mean((R - J)**4) <= 4/3*Rmax**4"
    steered = prove(claim)
    monkeypatch.setattr("mvexact.symbolic.counterexamples.STEERED_WALKS", 0)
    blind = prove(claim)
    assert steered.verdict == "undecided" and f"held on {steered.held_on} exact" in str(steered)
    assert blind.held_on < steered.held_on and 0 < steered.gap < blind.gap


def test_a_proof_uses_the_users_names():
    found = prove("free phi(s); let δ = R + gamma*next(phi) - phi; value[mu](δ) == V[mu] - phi")
    assert "δ = R + gamma*next(phi) - phi" in found.steps[0]
    assert "value[mu](phi - gamma*next(phi)) = phi" in found.steps[1]
    assert r"{\delta} = R + \gamma \, {\phi}(s') - {\phi}" in found.latex
    assert found.latex.isascii() and found.latex.count("$") % 2 == 0


@pytest.mark.parametrize(
    ("text", "latex"),
    [
        ("J - (V - M)", "J - (V - M)"),
        ("(J + V)*2", r"(J + V) \cdot 2"),
        ("V[b]**2/(1 - gamma)", r"\frac{(V^{b})^{2}}{1 - \gamma}"),
        ("(-J)**2 - nu2[b@m]", r"(-J)^{2} - {\nu^2}^{b}_{m}"),
        ("grad(J)**2", r"(\nabla J)^{2}"),
        ("grad(J)*V", r"(\nabla J) \, V"),
        ("P[@m](next(V - M))", r"\mathbb{E}_{m}[(V - M)(s') \mid s, a]"),
    ],
)
def test_latex_keeps_the_brackets_that_matter(text, latex):
    assert prove(f"{text} == {text}").latex.startswith(f"Proved: ${latex} = {latex}$")


def test_lemmas_built_in_python():
    f, c = free("f(s), c")
    assert prove(V["b"] - V == value["b"](A))
    assert prove(value["@m"](R + gamma * next(f) - f) == V["@m"] - f)
    assert prove(V - value(R, c) == (gamma - c) * value(next(V), c))
    chain = prove([E(pi["b"] / pi * A) == E["b"](Q) - V, mean(P(R)) == J, "J == V"])
    assert [part.verdict for part in chain.parts] == ["proved", "proved", "refuted"]


DERIVATION = """\
# The performance-difference lemma
let delta = R + gamma*next(V) - V
value[b](A) = value[b](delta)
            = V[b] + value[b](next(V) - V)   # a γ is lost
            = V[b] - V
"""


def test_each_step_of_a_file_gets_a_verdict(tmp_path):
    path = tmp_path / "steps.txt"
    path.write_text(DERIVATION, encoding="utf-8-sig", newline="\r\n")
    found = prove(path)
    assert [part.verdict for part in found.parts] == ["proved", "refuted", "refuted"]
    assert not found and "the first that fails is step 2 (line 4)" in str(found)
    assert found.counterexample is found.parts[1].counterexample
    assert prove(DERIVATION.replace("(next", "(gamma*next"))
    path.write_text("J == J\nJ == next(Q)")
    with pytest.raises(InvalidFile, match=r"steps\.txt: line 2, at character 6"):
        prove(path)


def test_the_command_line(tmp_path):
    def run(*words, status):
        result = CliRunner().invoke(app, ["prove", *words])
        assert result.exit_code == status, result.output
        return result.output

    (path := tmp_path / "steps.txt").write_text(DERIVATION, encoding="utf-8")
    assert re.search(r"1\. proved.*\n.*2\. refuted", run(str(path), status=1))
    assert r"\nabla J" in run("grad(J) = mean(psi*(Q - f))", "--free", "f(s)", "--latex", status=0)
    shown = json.loads(run("V == V == V[b@m] + y*f", "--free=y", "--free=f(s)", "--json", status=1))
    example = shown["parts"][1]["counterexample"]
    assert [set(example[x]) for x in ("policies", "models", "free")] == [{"b"}, {"m"}, {"y", "f"}]
    assert "neither a file nor a claim" in run("missing.txt", status=2)
