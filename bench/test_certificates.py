"""The default search on real tables, beside reference figures and holdout bounds."""

import csv
import math
import time

import numpy as np

import occamjax as oj
from tests.test_real_data import read


def test_default_certificates(report, shared):
    with (shared / "cases/certificates.csv").open() as file:
        references = list(csv.DictReader(file))
    ratios = []
    for row in references:
        X, y = read(shared, row["file"])
        start = time.perf_counter()
        cert = oj.certify(X, y)
        seconds = time.perf_counter() - start
        assert oj.verify(cert, X, y)
        ratios.append(cert.bound / float(row["prototype"]))
        report(
            f"{row['file']:16} bound {math.ceil(cert.bound * 1e4) / 1e4:.4f}  {cert.errors} errors, "
            f"{len(cert.rule.literals)} literals, {cert.bits:.0f} bits, {seconds:.0f} s  "
            f"prototype {row['prototype']}  holdouts {row['holdout_depth3']} {row['holdout_tuned']}"
        )
    report(f"to the prototype: geometric mean {math.exp(np.log(ratios).mean()):.3f}, worst {max(ratios):.3f}")
