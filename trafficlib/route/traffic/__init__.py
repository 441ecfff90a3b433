"""Speeds and taxi load, and from them congestion and recommended routes."""
