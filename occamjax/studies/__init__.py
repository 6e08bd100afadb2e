"""Sweeps and coverage experiments, and the sources that they draw from. See docs/sweeps.md."""

from occamjax.studies.planted import Planted
from occamjax.studies.population import Population

__all__ = ["Planted", "Population"]
