"""Packed bits, and counting them on a device."""
