"""`python -m benchmarks.qvbs CHECKOUT` times 17 queries of the field's benchmark set beside Storm.

The models and published answers are those of the Quantitative Verification Benchmark Set
(Hartmanns, Klauck, Parker, Quatmann and Ruijters, TACAS 2019; CC BY 4.0). CHECKOUT is a copy of
github.com/ahartmanns/qcomp, at c7324a3.

Neither side's time includes building its model. Ours is `optimize` and reading the answer, with
nothing cached. Reading a file finds the states that cannot reach the goal, so that search is in
Storm's time and not in ours.
"""

import argparse
import sys
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np
import stormpy
from scipy import sparse

import mvexact as mv
from benchmarks.harness import Comparison, best_time, print_table
from benchmarks.time_control import afresh

TOLERANCE = 1e-12
MAX_EXACT_STATES = 40_000
DISCOUNT, DISCOUNTED_TOLERANCE = 0.99, 1e-8
# Exact Storm had not finished this one after five minutes, so it has no ratio.
BEYOND_EXACT_STORM = "dtmc/herman/herman.11.prism"


class Case(NamedTuple):
    file: str
    constants: str
    query: str
    states: int
    published: float
    """The largest answer over the starts."""

    @property
    def name(self) -> str:
        return f"{Path(self.file).name} {self.constants} `{self.query}`"


CASES = [
    Case("dtmc/brp/brp.prism", "N=64,MAX=5", "P=? [F s=5]", 4_936, 4.482058790996953e-08),
    Case("dtmc/herman/herman.11.prism", "", 'R=? [F "stable"]', 2_048, 17.454545454545453),
    Case("dtmc/nand/nand.prism", "N=20,K=1", "P=? [F s=4 & z/N<0.1]", 78_332, 0.28641904638485044),
    Case(
        "dtmc/crowds/crowds.prism",
        "TotalRuns=5,CrowdSize=10",
        "P=? [F observe0>1]",
        104_512,
        0.10478678887151971,
    ),
    Case(
        "mdp/consensus/consensus.2.prism", "K=16", 'R{"steps"}max=? [F "finished"]', 2_064, 3267.0
    ),
    Case(
        "mdp/consensus/consensus.2.prism",
        "K=16",
        'Pmax=? [F "finished"&!"agree"]',
        2_064,
        0.015624999941792339,
    ),
    Case("mdp/consensus/consensus.4.prism", "K=2", 'R{"steps"}min=? [F "finished"]', 22_656, 192.0),
    Case(
        "mdp/consensus/consensus.4.prism",
        "K=2",
        'Pmax=? [F "finished"&!"agree"]',
        22_656,
        0.29443185428958624,
    ),
    Case(
        "mdp/csma/csma.3-2.prism",
        "",
        'R{"time"}max=? [F "all_delivered"]',
        36_850,
        105.21135384074029,
    ),
    Case(
        "mdp/eajs/eajs.2.prism",
        "energy_capacity=100",
        'R{"utilityLocal"}max=? [F emptyBattery]',
        12_828,
        4.028044505410761,
    ),
    Case(
        "mdp/firewire/firewire.false.prism",
        "delay=3,deadline=200",
        'R{"time"}min=? [F "done"]',
        4_093,
        138.25,
    ),
    Case(
        "mdp/firewire/firewire.false.prism",
        "delay=36,deadline=200",
        'R{"time"}min=? [F "done"]',
        212_268,
        138.25,
    ),
    Case(
        "mdp/resource-gathering/resource-gathering.pm",
        "B=400,GOLD_TO_COLLECT=30,GEM_TO_COLLECT=30",
        'Tmin=? [F "success"]',
        90_241,
        387.77777777777777,
    ),
    Case(
        "mdp/wlan/wlan.3.prism",
        "COL=0",
        'R{"time"}max=? [F s1=12 & s2=12]',
        96_302,
        3883.4219613957,
    ),
    Case(
        "mdp/wlan/wlan.4.prism",
        "COL=0",
        'R{"cost"}max=? [F s1=12 & s2=12]',
        345_000,
        227297.0264498327,
    ),
    Case(
        "mdp/zeroconf/zeroconf.prism",
        "N=1000,K=8,reset=true",
        "Pmin=? [F (l=4 & ip=1)]",
        1_913,
        5.040105212929839e-09,
    ),
    Case(
        "mdp/zeroconf/zeroconf.prism",
        "N=1000,K=2,reset=false",
        "Pmax=? [F (l=4 & ip=1)]",
        88_858,
        0.001060796942774321,
    ),
]


def our_answer(mdp):
    """No answer is negative, so its size undoes the negation of a minimum."""
    best, starts = mv.optimize(mdp), mdp.initial_weights != 0
    return abs(best.expected_return) if starts.sum() == 1 else abs(best.value[starts]).max()


