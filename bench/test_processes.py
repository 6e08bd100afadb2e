"""What takes a fresh process to measure: cold start, and the growth of time and memory."""

import json
import os
import subprocess
import sys

import pytest

SCAN = """
import json, sys, time
import numpy as np, occamjax as oj
rows, columns, size = map(int, sys.argv[1:])
X = np.random.default_rng(0).integers(2, size=(rows, columns), dtype=np.uint8).view(bool)
y = (X[:, 0] & X[:, 1]) ^ (np.random.default_rng(1).random(rows) < 0.1)
start = time.perf_counter()
found = oj.scan(X, y, oj.Conjunctions(size))
seconds = time.perf_counter() - start
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(json.dumps([found.size, seconds, int(peak.split()[1]) / 1024]))
"""


def python(*arguments, env=None):
    return subprocess.run(
        [sys.executable, *map(str, arguments)], check=True, capture_output=True, env=env
    ).stdout


def test_cold_start(race, shared, tmp_path):
    env = os.environ | {"XDG_CACHE_HOME": str(tmp_path), "PYTHONDONTWRITEBYTECODE": ""}
    command = ["-m", "occamjax", "certify", shared / "data/csv/wdbc.csv", "--class", "stumps", "--json"]
    printed, _, _ = race(
        "repeated certify, stumps | import jax.numpy",
        lambda: python(*command, env=env),
        lambda: python("-c", "import jax.numpy"),
        target=0.33,
        rounds=5,
    )
    assert json.loads(printed)["rows"] == 569


@pytest.mark.skipif(sys.platform != "linux", reason="peak memory is read from /proc")
@pytest.mark.parametrize(("rows", "columns"), [(4096, 1000), (40_960, 1000), (4096, 2154)])
def test_growth(report, rows, columns):
    size, seconds, peak = json.loads(python("-c", SCAN, rows, columns, 3))
    report(f"Conjunctions(3), {rows} rows, {size:.2e} rules: {seconds:.1f} s from cold, peak {peak:.0f} MiB")
    assert size > 10**9
    assert peak < 1536
