"""The report of `evaluate` and `optimize`."""

from collections.abc import Iterator, Sequence
from typing import Any

from typer import echo

from mvexact.arithmetic.systems import System
from mvexact.cli.inputs import Problem
from mvexact.cli.settings import print_settings, settings_fields
from mvexact.cli.terminal import GAP, abridged, number, print_json, print_table, printable
from mvexact.core.evaluation import Evaluation
from mvexact.core.quantities import PER_ACTION, PER_STATE, QUANTITIES, SCALAR
from mvexact.errors import InvalidArgument, MvexactError
from mvexact.model.validation import read_choice

SCALARS = ["expected_return", "mean_reward", "volatility", "objective"]
_PER_STATE = [
    "value",
    "second_moment_value",
    "volatility_value",
    "transformed_value",
    "discounted_distribution",
]
_ESSENTIAL = ["value", "transformed_value"]
_TABLE_DIGITS = 9

Results = dict[str, Any]


def report(
    problem: Problem, result: Evaluation, asked: list[str] | None, *, as_json: bool, as_latex: bool
) -> None:
    if as_json and as_latex:
        raise InvalidArgument("both --json and --latex are given; choose one.")
    names = [
        read_choice(name.replace("-", "_"), "--quantity", list(QUANTITIES)) for name in asked or []
    ]
    usual = list(QUANTITIES) if as_json else SCALARS + _PER_STATE
    if not as_json and result.risk_aversion == 0:
        usual.remove("transformed_value")
    results, notes = collect(result, names or usual, essential=names or _ESSENTIAL)
    if as_json:
        print_json(evaluation_fields(result, results, notes))
    elif as_latex:
        _print_latex(result, results)
    else:
        print_settings(problem)
        print_scalars(result, results)
        _print_arrays(result, results, with_actions=problem.policy_name == "optimal")
        for reason in dict.fromkeys(notes.values()):
            missing = ", ".join(QUANTITIES[name].symbol for name in notes if notes[name] == reason)
            echo(f"No {missing}: {printable(reason)}")


def collect(
    result: Evaluation, names: Sequence[str], essential: Sequence[str] = ()
) -> tuple[Results, dict[str, str]]:
    """The attributes that exist, and why each of the others does not."""
    results, notes = {}, {}
    for name in sorted(names, key=lambda name: name not in essential):
        try:
            results[name] = getattr(result, name)
        except MvexactError as error:
            if name in essential:
                raise
            notes[name] = str(error)
    return {name: results[name] for name in names if name in results}, notes


def evaluation_fields(result: Evaluation, results: Results, notes: dict[str, str]) -> Results:
    return {
        **settings_fields(result.mdp),
        "policy": result.policy,
        "risk_aversion": result.risk_aversion,
        **results,
        **dict.fromkeys(notes),
        "error_bound": {name: result.error_bound(name) for name in results},
        "notes": notes,
    }


def print_scalars(result: Evaluation, results: Results) -> None:
    print_table(
        (name, QUANTITIES[name].symbol, number(results[name], bound=_doubt(result, name)))
        for name in _of_kind(results, SCALAR)
    )


def _of_kind(results: Results, axes: int) -> list[str]:
    return [name for name in results if QUANTITIES[name].axes == axes]


def _doubt(result: Evaluation, name: str) -> float:
    """The error that limits the digits shown. On the dense route, tiny entries have their own."""
    return float(result.noise_level(name))


def _print_arrays(result: Evaluation, results: Results, with_actions: bool) -> None:
    mdp = result.mdp
    columns = _of_kind(results, PER_STATE) if result.system is System.FLOAT else []
    rows: list[list[Any]] = []
    for state in abridged(mdp.n_states) if columns or with_actions else []:
        if state is None:
            rows.append([GAP] * (1 + with_actions + len(columns)))
            continue
        action = [mdp.actions[result.policy[state].argmax()]] if with_actions else []
        cells = [
            number(results[name][state], _TABLE_DIGITS, _doubt(result, name)) for name in columns
        ]
        rows.append([mdp.states[state], *action, *cells])
    headers = ["state", *["action"] * with_actions, *(QUANTITIES[name].symbol for name in columns)]
    print_table(rows, headers, right=range(1 + with_actions, len(headers)))
    for name in results:
        if QUANTITIES[name].axes != SCALAR and name not in columns:
            symbol, doubt = QUANTITIES[name].symbol, _doubt(result, name)
            print_table(
                (GAP, "")
                if entry is None
                else (f"{symbol}({entry[0]})", number(entry[1], bound=doubt))
                for entry in _entries(result, name, abridged(mdp.n_states))
            )
    if rows and None in abridged(mdp.n_states):
        echo("Long tables are abridged; --json prints every state.")


def _entries(
    result: Evaluation, name: str, states: Sequence[int | None]
) -> Iterator[tuple[str, Any] | None]:
    """Each entry of an array with its labels; None at a gap."""
    mdp, array = result.mdp, getattr(result, name)
    for state in states:
        if state is None:
            yield None
        elif QUANTITIES[name].axes == PER_ACTION:
            for action in mdp.available[state].nonzero()[0].tolist():
                yield f"{mdp.states[state]}, {mdp.actions[action]}", array[state, action]
        else:
            yield str(mdp.states[state]), array[state]


def _print_latex(result: Evaluation, results: Results) -> None:
    import sympy
    from sympy.printing.latex import latex_escape

    greek = {sympy.Symbol("lam"): r"\lambda"}
    spelling = {
        "^λ": r"^{\lambda}",
        "²": "^2",
        "ν": r"\nu",
        "η": r"\eta",
        "σ": r"\sigma",
        "π": r"\pi",
    }
    spelling |= {
        "μ0·": r"\mu_0 \cdot ",
        "μ∞": r"\mu_\infty",
        "μ": r"\mu",
        "Var(G|s)": r"\operatorname{Var}G",
    }

    def formula(name: str, value: Any) -> str:
        if not isinstance(value, float):
            return str(sympy.latex(System.SYMBOLIC.scalar(value, name), symbol_names=greek))
        mantissa, _, exponent = number(value, bound=_doubt(result, name)).partition("e")
        return rf"{mantissa} \cdot 10^{{{int(exponent)}}}" if exponent else mantissa

    lines = []
    for name, value in results.items():
        symbol = QUANTITIES[name].symbol
        for plain, command in spelling.items():
            symbol = symbol.replace(plain, command)
        if QUANTITIES[name].axes == SCALAR:
            lines.append(f"{symbol} &= {formula(name, value)}")
            continue
        for label, entry in filter(None, _entries(result, name, range(result.mdp.n_states))):
            text = latex_escape(printable(label))
            lines.append(rf"{symbol}(\text{{{text}}}) &= {formula(name, entry)}")
    echo("\\begin{align*}\n" + " \\\\\n".join(lines) + "\n\\end{align*}")
