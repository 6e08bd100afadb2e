"""Prefix codes, the priors they stand for, and measures of information."""

from occamjax.codes.kraft import checked_lengths, is_complete, kraft_sum, log2_kraft_sum

__all__ = ["checked_lengths", "is_complete", "kraft_sum", "log2_kraft_sum"]
