"""Which of Storm's properties are the optimal total reward of some model."""

import re
from dataclasses import dataclass
from types import ModuleType
from typing import Any, Literal, NoReturn

from mvexact.errors import InvalidArgument, import_extra

_WAY_OUT = (
    'Ask for an unbounded P=? [F "goal"], P=? ["safe" U "goal"], R{"name"}=? [F "goal"] or '
    'T=? [F "goal"], with min or max on an MDP.'
)
# stormpy shows a property's filter only in its description.
_FILTER = re.compile(r"Obtain (.*?) of the '(.*?)'-states with values described by", re.DOTALL)
_OVER_STARTS = {"the values": 0, "the average": 0, "the maximum": 1, "the minimum": -1}
_OTHER_FORMULAS = {
    "BoundedUntilFormula": "has a bound on steps, time or reward",
    "CumulativeRewardFormula": "has a bound on steps, time or reward",
    "InstantaneousRewardFormula": "asks for an instantaneous reward",
    "LongRunAverageRewardFormula": "asks for a long-run average",
    "LongRunAverageOperatorFormula": "asks for a long-run average",
    "DiscountedTotalRewardFormula": "is discounted",
    "DiscountedCumulativeRewardFormula": "is discounted",
    "GloballyFormula": "uses G, whose probability is 1 minus that of F with the opposite condition",
    "ConditionalFormula": "is conditional",
    "MultiObjectiveFormula": "has several objectives",
    "GameFormula": "is about a game",
}


@dataclass(frozen=True)
class Query:
    """What was asked of a model file."""

    text: str
    kind: Literal["probability", "reward", "time"]
    sign: int
    """−1 for a minimum, whose rewards are negated; otherwise 1."""
    over_starts: str
    """What its filter takes of several starts, such as "the values" or "the maximum"."""

    @property
    def is_average(self) -> bool:
        return self.over_starts == "the average"

    @property
    def start_sign(self) -> int:
        """1 or −1 if the filter takes the largest or the smallest start's answer; otherwise 0."""
        return _OVER_STARTS[self.over_starts]


def load_storm() -> ModuleType:
    return import_extra("stormpy", "prism")


def read_query(text: str, parsed: Any, has_choices: bool) -> Query:
    """Refuse by name whatever is no unbounded probability, reward or time."""
    logic, formula = load_storm().logic, parsed.get_raw_formula()

    def refuse(fault: str) -> NoReturn:
        raise InvalidArgument(f"the query {text} {fault}. {_WAY_OUT}")

    kinds: dict[type, Literal["probability", "reward", "time"]] = {
        logic.ProbabilityOperatorFormula: "probability",
        logic.RewardOperatorFormula: "reward",
        logic.TimeOperatorFormula: "time",
    }
    if type(formula) not in kinds:
        refuse(_OTHER_FORMULAS.get(type(formula).__name__, "is no P, R or T query"))
    path = formula.subformula
    if not (path.is_eventually_formula or path.is_until_formula):
        refuse(_OTHER_FORMULAS.get(type(path).__name__, f"asks for {path}, which is no F or U"))
    if formula.has_bound:
        refuse("compares with a threshold")
    for condition in conditions(path):
        if not isinstance(condition, logic.StateFormula) or " [" in _unquoted(condition):
            refuse(f"nests {condition}, which is no plain condition on a state")
    if kinds[type(formula)] == "reward" and not accumulated(path):
        refuse("accumulates its reward neither on steps nor on exit")
    if has_choices and not formula.has_optimality_type:
        refuse("has no min or max, but the model is an MDP")
    over_starts, states = _FILTER.findall(str(parsed))[0]
    over_starts = over_starts.replace("minumum", "minimum")  # Storm's spelling
    if states != '"init"' or over_starts not in _OVER_STARTS:
        raise InvalidArgument(
            f"the query {text} has a filter for {over_starts} of the states {states}. Only min, "
            'max, avg and values of "init" are read. Drop the filter, and look at each state\'s '
            "optimal value."
        )
    is_minimum = _OVER_STARTS[over_starts] < 0
    if formula.has_optimality_type:
        is_minimum = formula.optimality_type == logic.OptimizationDirection.MINIMIZE
    return Query(text, kinds[type(formula)], -1 if is_minimum else 1, over_starts)


def conditions(path: Any) -> list[Any]:
    """The goal of an F or U formula, and then what must hold until it is reached, if anything."""
    if path.is_until_formula:
        return [path.right_subformula, path.left_subformula]
    return [path.subformula]


def accumulated(path: Any) -> set[str]:
    """When a reward counts: on "steps", on "exit" from a state, or both unless JANI says less."""
    listed, both = re.match(r"F \[(.*?)\]", str(path)), {"steps", "exit"}
    return both.intersection(listed[1].split(", ")) if listed else both


def _unquoted(formula: Any) -> str:
    return re.sub(r'"[^"]*"', "", str(formula))
