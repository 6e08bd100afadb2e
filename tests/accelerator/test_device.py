"""Exactness on whatever device JAX finds. These need only JAX, NumPy, mpmath and pytest."""

import importlib
import inspect
import pkgutil
import sys

import jax
import numpy as np
import pytest

import occamjax as oj
from occamjax.bounds import METHODS, exact
from occamjax.kernels.pairs import KERNELS
from occamjax.studies import Planted

RNG = np.random.default_rng(0)
X = RNG.random((3000, 9)) < 0.5
Y = (X[:, 0] & ~X[:, 4] | X[:, 7]) ^ (RNG.random(3000) < 0.1)
CLASSES = [
    oj.Conjunctions(3),
    oj.Trees(2),
    oj.TruthTables(2),
    oj.Parities(9),
    oj.Parities(2),
    oj.Votes(3),
    oj.Enumerated(lambda index, row: row[index % 9] & row[index // 9], 81),
]


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("hypotheses", CLASSES, ids=repr)
def test_counts_equal_those_of_numpy(hypotheses, kernel):
    every = oj.evaluate(X, Y, hypotheses, kernel=kernel)
    for index in np.random.default_rng(0).integers(len(every), size=200):
        assert every.errors[index] == (every[index].predict(X) != Y).sum()
    cert = oj.scan(X, Y, hypotheses, kernel=kernel).certify()
    assert cert.bound == every.bounds().min()
    assert oj.verify(cert, X, Y)


def test_both_kernels_give_one_frontier_of_deep_trees():
    first, second = (oj.scan(X, Y, oj.Trees(3), kernel=kernel).frontier for kernel in KERNELS)
    assert list(first) == list(second)
    assert first.errors.tolist() == [(rule.predict(X) != Y).sum() for rule in first]


@pytest.mark.parametrize("method", METHODS)
def test_bounds_are_safe_and_close(method):
    rng = np.random.default_rng(1)
    n = (10 ** rng.uniform(1, 8, 60)).astype(int)
    errors, bits = (n * rng.random(60) ** 4).astype(int), 10 ** rng.uniform(-1, 3, 60)
    for bound, *problem in zip(
        oj.upper_bound(errors, n, bits=bits, method=method), errors, n, bits, strict=True
    ):
        assert exact.holds(bound, *problem, 0.05, method)
        assert not exact.holds(bound * (1 - 1e-9), *problem, 0.05, method)


def test_every_counting_program_lowers_for_cuda(monkeypatch):
    """Records a real call of each jitted function. The solvers' own tests lower those of `bounds`."""
    for package in ("kernels", "engine", "hypotheses", "studies"):
        for module in pkgutil.walk_packages(
            importlib.import_module(f"occamjax.{package}").__path__, f"occamjax.{package}."
        ):
            importlib.import_module(module.name)
    modules = [
        module
        for name, module in sys.modules.items()
        if name.startswith("occamjax.") and "bounds" not in name
    ]
    calls = {}

    def shape_of(leaf):
        return jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) if hasattr(leaf, "shape") else leaf

    def recording(program):
        def call(*arguments, **keywords):
            calls[program].setdefault(kernel, jax.tree.map(shape_of, (arguments, keywords)))
            return program(*arguments, **keywords)

        return call

    for module in modules:
        for name, value in list(vars(module).items()):
            if isinstance(value, jax.stages.Wrapped) and "bounds" not in inspect.unwrap(value).__module__:
                calls[value] = {}
                monkeypatch.setattr(module, name, recording(value))
    for kernel in KERNELS:
        for hypotheses in CLASSES:
            oj.evaluate(X, Y, hypotheses, kernel=kernel)
            oj.scan(X, Y, hypotheses, kernel=kernel)
        oj.scan(np.tile(X, 5), Y, oj.Parities(2), kernel=kernel)
        oj.scan(X, Y, oj.Trees(3), kernel=kernel)
        oj.scan(RNG.random((3000, 300)) < 0.5, Y, oj.Trees(2), kernel=kernel)
        oj.certify(X, Y, oj.Trees(None), effort=0.2, kernel=kernel)
    oj.sweep(sources=[Planted(6)], rows=[50], seeds=64, classes=[oj.Conjunctions(2)])
    assert len(calls) >= 8
    assert [program.__name__ for program, made in calls.items() if not made] == []
    for program, made in calls.items():
        for arguments, keywords in made.values():
            exported = jax.export.export(program, platforms=["cuda"])(*arguments, **keywords)
            assert exported.platforms == ("cuda",)
            assert "callback" not in exported.mlir_module()
