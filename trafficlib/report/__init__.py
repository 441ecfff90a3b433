"""One self-contained HTML page on everything in a home."""
