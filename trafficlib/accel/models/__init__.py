"""How each stored candidate forecasts, in NumPy."""
