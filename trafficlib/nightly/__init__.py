"""Unattended ingesting, retraining and reporting."""
