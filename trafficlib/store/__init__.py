"""What a home keeps: the Parquet lake and the model registry."""
