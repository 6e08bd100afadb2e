"""10,000 small scans in a sweep, against a Python loop that makes the same table with `certify`."""

import pytest

import occamjax as oj
from occamjax.studies import Planted

SCANS, LOOPED = 10_000, 250
JOBS = {
    "stumps, 200 x 16 bits": (Planted(16), 200, oj.Stumps()),
    "conjunctions, 200 x 16 bits": (Planted(16), 200, oj.Conjunctions(2)),
    "stumps, 100 x 4 numbers": (Planted(4, kind="numbers"), 100, oj.Stumps()),
    "stumps, 200 x 4 numbers": (Planted(4, kind="numbers"), 200, oj.Stumps()),
    "conjunctions, 64 x 2 numbers": (Planted(2, kind="numbers"), 64, oj.Conjunctions(2)),
}


@pytest.mark.parametrize("job", JOBS)
def test_many_small_scans(job, race):
    source, rows, hypotheses = JOBS[job]

    def loop():
        certificates = (oj.certify(*source.draw(rows, seed), hypotheses) for seed in range(LOOPED))
        return [(cert.bound, str(cert.rule), source.risk(cert.rule)) for cert in certificates]

    results, expected, _ = race(
        f"sweep of {job}",
        lambda: oj.sweep(sources=source, rows=rows, classes=hypotheses, seeds=SCANS),
        loop,
        target=20,
        peer_scale=SCANS / LOOPED,
    )
    assert list(zip(results["bound"], results["rule"], results["risk"], strict=True))[:LOOPED] == expected
