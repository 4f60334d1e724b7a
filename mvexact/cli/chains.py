"""The report of `chain`."""

import math
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any

from typer import echo

from mvexact.cli.entries import entries
from mvexact.cli.evaluations import collect
from mvexact.cli.inputs import Problem
from mvexact.cli.settings import print_settings, settings_fields
from mvexact.cli.terminal import (
    ABRIDGED,
    GAP,
    TABLE_DIGITS,
    abridged,
    number,
    print_json,
    print_table,
)
from mvexact.core.evaluation import Evaluation, evaluate
from mvexact.core.tables import OF_THE_CHAIN
from mvexact.io.results_csv import write_csv
from mvexact.model.validation import position_of
from mvexact.solvers.arguments import is_time_varying
from mvexact.solvers.chains import (
    HITTING_QUANTITIES,
    ChainStructure,
    Hitting,
    chain_structure,
    hitting,
)

_BY_STATE, _FROM_START = HITTING_QUANTITIES[:2], HITTING_QUANTITIES[2:]


def report(
    problem: Problem,
    result: Evaluation,
    targets: list[str],
    termination: bool,
    csv: Path | None,
    *,
    as_json: bool,
) -> None:
    states = result.mdp.states
    labels = [states[position_of(target, states, "--target")] for target in targets]
    hit = hitting(result, labels, termination=termination) if labels or termination else None
    if is_time_varying(result) and hit:  # the hit is then all that there is to report
        structure, endless = None, result
    else:
        structure = chain_structure(result)
        endless = evaluate(result.mdp, result.policy, tolerance=result.tolerance)
    if csv:
        columns = collect(endless, OF_THE_CHAIN if structure else [])[0]
        columns |= {name: getattr(hit, name) for name in _BY_STATE if hit}
        write_csv(csv, columns, state=states)
    if as_json:
        fields = {**settings_fields(problem), "policy": result.policy}
        distributions, notes = collect(endless, OF_THE_CHAIN if structure else [])
        bounds = {name: endless.error_bound(name) for name in distributions}
        fields |= (vars(structure) if structure else {}) | distributions | dict.fromkeys(notes)
        if hit:
            fields |= {"targets": labels, "termination": termination}
            fields |= {name: getattr(hit, name) for name in HITTING_QUANTITIES}
            bounds |= {name: hit.error_bound(name) for name in HITTING_QUANTITIES}
        print_json(fields | {"error_bound": bounds, "notes": notes})
        return
    distributions, notes = collect(endless, [_distribution_of(structure)] if structure else [])
    table = _state_table(endless, list(distributions), hit)  # may fail, so before any output
    summary = _summary(result, hit, [*labels, *["termination"] * termination]) if hit else []
    print_settings(problem)
    if structure:
        _print_classes(structure)
    print_table(summary)
    print_table(table[1:], table[0], right=range(1, len(table[0])))
    if structure and structure.can_terminate:
        echo("Termination is no state. The mass that the distribution lacks has terminated.")
    if None in abridged(len(states)):
        echo(ABRIDGED)
    for name, reason in notes.items():
        echo(f"No {name}: {reason}")


def _distribution_of(structure: ChainStructure) -> str:
    """The one to print: stationary if the long run does not depend on the start."""
    is_unique = len(structure.recurrent_classes) == 1 and not structure.can_terminate
    return "stationary_distribution" if is_unique else "long_run_distribution"


def _print_classes(structure: ChainStructure) -> None:
    classes, periods = structure.recurrent_classes, structure.periods
    rows = [
        [GAP] * 4
        if index is None
        else ["recurrent", periods[index], f"{len(classes[index]):,}", _listed(classes[index])]
        for index in abridged(len(classes))
    ]
    if transient := structure.transient_states:
        rows.append(["transient", "", f"{len(transient):,}", _listed(transient)])
    print_table(rows, ["class", "period", "size", "states"], right=[1, 2])


def _listed(labels: Sequence[Hashable]) -> str:
    shown = labels if len(labels) <= 16 else [*labels[:6], GAP, labels[-1]]
    return ", ".join(map(str, shown))


def _hit_number(result: Evaluation, hit: Hitting, name: str, value: Any, digits: int) -> str:
    if value == math.inf:
        return "∞"
    if not isinstance(value, float):
        return number(value, digits)
    bound = min(hit.noise_level(name) or result.tolerance * value, hit.error_bound(name))
    return number(value, digits, bound)


def _summary(result: Evaluation, hit: Hitting, targets: list[Hashable]) -> list[tuple[str, str]]:
    rows = [("targets", _listed(targets))]
    for name in _FROM_START:
        rows.append((name, _hit_number(result, hit, name, getattr(hit, name), 12)))
    return rows


def _state_table(result: Evaluation, names: list[str], hit: Hitting | None) -> list[list[Any]]:
    """The headers, and then a row for each state."""
    columns = _BY_STATE if hit else ()
    table: list[list[Any]] = [["state", *names, *columns]]
    for state in abridged(result.mdp.n_states):
        if state is None:
            table.append([GAP] * len(table[0]))
            continue
        found = (entry for name in names for entry in entries(result, name, [state]))
        cells = [number(value, TABLE_DIGITS, bound) for _, value, bound in found]
        if hit:
            cells += [
                _hit_number(result, hit, name, getattr(hit, name)[state], TABLE_DIGITS)
                for name in columns
            ]
        table.append([result.mdp.states[state], *cells])
    return table
