import copy
import random
import re
import tomllib
from pathlib import Path

import pytest

import occamjax as oj
from occamjax.studies.spec import Spec

SAMPLE = Path(__file__).parents[1] / "samples" / "spec-1.toml"
GOOD = tomllib.loads(SAMPLE.read_text())


def test_the_stored_spec_still_loads():
    spec = Spec.of(SAMPLE, {"seeds": 3})
    assert (spec.rows, spec.seeds, spec.deltas) == ([40, 80], [0, 1, 2], [0.05, 0.01])
    assert [each.prior for each in spec.classes] == ["default"] * 2 + ["uniform=True"] * 2
    union = oj.Union([oj.Stumps(uniform=True), oj.Conjunctions(2, uniform=True)], [0.25, 0.75])
    assert spec.classes[3].hypotheses.to_json() == union.to_json()


def test_every_class_over_columns_can_be_named():
    named = [
        {"class": "Trees", "max_depth": 2},
        *({"class": n, "max_inputs": 2} for n in ("Votes", "Parities")),
    ]
    spec = Spec.of({**GOOD, "classes": named, "priors": {}}, {})
    assert [each.name for each in spec.classes] == [str(oj.Trees(2)), str(oj.Votes(2)), str(oj.Parities(2))]


def _nested(depth):
    return {"class": "Union", "classes": [_nested(depth - 1)]} if depth else "Stumps"


MISTAKES = [
    ({"version": 2}, "version: this occamjax reads version 1"),
    ({"delta": 0.1}, "unknown key 'delta'; did you mean 'deltas'"),
    ({"rows": [10, 0]}, "rows[1]: "),
    ({"rows": []}, "rows: must list"),
    ({"rows": [5, 5]}, "rows: 5 is listed twice"),
    ({"rows": 2**30, "sources": {"planted": "bits", "columns": 99}}, "rows: a sample of"),
    ({"seeds": [1, 1]}, "seeds: 1 is listed twice"),
    ({"seeds": True}, "seeds: "),
    ({"seeds": range(10**30)}, "seeds: must list"),
    ({"seeds": 10**6}, "above the limit"),
    ({"deltas": [0.1, 5]}, "deltas[1]: "),
    ({"methods": "exact"}, "methods[0]: "),
    ({"classes": ["Stumps", "Forests"]}, "classes[1]: class must be one of"),
    ({"classes": {"class": "Conjunctions"}}, "classes[0]: the key 'max_literals' is missing"),
    (
        {"classes": {"class": "Trees", "depth": 2}},
        "classes[0]: unknown key 'depth'; did you mean 'max_depth'",
    ),
    ({"classes": _nested(20)}, "nested deeper"),
    ({"priors": [{}, {"uniform": 1}]}, "priors[1] on Stumps()"),
    ({"priors": {"column_weights": {"age": 0.5}}}, "names the column 'age'"),
    ({"sources": {"planted": "bits", "columns": 3, "noise": 2}}, "sources[0]: noise"),
    ({"sources": {"planted": "words", "columns": 3}}, "sources[0]: planted must be"),
    ({"sources": {"file": "absent.csv"}}, "sources[0]: cannot read absent.csv"),
    ({"sources": {"file": "absent.csv", "sep": 3}}, "sources[0]: sep cannot be 3"),
]


@pytest.mark.parametrize(("change", "message"), MISTAKES, ids=[message for _, message in MISTAKES])
def test_a_mistake_is_named_before_any_work(change, message, tmp_path):
    with pytest.raises((ValueError, TypeError), match=re.escape(message)):
        oj.sweep(GOOD, **change, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [("#" * 2**23, "limit of 4 MiB"), ("rows = " + "[" * 5000, "nested deeper")],
    ids=["big", "deep"],
)
def test_limits_on_the_file(text, message, tmp_path):
    (tmp_path / "spec.toml").write_text(text)
    with pytest.raises(ValueError, match=message):
        oj.sweep(tmp_path / "spec.toml")


JUNK = [
    None,
    True,
    -1,
    0,
    3,
    2**70,
    10**400,
    0.5,
    float("nan"),
    "",
    "x\0",
    "Stumps",
    [],
    [[]],
    [None],
    {},
    {"a": 1},
]


def _places(node):
    for key in list(node) if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from _places(node[key])


def test_a_damaged_spec_loads_or_names_a_key(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("t.csv").write_text("a,y\n1,p\n2,q\n3,p\n")
    good, chance, refused = copy.deepcopy(GOOD), random.Random(0), 0
    file = {"file": "t.csv", "target": "y", "skip": 0, "ignore": [], "schema": {"a": {"thresholds": [2]}}}
    for trial in range(1500):
        document = copy.deepcopy(good if trial % 10 else {**good, "sources": [file]})
        for _ in range(chance.randint(1, 2)):
            node, key = chance.choice(list(_places(document if trial % 10 else document["sources"])))
            if trial % 10 and chance.random() < 0.2:
                del node[key]
            else:
                node[key] = copy.deepcopy(chance.choice(JUNK))
        try:
            assert Spec.of(document, {}).document["rows"]
        except (ValueError, TypeError) as error:
            assert re.match(rf"({'|'.join(GOOD)})\b|the key '", str(error)), document
            refused += 1
    assert 1000 < refused < 1500


def test_damaged_bytes_load_or_name_the_file(tmp_path):
    chance, path = random.Random(1), tmp_path / "spec.toml"
    for _ in range(500):
        raw = bytearray(SAMPLE.read_bytes())
        start = chance.randrange(len(raw))
        raw[start : start + chance.randint(0, 6)] = chance.randbytes(chance.randint(0, 2))
        path.write_bytes(raw)
        try:
            assert Spec.of(path, {}).classes
        except (ValueError, TypeError) as error:
            assert str(error).startswith(f"spec {path}")
