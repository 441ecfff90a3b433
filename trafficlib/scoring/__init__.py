"""Splits, metrics and intervals that more than one task uses."""
