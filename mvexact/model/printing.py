"""A model as the Python that rebuilds it."""

from fractions import Fraction
from typing import TYPE_CHECKING, Any

from mvexact.arithmetic.systems import Scalar, System
from mvexact.model.table import Outcomes

if TYPE_CHECKING:
    from mvexact.model.mdp import MDP


def model_code(mdp: "MDP") -> str:
    def plain(number: Scalar) -> Any:
        if not isinstance(number, Fraction) and not getattr(number, "is_Rational", False):
            return number
        return int(number) if number.denominator == 1 else str(number)

    lines = ["MDP.from_outcomes(["]
    for row in Outcomes(mdp.table, mdp.table.probability):
        listed = [[(plain(p), s, plain(r), end) for p, s, r, end in pair] for pair in row]
        lines.append(f"    {listed},")
    options = {
        "discount": plain(mdp.discount),
        "initial": [plain(mass) for mass in mdp.initial_weights.tolist()],
        "states": None if mdp.states == tuple(range(mdp.n_states)) else list(mdp.states),
        "actions": None if mdp.actions == tuple(range(mdp.n_actions)) else list(mdp.actions),
        "exact": True if mdp.system is System.EXACT else None,
    }
    given = ", ".join(f"{key}={value!r}" for key, value in options.items() if value is not None)
    return "\n".join([*lines, f"], {given})"])
