"""From clean rows to what the networks read."""
