"""Occam bounds for huge hypothesis classes, on JAX."""
