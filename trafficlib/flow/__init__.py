"""Forecasts of the vehicles at each detector station, 5 to 60 minutes ahead."""
