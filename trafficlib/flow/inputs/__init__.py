"""From clean rows to what the models read."""
