"""Training and scoring a version on Spark."""
