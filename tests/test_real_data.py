import csv

import pytest

import occamjax as oj
from occamjax.data.files import read_labelled
from occamjax.data.table import Table


def read(shared, name):
    labelled = read_labelled(shared / "data/csv" / name)
    return Table(labelled.columns), labelled.labels


@pytest.mark.parametrize("name", ["mushroom.csv", "wdbc.csv", "heart.csv", "adult.csv"])
def test_the_default_search_is_as_tight_as_the_reference(shared, name):
    with (shared / "cases/certificates.csv").open() as file:
        reference = {row["file"]: float(row["prototype"]) for row in csv.DictReader(file)}
    X, y = read(shared, name)
    cert = oj.certify(X, y, effort=0.25)
    assert oj.verify(cert, X, y)
    assert cert.bound <= 1.03 * reference[name]
    if name == "adult.csv":
        X, y = read(shared, "adult-test.csv")
        assert (cert.predict(X) != y).mean() < cert.bound
