import json

import pytest
from scipy import stats

import occamjax as oj


def test_bound_is_printed_in_full(run):
    printed = float(run("bound", "--errors", 8, "--n", 8124, "--bits", 71).stdout)
    assert printed == oj.upper_bound(8, 8124, bits=71)
    assert printed == pytest.approx(stats.beta.isf(0.05 * 2.0**-71, 9, 8116), rel=1e-9)


def test_bound_takes_delta_and_method(run):
    words = ("--errors", 0, "--n", 200, "--delta", 0.36787944117144233, "--method", "hoeffding", "--json")
    assert json.loads(run("bound", *words).stdout)["bound"] == pytest.approx(0.05)


def test_plan_gives_rows_or_bits(run):
    assert run("plan", "--bound", 0.01).stdout == "299 rows\n"
    assert run("plan", "--bound", 0.1, "--n", 1000, "--errors", 20).stdout == "72.82 bits\n"
    planned = json.loads(run("plan", "--bound", 0.1, "--error-rate", 0.07, "--bits", 20, "--json").stdout)
    assert (planned["n"], planned["errors"]) == (2627, 184)


@pytest.mark.parametrize(("rate", "errors"), [(0.07, 7), (0.29, 29), (0.071, 8), (0, 0)])
def test_a_rate_becomes_the_right_count(run, rate, errors):
    planned = json.loads(run("plan", "--bound", 0.6, "--n", 100, "--error-rate", rate, "--json").stdout)
    assert planned["errors"] == errors


@pytest.mark.parametrize(
    ("words", "named"),
    [
        ("bound --errors 0.07 --n 100", "--errors"),
        ("bound --errors 101 --n 100", "errors"),
        ("bound --errors 0 --n 0", "n must"),
        (f"bound --errors 0 --n {10**400}", "n must"),
        ("bound --errors 1 --n 9 --delta nan", "delta"),
        ("bound --errors 1 --n 9 --bits -1", "bits"),
        ("bound --errors 1 --n 9 --bits inf --json", "--bits"),
        ("bound --errors 1 --n 9 --method [red]", "'[red]'"),
        ("plan --bound 0.1 --n 9 --bits 3", "not both"),
        ("plan --bound 0.1 --errors 3", "--errors"),
        ("plan --bound 0.1 --error-rate 0.2", "no sample size"),
        ("plan --bound 0.1 --n 100 --error-rate nan", "--error-rate"),
        ("plan --bound 0.001 --n 10", "0 bits"),
    ],
    ids=lambda value: value[:40],
)
def test_bad_input_is_named(run, words, named):
    result = run(*words.split(), code=2)
    assert named in result.stderr
    assert not result.stdout
