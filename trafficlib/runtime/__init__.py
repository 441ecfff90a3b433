"""The only code that starts Spark or H2O."""