def storm(path: Path, case: Case, exact: bool):
    """Storm's time, and its answer."""
    program = stormpy.parse_prism_program(path, prism_compatibility=True)
    parsed = stormpy.parse_property(case.query, program)
    program, (parsed,) = stormpy.instantiate_constants(program, case.constants, parsed)
    model = stormpy.build_model[stormpy.Rational if exact else float](program, [parsed])
    engine = stormpy.environments.exact() if exact else stormpy.environments.sound()
    seconds, result = best_time(lambda: stormpy.model_checking(model, parsed, environment=engine))
    return seconds, max(Fraction(str(result[start].value)) for start in model.initial_states)


def beside_storm(folder: Path, cases: list[Case], exact: bool) -> Iterator[Comparison]:
    for case in cases:
        if exact and case.states > MAX_EXACT_STATES:
            continue
        mdp = mv.from_prism(folder / case.file, case.query, case.constants, exact=exact)
        ours, answer = afresh(mdp, our_answer)
        if not (error := abs(float(answer) / case.published - 1)) <= TOLERANCE:
            sys.exit(f"{case.name}: our answer is {float(answer)}, and not {case.published}")
        if exact and case.file == BEYOND_EXACT_STORM:
            print(f"Left out: {case.name}, which took us {ours:.3g} s", file=sys.stderr)
            continue
        seconds, theirs = storm(folder / case.file, case, exact)
        if exact and answer != theirs:
            sys.exit(f"{case.name}: our fraction differs from Storm's")
        peer = "exact Storm" if exact else "sound Storm, 1e-6"
        their_error = abs(float(theirs) / case.published - 1)
        yield Comparison(case.name, peer, seconds, ours, None, their_error, error)


def discrete_dp(mdp):
    """With one more state for termination, as the stopping rule needs rows that sum to 1."""
    from quantecon.markov import DiscreteDP

    table, sink = mdp.table, mdp.n_states
    pairs = np.flatnonzero(mdp.available)
    rows = np.append(np.searchsorted(pairs, table.pairs), len(pairs))
    columns = np.append(np.where(table.terminated, sink, table.next_state), sink)
    transitions = sparse.csr_matrix((np.append(mdp.probabilities, 1), (rows, columns)))
    rewards = np.append(mdp.expected_rewards.ravel()[pairs], 0)
    states, actions = np.divmod(np.append(pairs, sink * mdp.n_actions), mdp.n_actions)
    return DiscreteDP(rewards, transitions, DISCOUNT, states, actions)


def beside_quantecon(folder: Path, case: Case) -> Comparison:
    mdp = mv.from_prism(folder / case.file, case.query, case.constants).replace(discount=DISCOUNT)
    model = discrete_dp(mdp)
    seconds, theirs = best_time(
        lambda: model.solve("mpi", epsilon=DISCOUNTED_TOLERANCE, max_iter=10**6).v[:-1]
    )
    ours, values = afresh(mdp, lambda mdp: mv.optimize(mdp).value)
    if not (gap := abs(theirs - values).max()) <= DISCOUNTED_TOLERANCE:
        sys.exit(f"{case.name}: our values differ from QuantEcon's by {gap}")
    return Comparison(
        case.name, "QuantEcon MPI, 1e-8", seconds, ours, None, gap / abs(values).max()
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.qvbs", description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--exact", action="store_true", help="also in fractions, if small enough")
    parser.add_argument("--discounted", action="store_true", help="also the MDPs at discount 0.99")
    parser.add_argument(
        "--only", default="", metavar="TEXT", help="the cases with this in the name"
    )
    asked = parser.parse_args()
    folder, cases = asked.checkout / "benchmarks", [c for c in CASES if asked.only in c.name]
    if not cases:
        parser.error(f"no case has {asked.only!r} in its name")
    if missing := [case.file for case in cases if not (folder / case.file).is_file()]:
        parser.error(f"{folder / missing[0]} is missing; give the top folder of a checkout")
    stormpy.developer.set_log_level(stormpy.developer.LogLevel.ERR)
    tables = {"floats": beside_storm(folder, cases, exact=False)}
    if asked.exact:
        tables["fractions"] = beside_storm(folder, cases, exact=True)
    if asked.discounted:
        mdps = [case for case in cases if case.file.startswith("mdp/")]
        tables[f"discount {DISCOUNT}"] = (beside_quantecon(folder, case) for case in mdps)
    for title, rows in tables.items():
        if ratios := [row.ratio for row in print_table(title, rows)]:
            mean, worst = geometric_mean(ratios), min(ratios)
            print(f"\nGeometric mean of {len(ratios)}: {mean:.3g}x. The lowest is {worst:.3g}x.")


if __name__ == "__main__":
    main()
