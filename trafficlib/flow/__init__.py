"""The flow task."""
