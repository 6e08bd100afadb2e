"""JAX fixes its devices when it starts, so the scans on four run in a process of their own."""

import json
import os
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np

import occamjax as oj
from occamjax.studies import Planted


def scans():
    X, y = Planted(10, 3).draw(100)
    classes = [
        oj.Stumps(),
        oj.Conjunctions(3),
        oj.Trees(2),
        oj.TruthTables(2),
        oj.Parities(3),
        oj.Votes(3),
        oj.Predictions(X.T),
        oj.Enumerated(lambda index, row: row[index % 10] & row[index // 10], 100),
    ]
    found = {}
    for hypotheses in classes:
        frontier = oj.scan(X, y, hypotheses).frontier
        census = oj.scan(X, y, hypotheses, census=True).census
        parts = frontier.errors, frontier.bits, list(map(str, frontier)), *vars(census).values()
        found[hypotheses.name] = [np.asarray(part).tolist() for part in parts]
    return found


def test_every_class_gives_the_same_scan_on_four_devices_as_on_one():
    script = "from tests.engine.test_devices import *; print(json.dumps([jax.device_count(), scans()]))"
    settings = {"JAX_NUM_CPU_DEVICES": "4" if jax.device_count() == 1 else "1", "JAX_PLATFORMS": "cpu"}
    root = Path(__file__).parents[2]
    with subprocess.Popen(
        [sys.executable, "-c", script], env=os.environ | settings, cwd=root, stdout=subprocess.PIPE
    ) as other:
        here = scans()
        assert json.loads(other.communicate()[0]) == [int(settings["JAX_NUM_CPU_DEVICES"]), here]
