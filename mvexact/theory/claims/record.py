"""One row of the table of claims."""

import json
from dataclasses import dataclass
from enum import StrEnum
from functools import cache
from pathlib import Path
from typing import Any

MEASURED = Path(__file__).with_name("ratios.json")
"""Written by `pytest verify --campaign --record`, and by nothing else."""
DERIVED = "derived here"


class Verdict(StrEnum):
    HOLDS = "holds"
    CORRECTED = "holds with a correction"
    FALSE = "false as printed"
    UNCONFIRMED = "unconfirmed"
    CITED = "cited, not checked"


class Method(StrEnum):
    """How a claim is checked."""

    PROVED = "proved for all finite MDPs"
    PARTLY_PROVED = "partly proved"
    SYMBOLIC = "symbolic"
    EXACT = "exact"
    INTERVALS = "intervals"
    FLOATS = "floats"
    STATISTICAL = "statistical"


class Tightness(StrEnum):
    """What is known of an inequality's constant."""

    ATTAINED = "attained"
    """Reached, or approached to within 10%. A test shows that tightening it by 10% is caught."""
    LOOSE = "loose"
    """Its test could hardly fail, so the note names the exact quantity that is tested too."""


@dataclass(frozen=True)
class Claim:
    """A published statement, or a sharper form of one, and what checking it showed.

    `name` says what it states. `note` gives the correction, the counterexample, the exact quantity
    behind a loose bound, or why a cited result is not checked. `tightness` is for inequalities.
    `lemmas` are what `mvexact.symbolic.prove` proves of it, as text that it takes.
    """

    name: str
    statement: str
    source: str
    verdict: Verdict
    methods: tuple[Method, ...] = ()
    tightness: Tightness | None = None
    note: str = ""
    lemmas: tuple[str, ...] = ()

    @property
    def tightest_ratios(self) -> dict[str, float]:
        """The largest truth/bound that the last campaign met, for each part of an inequality."""
        return {part: seen["ratio"] for part, seen in measured_ratios().get(self.name, {}).items()}

    def row(self) -> dict[str, str]:
        """The claim as a row of the table.

        Returns
        -------
        dict
            The text of each column.
        """
        ratios = [f"{part} {ratio:.3g}".strip() for part, ratio in self.tightest_ratios.items()]
        remark = f" ({self.tightness})" if self.tightness else ""
        return {
            "name": self.name,
            "statement": self.statement,
            "source": self.source,
            "verdict": self.verdict.value,
            "checked": ", ".join(self.methods),
            "tightest ratio": f"{'; '.join(ratios)}{remark}".strip(),
            "note": self.note,
            "proved as": "; ".join(f"`{lemma}`" for lemma in self.lemmas),
        }


@cache
def measured_ratios() -> Any:
    return json.loads(MEASURED.read_text(encoding="utf-8"))
