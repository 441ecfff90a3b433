"""Small seeded synthetic data sets, written in the real file formats."""
