"""Scoring models: the questions, and the replay of a version over the test trips."""
