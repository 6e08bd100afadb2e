"""A batch must give exactly what `certify` gives on each sample, down to the winner of a tie."""

import math

import numpy as np
import pytest

import occamjax as oj
from occamjax.engine import moments
from occamjax.studies import Planted, pieces
from occamjax.studies.forms import Batcher
from tests.studies.tables import messy

SCHEMA = {"number": {"thresholds": [1, 2, 3]}, "colour": {"levels": ["red", "[b]"]}}
CASES = {
    "bits, stumps": (Planted(6, 1), 33, oj.Stumps()),
    "bits, ties": (Planted(7, 3, noise=0), 12, oj.Conjunctions(3, size_weights={3: 1})),
    "numbers, stumps": (Planted(3, 1, kind="numbers"), 70, oj.Stumps(column_weights={1: 0})),
    "numbers, conjunctions": (Planted(2, kind="numbers", noise=0.02), 64, oj.Conjunctions(2)),
    "messy, uniform": (messy(), 30, oj.Union([oj.Stumps(uniform=True), oj.Conjunctions(2, uniform=True)])),
    "messy, three labels": (messy(3), 100, oj.Union([oj.Conjunctions(2), oj.Stumps()], [0.7, 0.3])),
    "messy, declared": (messy(schema=SCHEMA), 100, oj.Conjunctions(2)),
    "one row": (messy(), 1, oj.Stumps(size_weights={1: 1})),
}


@pytest.mark.parametrize("case", CASES)
def test_a_batch_gives_what_certify_gives(case, monkeypatch):
    source, rows, hypotheses = CASES[case]
    monkeypatch.delattr(pieces.Piece, "_alone")
    results = oj.sweep(
        sources=source, rows=rows, classes=hypotheses, seeds=40, methods=["binomial", "chernoff"]
    )
    assert len(results) == 80
    for row in results:
        X, y = source.draw(rows, row["seed"])
        cert = oj.certify(X, y, hypotheses, method=row["method"], schema=source.schema, labels=source.labels)
        expected = (
            cert.bound,
            cert.errors,
            cert.n,
            cert.bits,
            cert.optimal,
            str(cert.rule),
            source.risk(cert.rule),
        )
        assert tuple(row[name] for name in pieces.FIELDS) == expected


def test_a_subclass_that_lists_other_rules_is_not_batched():
    class Mine(oj.Stumps):
        def bind(self, sample):
            return oj.Conjunctions(2).bind(sample)

    source = Planted(3)
    assert math.isinf(Batcher(source, source.samples(20, [0]), Mine()).cost)


def test_a_wrong_count_from_the_device_never_becomes_a_bound(monkeypatch):
    honest = moments.best_variants
    monkeypatch.setattr(moments, "best_variants", lambda *a: [np.asarray(x) // 4 * 2 for x in honest(*a)])
    with pytest.raises(RuntimeError, match="other errors"):
        oj.sweep(sources=Planted(6, 1), rows=33, classes=oj.Stumps(), seeds=40)
