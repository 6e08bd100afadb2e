"""Options that several commands take. A reading option is None when it was not given."""

from typing import Annotated

from typer import Option

Delta = Annotated[float, Option(metavar="D", help="The probability, over the sample, that a bound is false.")]
Method = Annotated[
    str, Option(metavar="M", help="The inequality: binomial, kl, chernoff, hoeffding or chernoff-coarse.")
]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]

Target = Annotated[
    str | None, Option(metavar="COLUMN", help="The labels: a name, or a position from 1. Default: the last.")
]
Ignore = Annotated[list[str] | None, Option(metavar="COLUMN", help="Leave a column out. Repeatable.")]
Categorical = Annotated[
    list[str] | None, Option(metavar="COLUMN", help="Take a column's cells as text. Repeatable.")
]
Missing = Annotated[
    list[str] | None,
    Option(metavar="WORD", help="A word for a missing value, in place of ? NA N/A NaN. Repeatable."),
]
DateFormat = Annotated[
    str | None, Option(metavar="FORMAT", help="For dates that are not in ISO 8601, such as %d/%m/%Y.")
]
Sep = Annotated[str | None, Option(metavar="CHARACTER", help="The separator of cells, such as ';' or '\\t'.")]
Decimal = Annotated[str | None, Option(metavar="MARK", help="The decimal mark: '.' or ','.")]
Encoding = Annotated[str | None, Option(metavar="NAME", help="utf-8, utf-16 or latin-1.")]
Header = Annotated[
    bool | None, Option("--header/--no-header", help="Whether the first row names the columns.")
]
Skip = Annotated[int | None, Option(metavar="LINES", help="Lines to pass over at the top.")]
