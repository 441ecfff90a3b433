"""Forecasts of traffic flow, vehicle acceleration and taxi routes from raw files."""
