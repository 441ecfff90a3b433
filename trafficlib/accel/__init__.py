"""Forecasts of a vehicle's acceleration, 0.1 to 5 s ahead, from its track."""
