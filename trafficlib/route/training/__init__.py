"""Training a version on Spark."""
