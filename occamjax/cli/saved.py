"""`verify` and `predict`: what can be done with a saved certificate and a file."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from occamjax.cli import options
from occamjax.cli.console import FAILED, check_outputs, notify, print_as_utf8

Saved = Annotated[Path, Argument(metavar="CERTIFICATE", help="A file written by certify --out.")]

_MADE_IN_PYTHON = (
    "This certificate does not record how a file was read. If its data came from this file, give the options "
    "that read it the same way, such as --target, and --missing '' if '?' was a value like any other."
)


def verify(
    context: typer.Context,
    certificate: Saved,
    file: Annotated[Path, Argument(metavar="FILE", help="The table that it was made on.")],
    target: options.Target = None,
    ignore: options.Ignore = None,
    categorical: options.Categorical = None,
    missing: options.Missing = None,
    date_format: options.DateFormat = None,
    sep: options.Sep = None,
    decimal: options.Decimal = None,
    encoding: options.Encoding = None,
    header: options.Header = None,
    skip: options.Skip = None,
) -> None:
    """Check a certificate against its table, with no search.

    The file is read with the options that made the certificate; any given here replace them. Exits with 1 if
    the certificate does not hold.
    """
    from occamjax import verification
    from occamjax.certificate import Certificate, show_bound
    from occamjax.cli.source import Source, certified_sample

    cert = Certificate.load(certificate)
    X, y = certified_sample(cert, file, Source.from_json(cert.source).overridden(context.params))
    try:
        verification.verify(cert, X, y)
    except verification.VerificationError as error:
        notify(f"not verified: {error}")
        if not cert.source:
            notify(_MADE_IN_PYTHON)
        raise typer.Exit(FAILED) from None
    print(f"verified: true error rate <= {show_bound(cert.bound)} at delta {cert.delta} ({cert.method})")
    print(cert.rule)


def predict(
    context: typer.Context,
    certificate: Saved,
    file: Annotated[Path, Argument(metavar="FILE", help="A table with the columns that the rule reads.")],
    out: Annotated[Path | None, Option(metavar="FILE", help="Write the CSV here.")] = None,
    ignore: options.Ignore = None,
    missing: options.Missing = None,
    date_format: options.DateFormat = None,
    sep: options.Sep = None,
    decimal: options.Decimal = None,
    encoding: options.Encoding = None,
    header: options.Header = None,
    skip: options.Skip = None,
) -> None:
    """Print a certified rule's label for each row, as CSV.

    The file is read with the options that made the certificate; any given here replace them.
    """
    from occamjax.certificate import Certificate
    from occamjax.cli.source import Source, new_rows
    from occamjax.data.files import summary, write_csv

    check_outputs({"--out": out}, [certificate, file])
    cert = Certificate.load(certificate)
    table = new_rows(cert, file, Source.from_json(cert.source).overridden(context.params).options)
    labels = cert.predict(table)
    columns = [table.column(position) for position in range(len(table.names))]
    notify(summary(columns, labels, "predicted"))
    print_as_utf8()
    write_csv(out, {"prediction": labels})
