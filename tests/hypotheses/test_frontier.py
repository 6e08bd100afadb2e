import numpy as np
import pytest

from occamjax.hypotheses.frontier import Entry, Front
from occamjax.hypotheses.protocol import Tile


@pytest.mark.parametrize("depth", [1, 2, 9])
@pytest.mark.parametrize("seed", range(6))
def test_keeps_the_rules_that_fewer_than_depth_beat_however_they_are_cut(seed, depth):
    rng = np.random.default_rng(seed)
    errors, pointed = rng.integers(9, size=200), rng.integers(3, size=200)
    bits = (9 - errors - pointed + rng.integers(2, 6, size=200)) / 2
    rules = [Entry(*point, (i,)) for i, point in enumerate(zip(errors, bits, pointed, strict=True))]

    def rivals(rule):
        return sum(
            other < rule and other.bits <= rule.bits and other.pointed <= rule.pointed for other in rules
        )

    for step in (1, 17, 200):
        front = Front(depth)
        for start in range(0, 200, step):
            front.add(Tile.of([(rule.key, *rule[:3]) for rule in rules[start : start + step]]))
        assert front.entries == sorted(rule for rule in rules if rivals(rule) < depth)
