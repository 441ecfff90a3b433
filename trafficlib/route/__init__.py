"""Taxi GPS and OpenStreetMap, to next junctions, congestion and recommended routes."""
