"""Replaying a version over the test vehicles."""
