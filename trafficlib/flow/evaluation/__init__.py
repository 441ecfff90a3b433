"""Replaying a version over the test data."""
