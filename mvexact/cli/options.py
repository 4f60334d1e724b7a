"""The arguments and options that commands share. Numbers stay text until the model is known."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

MODEL_HELP = (
    "A .csv or .json file, - for a pipe, gym:ID, an example such as chain-walk, or a PRISM, JANI "
    "or DRN file with --query."
)

Model = Annotated[str, Argument(metavar="MODEL", help=MODEL_HELP)]
Discount = Annotated[
    str | None,
    Option(metavar="NUMBER", help="0.9, 9/10 or a symbol. CSV and gym: models have none."),
]
RiskAversion = Annotated[str, Option(metavar="NUMBER", help="The weight of volatility, 0 or more.")]
Start = Annotated[
    str | None,
    Option(metavar="LABEL", help="The first state. Default: the model's own, or uniform."),
]
Outcome = Annotated[
    str | None, Option(metavar="LABEL", help="Which model of a CSV file with an idoutcome column.")
]
Columns = Annotated[
    list[str] | None,
    Option(
        metavar="ROLE=HEADER",
        help="What a CSV column holds, as in terminated=is_last or ignore=notes; may be repeated.",
    ),
]
AsWritten = Annotated[
    bool, Option("--as-written", help="Take a CSV file's ids as they stand, even NA, or Aa and AA.")
]
Samples = Annotated[
    bool, Option("--samples", help="The CSV file is a log of steps; use its empirical model.")
]
Unexplored = Annotated[
    str | None,
    Option(metavar="WHAT", help="For states that a log never leaves: error, drop or absorbing."),
]
Settings = Annotated[
    list[str] | None,
    Option(
        "--option",
        metavar="NAME=VALUE",
        help="For an example or a gym: model, as in map_name=8x8; may be repeated.",
    ),
]
Query = Annotated[
    str | None,
    Option(metavar="PROPERTY", help="For a PRISM, JANI or DRN file, as in 'Pmax=? [F x=3]'."),
]
Constants = Annotated[
    list[str] | None,
    Option(metavar="NAME=VALUE", help="Those that a PRISM or JANI file leaves open: K=2,p=0.5."),
]
MaxStates = Annotated[
    int | None,
    Option(metavar="COUNT", help="Stop exploring a PRISM or JANI file here. Default: 10 million."),
]
Horizon = Annotated[
    int | None, Option(metavar="STEPS", help="Count only so many steps. Needs no discount.")
]
Criterion = Annotated[
    str, Option(metavar="NAME", help="discounted, or average, which needs no discount.")
]
Policy = Annotated[
    str,
    Option(
        metavar="FILE",
        help="uniform, optimal, or a .csv, .json or .npy file of probabilities or actions.",
    ),
]
Exact = Annotated[bool, Option("--exact", help="Compute in fractions.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
Latex = Annotated[bool, Option("--latex", help="Print the results as LaTeX.")]
Quantities = Annotated[
    list[str] | None,
    Option("--quantity", metavar="NAME", help="Compute only this attribute; may be repeated."),
]
Tolerance = Annotated[float, Option(help="The largest relative error of a float result.")]
Plot = Annotated[Path | None, Option(metavar="FILE", help="Also draw a figure (.png, .pdf, .svg).")]
Csv = Annotated[Path | None, Option(metavar="FILE", help="Also write the results as a CSV table.")]
Seed = Annotated[int, Option(help="The source of all randomness.")]


@dataclass(frozen=True)
class Reading:
    """How MODEL is to be read."""

    discount: Discount = None
    start: Start = None
    outcome: Outcome = None
    columns: Columns = None
    as_written: AsWritten = False
    samples: Samples = False
    unexplored: Unexplored = None
    options: Settings = None
    query: Query = None
    constants: Constants = None
    max_states: MaxStates = None


@dataclass(frozen=True)
class Timing:
    """Which steps count, and how much."""

    horizon: Horizon = None
    criterion: Criterion = "discounted"

    @property
    def is_endless_sum(self) -> bool:
        """Whether the rewards add up for ever, which takes a discount."""
        return self.horizon is None and self.criterion == "discounted"
