"""The arguments and options that commands share. Numbers stay text until the model is known."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

MODEL_HELP = "A .csv or .json file, gym:ID, or an example such as chain-walk."

Model = Annotated[str, Argument(metavar="MODEL", help=MODEL_HELP)]
Discount = Annotated[
    str | None,
    Option(metavar="NUMBER", help="0.9, 9/10 or a symbol. CSV and gym: models need one."),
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
